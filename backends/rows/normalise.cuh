#pragma once

#include <algorithm>
#include "batch/batch_index.hpp"
#include "gpu/device.hpp"
#include "gpu/fast_divisor.hpp"
#include "gpu/launch.cuh"
#include "rows/row_sums.cuh"

// The pass that reads each live row of logits whole, once, and finds the normaliser of its tokens.
//
// A *reader* says what is kept. It has these members:
//     batch            locates rows, as core::BatchIndex does
//     begin()          is called first by every thread
//     left_out()       a class that is no part of the softmax, or core::kNoClass
//     prepare(cell)    starts any loads, and returns the function that takes the row's number, logits and normaliser
namespace rnntlab::cuda {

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

/// The classes on each side of one that is left out are summed apart.
template <class Reader, class Element, class Sum>
__device__ __forceinline__ RowSum sum_tokens(const Reader& reader, const Element* row, Sum sum) {
  const int left_out = reader.left_out();
  const int sides = left_out == core::kNoClass ? 1 : 2;
  RowSum whole;
#pragma unroll 1
  for (int side = 0; side < sides; ++side) {
    const int begin = side == 0 ? 0 : left_out + 1;
    RowSum part = sum(row + begin, (side + 1 < sides ? left_out : reader.batch.tokens()) - begin);
    if (side == 1) {
      whole.raise_to(fmaxf(whole.maximum, part.maximum));
      part.raise_to(whole.maximum);
      part.sum += whole.sum;
    }
    whole = part;
  }
  return whole;
}

/// kLanes threads sum each row; with one, the rows go through shared memory. What is done once for a row, before and
/// after, has a thread to a row whatever kLanes is.
template <int kLanes, class Reader, class Element>
__global__ void __launch_bounds__(kNormaliserThreads)
    normalise_kernel(const __grid_constant__ Reader reader, const Element* scores, int rows_per_block,
                     FastDivisor by_width) {
  __shared__ bool live[kNormaliserThreads];
  reader.begin();
  const int width = reader.batch.row_width();
  const std::int64_t first_row = std::int64_t{blockIdx.x} * rows_per_block;
  const int rows = static_cast<int>(core::smaller<std::int64_t>(rows_per_block, reader.batch.cells() - first_row));
  const int own_row = threadIdx.x;
  const core::Cell cell = own_row < rows ? reader.batch.locate(first_row + own_row) : core::Cell{};
  const auto finish = reader.prepare(cell);
  live[own_row] = cell.live;
  if (__syncthreads_or(cell.live) == 0) return;

  const Element* tile = scores + first_row * width;
  RowSum sum;
  if constexpr (kLanes == 1) {
    tile = stage_rows(tile, rows, width, by_width, live);
    if (!cell.live) return;
    sum = sum_tokens(reader, tile + own_row * width,
                     [](const Element* row, int count) { return sum_own_row(row, count); });
  } else {
    __shared__ float maxima[kNormaliserThreads];
    __shared__ double sums[kNormaliserThreads];
    for (int row = threadIdx.x / kLanes; row < rows; row += kNormaliserThreads / kLanes) {
      if (!live[row]) continue;
      const RowSum own = sum_tokens(reader, tile + row * width, [](const Element* first, int count) {
        return sum_shared_row<kLanes>(first, count);
      });
      if (threadIdx.x % kLanes == 0) {
        maxima[row] = own.maximum;
        sums[row] = own.sum;
      }
    }
    __syncthreads();
    if (!cell.live) return;
    sum = {maxima[own_row], sums[own_row]};
  }
  finish(first_row + own_row, tile + own_row * width, core::make_normaliser(sum.maximum, sum.sum));
}

template <int kLanes, class Reader, class Element>
void launch_normalise(const Reader& reader, const Element* scores, cudaStream_t stream) {
  constexpr int kRowsAtOnce = kNormaliserThreads / kLanes;
  const int width = reader.batch.row_width();
  const std::int64_t row_bytes = width * sizeof(Element);
  const int rows = kRowsAtOnce * static_cast<int>(std::clamp<std::int64_t>(
                                     kNormaliserBlockBytes / (kRowsAtOnce * row_bytes), 1, kLanes));
  const auto staged_bytes = static_cast<std::size_t>(kLanes == 1 ? rows * row_bytes + kVectorBytes : 0);
  const Grid grid{ceil_div(reader.batch.cells(), rows), kNormaliserThreads, staged_bytes};
  RNNTLAB_CUDA_CHECK(
      launch(normalise_kernel<kLanes, Reader, Element>, grid, stream, reader, scores, rows, FastDivisor(width)));
}

template <class Reader, class Element>
void normalise_rows(const Reader& reader, const Element* scores, cudaStream_t stream) {
  const std::int64_t row_bytes = reader.batch.row_width() * sizeof(Element);
  const std::int64_t busy_lanes = ceil_div(row_bytes, kVectorBytes * kVectorsInFlight);
  // Rows of an even number of vectors are not staged: a thread to a row would put every thread on the same few banks.
  if (row_bytes <= kMaxStagedRowBytes && row_bytes % (2 * kVectorBytes) != 0)
    return launch_normalise<1>(reader, scores, stream);
  if (busy_lanes <= 2) return launch_normalise<2>(reader, scores, stream);
  if (busy_lanes < 8) return launch_normalise<4>(reader, scores, stream);
  if (busy_lanes < 32) return launch_normalise<8>(reader, scores, stream);
  if (busy_lanes < 4 * kNormaliserThreads) return launch_normalise<kWarpSize>(reader, scores, stream);
  launch_normalise<kNormaliserThreads>(reader, scores, stream);
}

}  // namespace rnntlab::cuda
