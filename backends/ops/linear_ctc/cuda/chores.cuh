#pragma once

#include "head/parameter.cuh"
#include "ops/linear_ctc/cuda/slabs.cuh"

// The chores that finish the job's sums.
namespace rnntlab::linear_ctc::cuda {

/// Adds a slab's tiles to its rows' totals. They are always added from the last tile of the last block to the first, so
/// a total's bits do not depend on how the classes were cut.
template <class Chores>
__device__ __forceinline__ void sum_rows(const Plan& plan, const Slab& slab, Chores& chores) {
  chores.for_each(ceil_div(slab.rows, kWarpSize), [&](int i) {
    const int row = i * kWarpSize + lane();
    const Frame frame = plan.frames[slab.first_row + row];
    if (frame.n < 0) return;
    RowSum& total = plan.lattice.totals[plan.lattice.frame_index(frame.n, frame.t)];
    RowSum sum = slab.block + 1 == plan.cuts.blocks ? RowSum{} : total;
#pragma unroll 16
    for (int tile = slab.class_tiles(plan) - 1; tile >= 0; --tile) sum = sum + slab.row_sum(plan, row, tile);
    total = sum;
  });
}

/// A chore takes 32 classes.
template <class Element, class Chores>
__device__ __forceinline__ void sum_bias(const Plan& plan, const Slab& slab, bool is_kept, Chores& chores) {
  chores.for_each(slab.class_tiles(plan) * (kTileSide / kWarpSize), [&](int i) {
    const int column = i * kWarpSize + lane();
    const int v = slab.first_class(plan) + column;
    float sum = 0;
    const auto notes = [&](int tile) -> const TileNotes& { return slab.notes(plan, tile, column / kTileSide); };
    if (is_kept) {
#pragma unroll 16
      for (int tile = 0; tile < slab.row_tiles(); ++tile) sum += notes(tile).kept.bias_sums[column % kTileSide];
    } else {
#pragma unroll 8
      for (int tile = 0; tile < slab.row_tiles(); ++tile) {
#pragma unroll
        for (const auto& of_warp : notes(tile).warp_bias_sums) sum += of_warp[column % kTileSide];
      }
    }
    if (slab.first_row > 0) sum += plan.bias_sums[v];
    plan.bias_sums[v] = sum;
    const head::Parameter<Element> gradient{plan.bias_gradient, plan.float_parameters};
    if (slab.ends_block && v < plan.classes) gradient.store(v, sum / plan.state->gradient_scale);
  });
}

/// For the slab that ends a block. A chore takes 32 pieces.
template <class Element, class Chores>
__device__ __forceinline__ void write_weight_gradient(const Plan& plan, const Slab& slab, int splits, Chores& chores) {
  const int row_pieces = plan.padded_hidden_size / kPieceSize;
  chores.for_each(std::int64_t{slab.class_tiles(plan)} * (kTileSide / kWarpSize) * row_pieces, [&](std::int64_t i) {
    const std::int64_t item = i * kWarpSize + lane();
    const std::int64_t v = slab.first_class(plan) + item / row_pieces;
    const int k = static_cast<int>(item % row_pieces) * kPieceSize;
    Piece sum{};
#pragma unroll 4
    for (int split = 0; split < splits; ++split)
      sum = sum + Stored<float>::load(slab.weight_sums(plan, split) + item * kPieceSize).widened();
    const head::Parameter<Element> gradient{plan.weight_gradient, plan.float_parameters};
    if (v < plan.classes)
      gradient.store(v * plan.hidden_size + k, unscaled<Element>(sum, plan.state->gradient_scale),
                     plan.hidden_size - k);
  });
}

}  // namespace rnntlab::linear_ctc::cuda
