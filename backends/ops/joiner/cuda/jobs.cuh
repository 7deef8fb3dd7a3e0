#pragma once

#include "gemm/job.cuh"
#include "gpu/elements.cuh"
#include "ops/joiner/cuda/kernels.hpp"
#include "ops/joiner/cuda/layer_products.cuh"
#include "ops/joiner/cuda/rows.cuh"
#include "ops/joiner/cuda/sums.cuh"

// The joiner's two jobs. Each takes the whole list of cells through its products, a chunk at a time.
namespace rnntlab::joiner::cuda {

/// Chunk c is built in phase c, multiplied in the next, and turned into arcs in the one after that.
template <class Operand>
struct ArcsJob {
  using Element = Operand;
  using Arguments = JobArguments;
  const Plan& plan;
  std::int64_t cells;

  __device__ explicit ArcsJob(const Arguments& arguments)
      : plan(arguments.plan), cells(uniform(static_cast<std::int64_t>(*arguments.list_length))) {}

  __device__ Chunk chunk(std::int64_t ordinal) const { return Chunk::of(cells, plan.forward.hidden.capacity, ordinal); }
  __device__ bool has_phase(int phase) const { return chunk(max(phase - 2, 0)).rows > 0; }

  template <class Mainloops>
  __device__ __forceinline__ void multiply(int phase, const Mainloops& mainloops) const {
    if (chunk(phase - 1).rows > 0) mainloops.one(RowSums<Element>(plan, chunk(phase - 1)));
  }

  template <class Chores>
  __device__ __forceinline__ void do_chores(int phase, Chores& chores) const {
    prepare_rows<Element, false>(plan, plan.forward.hidden, chunk(phase), chores,
                                 [](int /*row*/, Cell /*cell*/, bool /*is_cell*/) {});
    const Chunk summed = chunk(phase - 2);
    chores.for_each(ceil_div(summed.rows, kWarpSize), [&](int i) { store_arcs(summed, i * kWarpSize + lane()); });
  }

 private:
  /// Each tile of classes left its own sum, so the result does not depend on how tiles were shared out between blocks.
  __device__ __forceinline__ void store_arcs(const Chunk& summed, int row) const {
    const std::int64_t index = row < summed.rows ? plan.list[summed.first + row] : kNoCell;
    const Arcs logits = plan.forward.arc_logits[summed.buffer_row + row];
    RowSum whole;
#pragma unroll 8
    for (int tile = 0; tile < plan.class_tiles(); ++tile) whole = whole + row_sum(plan, summed.buffer_row + row, tile);
    if (index == kNoCell) return;
    const bool has_label = plan.lattice.labels[plan.lattice.column_index(plan.lattice.cell(index))] != kNoLabel;
    store_exact(plan.lattice, index, {logits.blank, has_label ? logits.label : -INFINITY}, whole);
  }
};

/// Phase 0 builds the first chunk. Each chunk then has two phases for each block of classes:
///
///     tiles                                   chores
///     the logits' gradients                   the strips of the chunk before; the block's transposition
///     the weight's and the hidden gradients   that chunk's columns and segments; the next chunk's rows; the bias
///
/// Two more phases sum the last chunk.
template <class Operand>
struct GradientsJob {
  using Element = Operand;
  using Arguments = JobArguments;
  const Plan& plan;
  std::int64_t cells;

  __device__ explicit GradientsJob(const Arguments& arguments)
      : plan(arguments.plan), cells(uniform(static_cast<std::int64_t>(*arguments.list_length))) {}

  struct Place {
    int chunk;
    int block;
    bool is_second;
  };

  /// Phase 0 is like the last phase of a chunk before the first.
  __device__ Place place_of(int phase) const {
    const unsigned pair = (phase - 1) / 2;
    if (phase == 0) return {-1, plan.class_blocks - 1, true};
    return {static_cast<int>(pair / plan.class_blocks), static_cast<int>(pair % plan.class_blocks), phase % 2 == 0};
  }

  __device__ Chunk chunk(std::int64_t ordinal) const {
    return Chunk::of(cells, plan.backward.hidden.capacity, ordinal);
  }

  __device__ bool has_phase(int phase) const {
    const Place place = place_of(phase);
    return chunk(max(place.chunk - (place.block == 0 && plan.wants_input_gradients() ? 1 : 0), 0)).rows > 0;
  }

  template <class Mainloops>
  __device__ __forceinline__ void multiply(int phase, const Mainloops& mainloops) const {
    const Place place = place_of(phase);
    const Chunk own = chunk(place.chunk);
    const ClassBlock block = plan.class_block(place.block);
    if (own.rows == 0) return;
    if (!place.is_second) return mainloops.one(LogitGradients<Element>(plan, own, block));
    mainloops.two(WeightGradient<Element>{plan, own, block}, HiddenGradients<Element>{plan, own, block});
  }

  template <class Chores>
  __device__ __forceinline__ void do_chores(int phase, Chores& chores) const {
    const Place place = place_of(phase);
    if (!place.is_second) {
      if (place.block == 0) sum_strips<Element>(plan, chunk(place.chunk - 1));
      const ClassBlock block = plan.class_block(place.block);
      const bool has_new_block = plan.class_blocks > 1 || place.chunk == 0;
      if (has_new_block && chunk(place.chunk).rows > 0 && plan.wants_input_gradients())
        gemm::transpose(plan.weight.from_row(block.first), block.tiles, plan.transposed_weight, parts_of<Element>(plan),
                        chores);
      return;
    }
    if (grid_thread() == 0) *plan.claimed_strips = 0;
    if (place.block == 0) {
      sum_columns<Element>(plan, chunk(place.chunk - 1), chores);
      sum_segments<Element>(plan, chunk(place.chunk - 1), chores);
    }
    if (plan.wants_bias_gradient && chunk(place.chunk).rows > 0)
      sum_bias(chunk(place.chunk), plan.class_block(place.block), chores);
    if (place.block + 1 < plan.class_blocks) return;
    prepare_rows<Element, true>(
        plan, plan.backward.hidden, chunk(place.chunk + 1), chores, [&](int row, Cell cell, bool is_cell) {
          const float scale = *plan.gradient_scale;
          plan.backward.rows[row] =
              plan.rule.row(is_cell ? plan.rule.results(plan.lattice, cell) : CellResults{}, scale);
          float* durations = plan.backward.duration_gradients + std::int64_t{row} * plan.lattice.durations;
          for (int d = 0; d < plan.lattice.durations; ++d)
            durations[d] = is_cell ? plan.rule.duration_gradient(plan.lattice, cell, d) * scale : 0.0F;
        });
  }

 private:
  /// A chore takes a tile of classes, in one split of the warps' sums.
  template <class Chores>
  __device__ __forceinline__ void sum_bias(const Chunk& own, ClassBlock block, Chores& chores) const {
    using Sums = Vector<float>;
    const int warps = own.padded_rows() / kWarpSize;
    chores.for_each(min(plan.bias_splits, warps) * block.tiles, [&](int i) {
      const int split = i / block.tiles;
      const int column = i % block.tiles * kTileSide + lane() * Sums::kSize;
      float* target = plan.bias_sums + std::int64_t{split} * plan.padded_classes + block.first + column;
      const auto earlier = load_whole<Sums>(target);
      Sums sums{};
#pragma unroll 8
      for (int warp = split; warp < warps; warp += plan.bias_splits) {
        const auto terms = load_whole<Sums>(plan.backward.warp_bias_sums +
                                            std::int64_t{warp} * plan.backward.logit_gradients.width + column);
#pragma unroll
        for (int j = 0; j < Sums::kSize; ++j) sums.at[j] += terms.at[j];
      }
#pragma unroll
      for (int j = 0; j < Sums::kSize; ++j) sums.at[j] += earlier.at[j];
      store_whole(target, sums);
    });
  }
};

/// Calls `run.operator()<Job>(arguments, stream)` with the job of this kind for the call's type.
template <class Run>
void with_job(const Call& call, JobKind kind, const Counter* list_length, const Run& run) {
  const JobArguments arguments{call.plan, list_length};
  with_element(call.problem.element_type, [&]<class Element>(Element) {
    if (kind == JobKind::kArcs) return run.template operator()<ArcsJob<Element>>(arguments, stream_of(call.problem));
    run.template operator()<GradientsJob<Element>>(arguments, stream_of(call.problem));
  });
}

}  // namespace rnntlab::joiner::cuda
