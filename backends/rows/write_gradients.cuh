#pragma once

#include <algorithm>

#include "gpu/elements.cuh"
#include "gpu/fast_divisor.hpp"
#include "gpu/launch.cuh"
#include "gpu/ptx/memory.cuh"
#include "gpu/tuning/architectures.hpp"
#include "rows/gradient_rule.hpp"

// The pass that writes a gradient with rows of V. The tensor is cut into equal tiles of aligned vectors, wherever its
// rows begin, so the speed does not depend on V. A block fills its tile with the term that every class has, and then
// overwrites the blank's and the label's elements while the tile is still in L2.
//
// A Plan has the `problem`, a `batch` that locates rows as core::BatchIndex does, and a `workspace` with each row's
// `posteriors` and `normalisers`.
namespace rnntlab::cuda {
namespace tiles {

using core::ArcPair;
using core::Cell;
using Bits = Vector<std::uint32_t>;

constexpr int kNowhere = -1;

/// A block's part of the tensor. Positions count elements from `origin`, which lies before the tensor in the first
/// tile of an unaligned one.
template <class Element>
struct Tile {
  static constexpr int kWidth = Vector<Element>::kSize;
  static constexpr int kFullSize = kGradientThreads * kGradientVectorsPerThread * kWidth;

  std::int64_t origin;
  int begin;
  int end;
  std::int64_t first_row;
  int first_row_start;  ///< Not positive, but in that first tile.
  int rows;

  static std::int64_t count(const auto& batch, const Element* gradients, int size) {
    return ceil_div(batch.cells() * batch.row_width() + misalignment<kWidth>(gradients), size);
  }

  /// `size` is a multiple of kWidth, up to kFullSize.
  __device__ Tile(const auto& batch, const Element* gradients, FastDivisor by_width, int size) {
    origin = std::int64_t{blockIdx.x} * size - misalignment<kWidth>(gradients);
    begin = origin < 0 ? static_cast<int>(-origin) : 0;
    end = static_cast<int>(core::smaller<std::int64_t>(size, batch.cells() * batch.row_width() - origin));
    first_row = (origin + begin) / batch.row_width();
    first_row_start = static_cast<int>(first_row * batch.row_width() - origin);
    rows = by_width.divide(end - 1 - first_row_start) + 1;
  }

  __device__ static int vector_position(int i) { return (threadIdx.x + i * kGradientThreads) * kWidth; }
  __device__ bool contains(int position) const { return position >= begin && position < end; }
  __device__ bool contains_vector(int position) const { return position >= begin && position + kWidth <= end; }

  __device__ ArcPair<int> arc_positions(const auto& batch, int row, int label) const {
    const int start = first_row_start + row * batch.row_width();
    return {contains(start + batch.blank()) ? start + batch.blank() : kNowhere,
            label != core::kNoLabel && contains(start + label) ? start + label : kNowhere};
  }
};

template <class Element>
__device__ void patch(Element* tile, ArcPair<int> positions, ArcPair<float> values) {
  if (positions.blank != kNowhere) tile[positions.blank] = static_cast<Element>(values.blank);
  if (positions.label != kNowhere) tile[positions.label] = static_cast<Element>(values.label);
}

/// What `patch` writes in one row.
struct RowArcs {
  ArcPair<int> positions{kNowhere, kNowhere};
  ArcPair<float> values{};
};

template <class Element, class Batch>
__global__ void __launch_bounds__(kGradientThreads)
    log_prob_gradient_kernel(Batch batch, const ArcPair<float>* posteriors, core::GradientRule rule, Element* gradients,
                             FastDivisor by_width) {
  const Tile<Element> tile(batch, gradients, by_width, Tile<Element>::kFullSize);
  await_previous_kernel();

  const auto arcs_of = [&](int row) -> RowArcs {
    const Cell cell = batch.locate(tile.first_row + row);
    if (!cell.live) return {};
    const ArcPair<float> posterior = posteriors[tile.first_row + row];
    const int label = batch.label(cell.utterance, cell.u);
    const float weight = rule.weight(cell.utterance.index);
    if (posterior.blank == 0 && posterior.label == 0) return {};
    return {tile.arc_positions(batch, row, label), rule.for_log_probs(posterior, weight)};
  };
  // Finding a row's arcs is a chain of loads, so the whole block waits for it before the fill. After the fill, it would
  // give the zeros time to leave the L2 cache before they are patched.
  const RowArcs first_arcs = static_cast<int>(threadIdx.x) < tile.rows ? arcs_of(threadIdx.x) : RowArcs{};
  __syncthreads();

  Element* out = gradients + tile.origin;
#pragma unroll
  for (int i = 0; i < kGradientVectorsPerThread; ++i) {
    const int position = tile.vector_position(i);
    if (tile.contains_vector(position)) {
      store_whole(out + position, Bits{});
    } else {
#pragma unroll 1
      for (int k = max(position, tile.begin); k < min(position + tile.kWidth, tile.end); ++k) out[k] = Element(0.0F);
    }
  }
  __syncthreads();
  patch(out, first_arcs.positions, first_arcs.values);
  for (int row = threadIdx.x + kGradientThreads; row < tile.rows; row += kGradientThreads) {
    const RowArcs arcs = arcs_of(row);
    patch(out, arcs.positions, arcs.values);
  }
}

/// A row's gradient is exp(logit - maximum) * scale, but at its two arcs. A scale of 0 marks a row that is not read:
/// padding, or a cell so unlikely that all of its gradient rounds to 0.
struct alignas(8) Softmax {
  float maximum;
  float scale;
};

/// Arrays in shared memory with an entry for each row of a tile.
struct RowTable {
  Softmax* softmax;
  ArcPair<int>* positions;
  ArcPair<float>* arcs;
  float* limits;

  static constexpr int kRowBytes = sizeof(Softmax) + sizeof(ArcPair<int>) + sizeof(ArcPair<float>) + sizeof(float);

  __device__ explicit RowTable(int rows)
      : softmax(dynamic_shared<Softmax>()),
        positions(reinterpret_cast<ArcPair<int>*>(softmax + rows)),
        arcs(reinterpret_cast<ArcPair<float>*>(positions + rows)),
        limits(reinterpret_cast<float*>(arcs + rows)) {}
};

template <class Element>
__device__ void describe_row(const auto& batch, const auto& workspace, const core::GradientRule& rule,
                             const Tile<Element>& tile, const Element* in, int row, const RowTable& table) {
  table.softmax[row] = {0, 0};
  table.positions[row] = {kNowhere, kNowhere};
  table.limits[row] = 0;
  const Cell cell = batch.locate(tile.first_row + row);
  if (!cell.live) return;
  const ArcPair<float> posteriors = workspace.posteriors[tile.first_row + row];
  const core::Normaliser normaliser = workspace.normalisers[tile.first_row + row];
  const int label = batch.label(cell.utterance, cell.u);
  const float weight = rule.weight(cell.utterance.index);
  const float greatest = (posteriors.blank + posteriors.label * rule.label_scale) * weight;
  if (static_cast<float>(static_cast<Element>(greatest)) == 0) return;

  const ArcPair<int> positions = tile.arc_positions(batch, row, label);
  const ArcPair<float> logits{positions.blank == kNowhere ? 0.0F : static_cast<float>(in[positions.blank]),
                              positions.label == kNowhere ? 0.0F : static_cast<float>(in[positions.label])};
  // An unread logit is taken as 0, and exp(0 - maximum) could overflow.
  const float scale = rule.softmax_scale(posteriors, normaliser) * weight;
  if (scale != 0) table.softmax[row] = {normaliser.maximum, scale};
  table.positions[row] = positions;
  table.arcs[row] = rule.for_logits(posteriors, logits, normaliser, weight);
  table.limits[row] = rule.limit * fabsf(weight);
}

/// The elements of one vector, of which the first `split` are in one row and the rest in the next.
template <class Element, bool kClamp>
__device__ __forceinline__ Bits softmax_vector(Bits logits, const RowTable& table, int row, int split) {
  constexpr int kWidth = Vector<Element>::kSize;
  const int next_row = split < kWidth ? row + 1 : row;
  const Softmax first = table.softmax[row];
  const Softmax second = table.softmax[next_row];
  float values[kWidth];
  widen<Element>(logits, values);
#pragma unroll
  for (int k = 0; k < kWidth; ++k) {
    const Softmax softmax = k < split ? first : second;
    values[k] = core::fast_exp(values[k] - softmax.maximum) * softmax.scale;
    if constexpr (kClamp) values[k] = core::limited(values[k], table.limits[k < split ? row : next_row]);
  }
  return narrow<Element>(values);
}

/// Left to itself, the compiler takes a few registers too many for this many blocks.
template <class Element, bool kClamp, class Batch, class Workspace>
__global__ void __launch_bounds__(kGradientThreads, kTuning.gradient_blocks_per_sm - (kClamp ? 1 : 0))
    logit_gradient_kernel(Batch batch, Workspace workspace, core::GradientRule rule, const Element* logits,
                          Element* gradients, FastDivisor by_width, int tile_size) {
  constexpr int kWidth = Tile<Element>::kWidth;
  const Tile<Element> tile(batch, gradients, by_width, tile_size);
  await_previous_kernel();

  const RowTable table(tile.rows);
  const int width = batch.row_width();
  const Element* in = logits + tile.origin;
  Element* out = gradients + tile.origin;
  for (int row = threadIdx.x; row < tile.rows; row += kGradientThreads) {
    describe_row(batch, workspace, rule, tile, in, row, table);
  }
  __syncthreads();

  if (width >= kWidth && tile.begin == 0 && tile.end == tile.kFullSize) {
    const bool aligned = misalignment<kWidth>(in) == 0;
    // Every load comes before any store: the two may alias, so the compiler would keep them in order.
    Bits loaded[kGradientVectorsPerThread];
    int rows[kGradientVectorsPerThread];
    int splits[kGradientVectorsPerThread];
    bool wanted[kGradientVectorsPerThread];
#pragma unroll
    for (int i = 0; i < kGradientVectorsPerThread; ++i) {
      const int position = tile.vector_position(i);
      rows[i] = by_width.divide(position - tile.first_row_start);
      splits[i] = tile.first_row_start + (rows[i] + 1) * width - position;
      const bool first = table.softmax[rows[i]].scale != 0;
      const bool second = table.softmax[splits[i] < kWidth ? rows[i] + 1 : rows[i]].scale != 0;
      wanted[i] = first || second;
      loaded[i] = {};
      if (aligned && first && second) {
        loaded[i] = load_whole<Bits>(in + position);
      } else if (wanted[i]) {
        loaded[i] = load_some(in + position, first ? 0 : splits[i], second ? kWidth : splits[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kGradientVectorsPerThread; ++i) {
      if (wanted[i]) loaded[i] = softmax_vector<Element, kClamp>(loaded[i], table, rows[i], splits[i]);
      store_whole(out + tile.vector_position(i), loaded[i]);
    }
  } else {
    for (int position = tile.begin + threadIdx.x; position < tile.end; position += kGradientThreads) {
      const int row = by_width.divide(position - tile.first_row_start);
      const Softmax softmax = table.softmax[row];
      const float logit = softmax.scale != 0 ? static_cast<float>(in[position]) : -INFINITY;
      const float value = core::fast_exp(logit - softmax.maximum) * softmax.scale;
      out[position] = static_cast<Element>(kClamp ? core::limited(value, table.limits[row]) : value);
    }
  }
  __syncthreads();
  for (int row = threadIdx.x; row < tile.rows; row += kGradientThreads)
    patch(out, table.positions[row], table.arcs[row]);
}

/// A tile may begin in one row and end in another that it does not hold whole.
constexpr int kPartialRows = 2;

/// A full tile, unless its rows are so short and so many that their table would not fit.
template <class Element>
int logit_tile_size(const Gpu& gpu, int row_width) {
  const int rows = std::min(gpu.dynamic_shared_bytes(), kGradientTableBytes) / RowTable::kRowBytes - kPartialRows;
  const auto size = static_cast<int>(std::min<std::int64_t>(std::int64_t{rows} * row_width, Tile<Element>::kFullSize));
  return size - size % Tile<Element>::kWidth;
}

}  // namespace tiles

template <class Plan>
void write_log_prob_rows(const Plan& plan) {
  using namespace tiles;
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    auto* gradients = static_cast<Element*>(plan.problem.gradients);
    const Grid grid{Tile<Element>::count(plan.batch, gradients, Tile<Element>::kFullSize), kGradientThreads};
    RNNTLAB_CUDA_CHECK(launch(log_prob_gradient_kernel<Element, decltype(Plan::batch)>, grid.overlapping(),
                              stream_of(plan.problem), plan.batch, plan.workspace.posteriors,
                              core::GradientRule::of(plan.problem), gradients, FastDivisor(plan.batch.row_width())));
  });
}

template <class Plan>
void write_logit_rows(const Plan& plan) {
  using namespace tiles;
  using Batch = decltype(Plan::batch);
  using Workspace = decltype(Plan::workspace);
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    auto* gradients = static_cast<Element*>(plan.problem.gradients);
    const int size = logit_tile_size<Element>(current_gpu(), plan.batch.row_width());
    const std::size_t most_rows = size / plan.batch.row_width() + kPartialRows;
    const Grid grid{Tile<Element>::count(plan.batch, gradients, size), kGradientThreads,
                    most_rows * RowTable::kRowBytes};
    const auto kernel = plan.problem.clamp > 0 ? logit_gradient_kernel<Element, true, Batch, Workspace>
                                               : logit_gradient_kernel<Element, false, Batch, Workspace>;
    RNNTLAB_CUDA_CHECK(launch(kernel, grid.overlapping(), stream_of(plan.problem), plan.batch, plan.workspace,
                              core::GradientRule::of(plan.problem), static_cast<const Element*>(plan.problem.scores),
                              gradients, FastDivisor(plan.batch.row_width()), size));
  });
}

template <class Plan>
void write_rows(const Plan& plan) {
  plan.problem.input == InputKind::kLogits ? write_logit_rows(plan) : write_log_prob_rows(plan);
}

}  // namespace rnntlab::cuda
