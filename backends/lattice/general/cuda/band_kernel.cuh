#pragma once

#include <algorithm>

#include "gpu/lanes.cuh"
#include "gpu/launch.cuh"
#include "gpu/ptx/memory.cuh"
#include "gpu/tuning/general_lattice.hpp"
#include "lattice/general/band.hpp"

// The recursion over a band, on a GPU. A block takes one utterance in one direction.
//
// Its first warp is the consumer, which has a lane for each place and goes frame by frame. Links do not depend on
// earlier frames, so the other warps produce them a batch ahead. Labels chain a frame's places together, and the two
// kernels differ in who resolves that chain.
namespace rnntlab::transducer {

/// The first N blocks compute the betas.
__device__ __forceinline__ bool block_computes_betas(const Lattices& lattices) {
  return blockIdx.x < lattices.batch.lattices.utterances();
}
__device__ __forceinline__ Utterance utterance_of_block(const Lattices& lattices) {
  const core::BatchIndex& batch = lattices.batch.lattices;
  return batch.utterance(block_computes_betas(lattices) ? blockIdx.x : blockIdx.x - batch.utterances());
}

template <class Value>
__device__ __forceinline__ Value of_lane(Value value, int lane) {
  const auto words = core::same_bits<int2>(value);
  return core::same_bits<Value>(
      int2{__shfl_sync(cuda::kAllLanes, words.x, lane), __shfl_sync(cuda::kAllLanes, words.y, lane)});
}

/// Alternates two buffers between the producers and the consumer. Each function is given its buffer, and the first of
/// the items there. It returns whether it saw NaN.
template <class Value, class Produce, class Consume>
__device__ __forceinline__ void solve_in_batches(const Lattices& lattices, const Utterance& utterance,
                                                 std::int64_t items, int items_of_batch, Produce produce,
                                                 Consume consume) {
  bool has_nan = false;
  int buffer = 0;
  for (std::int64_t first = -items_of_batch; first < items; first += items_of_batch, buffer ^= 1) {
    if (threadIdx.x >= cuda::kWarpSize) {
      has_nan |= produce(buffer ^ 1, first + items_of_batch);
    } else if (first >= 0) {
      has_nan |= consume(buffer, static_cast<int>(core::smaller<std::int64_t>(items_of_batch, items - first)));
    }
    __syncthreads();
  }
  has_nan = __syncthreads_or(has_nan) != 0;
  if (block_computes_betas(lattices) && threadIdx.x == 0) keep_total<Value>(lattices, utterance, has_nan);
}

/// For a band that fits in a warp. The producers multiply out each chain of labels, so that a node is a plain sum over
/// the frame before: `near[d]` times the value of place `source` - d. That takes in the paths with fewer than kNear
/// labels in this frame. If the band is wider than kNear, a second sum adds the longer chains: `far[j]`
/// times the first sum of the place j x kNear before.
template <class Value, int kNear, int kFar>
struct NarrowBand {
  static constexpr int kWidth = std::min(kNear * kFar, cuda::kWarpSize);
  static constexpr int kFramesOfWarp = cuda::kWarpSize / kWidth;
  static constexpr int kFrames = kBandLinksAtOnce / cuda::kWarpSize * kFramesOfWarp;

  struct Row {
    Value near[kNear];
    Value far[kFar];
    int source;
  };
  static_assert(sizeof(Row) % 32 != 0, "the consumer's lanes would meet in the same banks");

  /// The consumer reads one frame ahead, and so past the last.
  using Buffer = Row[kFrames + 1][kWidth];

  /// For the whole warp, whose adjacent lanes have a frame's places.
  __device__ static Row row_of(const Link<Value>& link, int place, bool labels_take_frames) {
    const int lane = cuda::lane();
    const auto within_frame = [&](Value chain, int distance) {
      return !labels_take_frames && distance <= place ? chain : core::zero<Value>();
    };
    Row row{{link.by_blank}, {}, link.source};
    Value labels = link.by_label;
#pragma unroll
    for (int d = 1; d < kNear; ++d) {
      row.near[d] = within_frame(labels * of_lane(link.by_blank, lane - d), d);
      labels = labels * of_lane(link.by_label, lane - d);
    }
    if (labels_take_frames) row.near[1] = link.by_label;
    Value chain = labels;
#pragma unroll
    for (int j = 1; j < kFar; ++j) {
      row.far[j] = within_frame(chain, j * kNear);
      chain = chain * of_lane(labels, lane - j * kNear);
    }
    return row;
  }

  /// For the whole warp. Each lane holds some place's value, so any of them may stand in for a place that does not
  /// exist.
  __device__ static Value next_value(Row row, Value earlier) {
#pragma unroll
    for (int d = 0; d < kNear; ++d) row.near[d] = row.near[d] * of_lane(earlier, row.source - d);
    row.far[0] = sum_of(row.near, kNear);
#pragma unroll
    for (int j = 1; j < kFar; ++j) row.far[j] = row.far[j] * of_lane(row.far[0], cuda::lane() - j * kNear);
    return kFar == 1 ? row.far[0] : sum_of(row.far, kFar);
  }
};

template <class Value, class Narrow>
__global__ void __launch_bounds__(cuda::kWarpSize + kBandLinksAtOnce, 2)
    narrow_band_kernel(const __grid_constant__ Lattices lattices) {
  using cuda::kWarpSize;
  auto* rows = cuda::dynamic_shared<typename Narrow::Buffer>();
  cuda::follow_previous_kernel();
  const Utterance utterance = utterance_of_block(lattices);
  const Band<Value> band(lattices, utterance, block_computes_betas(lattices));
  const int lane = cuda::lane();
  const int place = lane % Narrow::kWidth;

  const auto produce = [&](int buffer, std::int64_t first) {
    const int i = (static_cast<int>(threadIdx.x) / kWarpSize - 1) * Narrow::kFramesOfWarp + lane / Narrow::kWidth;
    const bool has_row = lane < Narrow::kFramesOfWarp * Narrow::kWidth && first + i < utterance.frames;
    const Link<Value> link =
        has_row && place < band.width() ? band.link(static_cast<int>(first + i), place) : Link<Value>::none();
    const auto row = Narrow::row_of(link, place, band.labels_take_frames());
    if (has_row) rows[buffer][i][place] = row;
    return is_nan(link.by_label);
  };

  Value own = core::one<Value>();
  Value* stored = cuda::opaque(&band.value(0, place));
  const std::ptrdiff_t stride = cuda::opaque(&band.value(1, place)) - stored;
  const bool stores = lane < band.width();
  const auto consume = [&](int buffer, int count) {
    bool has_nan = false;
    auto next = rows[buffer][0][place];
#pragma unroll 4
    for (int i = 0; i < count; ++i, stored += stride) {
      const auto row = next;
      next = rows[buffer][i + 1][place];
      own = Narrow::next_value(row, own);
      if (stores) *stored = own;
      has_nan |= is_nan(own);
    }
    return has_nan;
  };
  solve_in_batches<Value>(lattices, utterance, utterance.frames, Narrow::kFrames, produce, consume);
}

/// For any width. A frame takes a *turn* for each warp's worth of places, in which a scan resolves the chain.
template <class Value>
__global__ void __launch_bounds__(cuda::kWarpSize + kBandLinksAtOnce)
    wide_band_kernel(const __grid_constant__ Lattices lattices) {
  using cuda::kWarpSize;
  constexpr int kTurns = kBandLinksAtOnce / kWarpSize;
  __shared__ Link<Value> links[2][kTurns][kWarpSize];
  cuda::follow_previous_kernel();
  const Utterance utterance = utterance_of_block(lattices);
  const Band<Value> band(lattices, utterance, block_computes_betas(lattices));
  const int turns_of_frame = cuda::ceil_div(band.width(), kWarpSize);
  const std::int64_t turns = std::int64_t{utterance.frames} * turns_of_frame;
  const int lane = cuda::lane();

  const auto produce = [&](int buffer, std::int64_t first) {
    const int i = static_cast<int>(threadIdx.x) / kWarpSize - 1;
    const int place = static_cast<int>((first + i) % turns_of_frame) * kWarpSize + lane;
    const bool has_link = first + i < turns && place < band.width();
    links[buffer][i][lane] =
        has_link ? band.link(static_cast<int>((first + i) / turns_of_frame), place) : Link<Value>::none();
    return is_nan(links[buffer][i][lane].by_label);
  };

  Value own = core::one<Value>();
  int step = 0;
  int place = lane;
  Value* frame = cuda::opaque(&band.value(0, 0));
  const auto frame_stride = static_cast<int>(&band.value(1, 0) - frame);
  const auto place_stride = static_cast<int>(&band.value(0, 1) - frame);
  const auto earlier = [&](int source) {
    return turns_of_frame == 1 ? of_lane(own, source) : band.earlier_value(step, source);
  };
  const auto consume = [&](int buffer, int count) {
    bool has_nan = false;
    for (int i = 0; i < count; ++i) {
      Link<Value> link = links[buffer][i][lane];
      Value sum = link.by_blank * earlier(link.source);
      if (band.labels_take_frames()) {
        sum = merge(sum, link.by_label * earlier(link.source - 1)).sum;
      } else {
        if (place >= kWarpSize) {
          const Value through = merge(sum, link.by_label * of_lane(own, kWarpSize - 1)).sum;
          if (lane == 0) sum = through;
        }
#pragma unroll
        for (int distance = 1; distance < kWarpSize; distance *= 2) {
          if (distance >= band.width()) break;
          const Value through = merge(sum, link.by_label * of_lane(sum, lane - distance)).sum;
          link.by_label = link.by_label * of_lane(link.by_label, lane - distance);
          if (lane >= distance) sum = through;
        }
      }
      own = renormalised(sum);
      if (place < band.width()) frame[place * place_stride] = own;
      has_nan |= is_nan(own);
      __syncwarp();
      const bool ends_frame = place - lane + kWarpSize >= band.width();
      place = ends_frame ? lane : place + kWarpSize;
      step += ends_frame ? 1 : 0;
      frame += ends_frame ? frame_stride : 0;
    }
    return has_nan;
  };
  solve_in_batches<Value>(lattices, utterance, turns, kTurns, produce, consume);
}

}  // namespace rnntlab::transducer
