// The pass that reads rows of V scores, once, and leaves each live cell's two arcs in the workspace.
#include <algorithm>

#include "gpu/elements.cuh"
#include "gpu/fast_divisor.hpp"
#include "gpu/launch.cuh"
#include "ops/rnnt/cuda/phases.hpp"
#include "rows/row_sums.cuh"

namespace rnntlab::cuda {
namespace {

using core::Cell;

template <class Element>
__global__ void __launch_bounds__(kGatherThreads)
    gather_kernel(core::BatchIndex batch, const Element* scores, core::Workspace workspace) {
  const std::int64_t index = std::int64_t{blockIdx.x} * kGatherThreads + threadIdx.x;
  if (index >= batch.cells()) return;
  const Cell cell = batch.locate(index);
  if (!cell.live) return;
  *workspace.arcs_at(cell.utterance, cell.t, cell.u) =
      core::read_arcs(scores + index * batch.row_width(), cell, batch.blank(), batch.label(cell.utterance, cell.u),
                      core::FromLogProb{});
}

/// Copies the live rows of a block's tile to shared memory, keeping their alignment, and returns where they start.
template <class Element>
__device__ const Element* stage_rows(const Element* tile, int rows, int width, FastDivisor by_width, const bool* live) {
  constexpr int kWidth = Vector<Element>::kSize;
  const int shift = misalignment<kWidth>(tile);
  Element* staged = dynamic_shared<Element>() + shift;
  const int size = rows * width;
  for (int first = static_cast<int>(threadIdx.x) * kWidth - shift; first < size; first += kNormaliserThreads * kWidth) {
    const int begin = max(first, 0);
    const int end = min(first + kWidth, size);
    const bool starts_live = live[by_width.divide(begin)];
    const bool ends_live = live[by_width.divide(end - 1)];
    const bool whole = width >= kWidth && end - begin == kWidth && starts_live && ends_live;
    copy_async<kVectorBytes>(staged + first, tile + first, whole);
    if (whole || (width >= kWidth && !starts_live && !ends_live)) continue;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (first + i >= begin && first + i < end && live[by_width.divide(first + i)])
        staged[first + i] = tile[first + i];
    }
  }
  end_copy_group();
  wait_for_copies<0>();
  __syncthreads();
  return staged;
}

/// kLanes threads sum each row; with one, the rows go through shared memory. What is done once for a row, before and
/// after, has a thread to a row whatever kLanes is.
template <class Element, int kLanes>
__global__ void __launch_bounds__(kNormaliserThreads)
    normalise_kernel(core::BatchIndex batch, const Element* scores, core::Workspace workspace, int rows_per_block,
                     FastDivisor by_width) {
  __shared__ bool live[kNormaliserThreads];
  const int width = batch.row_width();
  const std::int64_t first_row = std::int64_t{blockIdx.x} * rows_per_block;
  const int rows = static_cast<int>(core::smaller<std::int64_t>(rows_per_block, batch.cells() - first_row));
  const int own_row = threadIdx.x;

  const Cell cell = own_row < rows ? batch.locate(first_row + own_row) : Cell{};
  const int label = cell.live ? batch.label(cell.utterance, cell.u) : core::kNoLabel;
  core::Arcs* arcs = workspace.arcs_at(cell.utterance, cell.t, cell.u);
  live[own_row] = cell.live;
  if (__syncthreads_or(cell.live) == 0) return;

  const Element* tile = scores + first_row * width;
  core::Normaliser normaliser;
  if constexpr (kLanes == 1) {
    tile = stage_rows(tile, rows, width, by_width, live);
    if (!cell.live) return;
    const RowSum sum = sum_own_row(tile + own_row * width, width);
    normaliser = core::make_normaliser(sum.maximum, sum.sum);
  } else {
    __shared__ float maxima[kNormaliserThreads];
    __shared__ double sums[kNormaliserThreads];
    for (int row = threadIdx.x / kLanes; row < rows; row += kNormaliserThreads / kLanes) {
      if (!live[row]) continue;
      const RowSum sum = sum_shared_row<kLanes>(tile + row * width, width);
      if (threadIdx.x % kLanes == 0) {
        maxima[row] = sum.maximum;
        sums[row] = sum.sum;
      }
    }
    __syncthreads();
    if (!cell.live) return;
    normaliser = core::make_normaliser(maxima[own_row], sums[own_row]);
  }
  workspace.normalisers[first_row + own_row] = normaliser;
  *arcs = core::read_arcs(tile + own_row * width, cell, batch.blank(), label, core::FromLogit{normaliser});
}

template <class Element, int kLanes>
void launch_normalise(const core::Plan& plan) {
  constexpr int kRowsAtOnce = kNormaliserThreads / kLanes;
  const int width = plan.batch.row_width();
  const std::int64_t row_bytes = width * sizeof(Element);
  const int rows = kRowsAtOnce * static_cast<int>(std::clamp<std::int64_t>(
                                     kNormaliserBlockBytes / (kRowsAtOnce * row_bytes), 1, kLanes));
  const auto staged_bytes = static_cast<std::size_t>(kLanes == 1 ? rows * row_bytes + kVectorBytes : 0);
  const Grid grid{ceil_div(plan.batch.cells(), rows), kNormaliserThreads, staged_bytes};
  RNNTLAB_CUDA_CHECK(launch(normalise_kernel<Element, kLanes>, grid, stream_of(plan.problem), plan.batch,
                            static_cast<const Element*>(plan.problem.scores), plan.workspace, rows,
                            FastDivisor(width)));
}

}  // namespace

void gather_log_probs(const core::Plan& plan) {
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    RNNTLAB_CUDA_CHECK(launch(gather_kernel<Element>, {ceil_div(plan.batch.cells(), kGatherThreads), kGatherThreads},
                              stream_of(plan.problem), plan.batch, static_cast<const Element*>(plan.problem.scores),
                              plan.workspace));
  });
}

void normalise_logits(const core::Plan& plan) {
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    const std::int64_t row_bytes = plan.batch.row_width() * sizeof(Element);
    const std::int64_t busy_lanes = ceil_div(row_bytes, kVectorBytes * kVectorsInFlight);
    // Rows of an even number of vectors are not staged: a thread to a row would put every thread on the same few banks.
    if (row_bytes <= kMaxStagedRowBytes && row_bytes % (2 * kVectorBytes) != 0)
      return launch_normalise<Element, 1>(plan);
    if (busy_lanes <= 2) return launch_normalise<Element, 2>(plan);
    if (busy_lanes < 8) return launch_normalise<Element, 4>(plan);
    if (busy_lanes < 32) return launch_normalise<Element, 8>(plan);
    if (busy_lanes < 4 * kNormaliserThreads) return launch_normalise<Element, kWarpSize>(plan);
    launch_normalise<Element, kNormaliserThreads>(plan);
  });
}

}  // namespace rnntlab::cuda
