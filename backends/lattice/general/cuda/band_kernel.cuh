#pragma once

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

/// For up to kWidth places. The producers multiply out each chain of labels, so that a node is a plain sum over the
/// frame before: `factors[d]` times the value of place `source` - d.
template <class Value, int kWidth>
__global__ void __launch_bounds__(cuda::kWarpSize + kBandLinksAtOnce)
    narrow_band_kernel(const __grid_constant__ Lattices lattices) {
  using cuda::kWarpSize;
  constexpr int kFramesOfWarp = kWarpSize / kWidth;
  constexpr int kFrames = kBandLinksAtOnce / kWarpSize * kFramesOfWarp;
  struct Row {
    Value factors[kWidth];
    int source;
  };
  // The consumer reads one frame ahead, and so past the last.
  __shared__ Row rows[2][kFrames + 1][kWidth];
  cuda::follow_previous_kernel();
  const Utterance utterance = utterance_of_block(lattices);
  const Band<Value> band(lattices, utterance, block_computes_betas(lattices));
  const int lane = cuda::lane();
  const int place = lane % kWidth;

  const auto produce = [&](int buffer, std::int64_t first) {
    const int i = (static_cast<int>(threadIdx.x) / kWarpSize - 1) * kFramesOfWarp + lane / kWidth;
    const bool has_row = lane < kFramesOfWarp * kWidth && first + i < utterance.frames;
    const Link<Value> link =
        has_row && place < band.width() ? band.link(static_cast<int>(first + i), place) : Link<Value>::none();
    Row row{{link.by_blank}, link.source};
    Value labels = link.by_label;
#pragma unroll
    for (int d = 1; d < kWidth; ++d) {
      const Value chained = labels * of_lane(link.by_blank, lane - d);
      labels = labels * of_lane(link.by_label, lane - d);
      row.factors[d] = !band.labels_take_frames() && d <= place ? chained : core::zero<Value>();
    }
    if (band.labels_take_frames()) row.factors[1] = link.by_label;
    if (has_row) rows[buffer][i][place] = row;
    return is_nan(link.by_label);
  };

  Value own = core::one<Value>();
  Value* stored = cuda::opaque(&band.value(0, place));
  const std::ptrdiff_t stride = cuda::opaque(&band.value(1, place)) - stored;
  const bool stores = lane < band.width();
  const auto consume = [&](int buffer, int count) {
    bool has_nan = false;
    Row next = rows[buffer][0][place];
#pragma unroll 4
    for (int i = 0; i < count; ++i, stored += stride) {
      Row row = next;
      next = rows[buffer][i + 1][place];
      // Each lane holds some place's value, so any of them may stand in for a place that does not exist.
#pragma unroll
      for (int d = 0; d < kWidth; ++d) row.factors[d] = row.factors[d] * of_lane(own, row.source - d);
      own = sum_of(row.factors, kWidth);
      if (stores) *stored = own;
      has_nan |= is_nan(own);
    }
    return has_nan;
  };
  solve_in_batches<Value>(lattices, utterance, utterance.frames, kFrames, produce, consume);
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
