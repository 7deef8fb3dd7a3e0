#pragma once

#include "gpu/lanes.cuh"
#include "gpu/launch.cuh"
#include "gpu/tuning/general_lattice.hpp"
#include "lattice/general/band.hpp"

// The recursion over a band, on a GPU. A block takes one utterance in one direction.
//
// Its first warp has a lane for each place, and keeps the frame before in its registers. Labels chain a frame's places
// together, and a scan resolves that chain in log2(R) rounds. A range wider than a warp takes several *turns*, and
// reads the frame before from memory. Links do not depend on earlier frames, so the other warps work them out a batch
// ahead.
namespace rnntlab::transducer {

template <class Value, class Shuffle>
__device__ __forceinline__ Value shuffled(Value value, Shuffle shuffle) {
  const auto words = core::same_bits<int2>(value);
  return core::same_bits<Value>(int2{shuffle(words.x), shuffle(words.y)});
}

/// The first N blocks compute the betas.
template <class Value>
__global__ void __launch_bounds__(cuda::kWarpSize + kBandLinksAtOnce)
    band_kernel(const __grid_constant__ Lattices lattices) {
  using cuda::kAllLanes;
  using cuda::kWarpSize;
  __shared__ Link<Value> batches[2][kBandLinksAtOnce];
  cuda::follow_previous_kernel();
  const std::int64_t utterances = lattices.batch.lattices.utterances();
  const bool betas = blockIdx.x < utterances;
  const Utterance utterance = lattices.batch.lattices.utterance(betas ? blockIdx.x : blockIdx.x - utterances);
  const Band<Value> band(lattices, utterance, betas);
  const int lanes = min(band.width(), kWarpSize);
  const int turns_of_frame = cuda::ceil_div(band.width(), kWarpSize);
  const int turns_of_batch = kBandLinksAtOnce / lanes;
  const std::int64_t turns = std::int64_t{utterance.frames} * turns_of_frame;
  const bool labels_take_frames = band.labels_take_frames();
  const int lane = cuda::lane();

  bool has_nan = false;
  Value own = core::one<Value>();
  int step = 0;
  int first_place = 0;
  const auto of_lane = [&](int other) {
    return shuffled(own, [&](int word) { return __shfl_sync(kAllLanes, word, other); });
  };
  const auto take_turn = [&](Link<Value> link, auto earlier) {
    Value sum = link.by_blank * earlier(link.source);
    if (labels_take_frames) {
      sum = merge(sum, link.by_label * earlier(link.source - 1)).sum;
    } else {
      if (first_place > 0) {
        const Value last = of_lane(kWarpSize - 1);
        if (lane == 0) sum = merge(sum, link.by_label * last).sum;
      }
      for (int distance = 1; distance < lanes; distance *= 2) {
        const auto up = [&](int word) { return __shfl_up_sync(kAllLanes, word, distance); };
        const Value through = merge(sum, link.by_label * shuffled(sum, up)).sum;
        link.by_label = link.by_label * shuffled(link.by_label, up);
        if (lane >= distance) sum = through;
      }
    }
    own = renormalised(sum);
    if (first_place + lane >= band.width()) return;
    band.value(step, first_place + lane) = own;
    has_nan |= is_nan(own);
  };

  int buffer = 0;
  for (std::int64_t first = -turns_of_batch; first < turns; first += turns_of_batch, buffer ^= 1) {
    if (threadIdx.x >= kWarpSize) {
      const int i = static_cast<int>(threadIdx.x) - kWarpSize;
      const std::int64_t turn = first + turns_of_batch + i / lanes;
      const int place = static_cast<int>(turn % turns_of_frame) * kWarpSize + i % lanes;
      if (turn < turns)
        batches[buffer ^ 1][i] = band.link(static_cast<int>(turn / turns_of_frame), min(place, band.width() - 1));
    } else if (first >= 0) {
      const int count = static_cast<int>(core::smaller<std::int64_t>(turns_of_batch, turns - first));
      const auto link_at = [&](int i) { return batches[buffer][min(i, count - 1) * lanes + min(lane, lanes - 1)]; };
      Link<Value> next = link_at(0);
      for (int i = 0; i < count && turns_of_frame == 1; ++i, ++step) {
        const Link<Value> link = next;
        next = link_at(i + 1);
        take_turn(link, [&](int place) { return of_lane(band.nearest(place)); });
      }
      for (int i = 0; i < count && turns_of_frame > 1; ++i) {
        take_turn(link_at(i), [&](int place) { return band.earlier_value(step, place); });
        __syncwarp();
        first_place = first_place + kWarpSize < band.width() ? first_place + kWarpSize : 0;
        if (first_place == 0) ++step;
      }
    }
    __syncthreads();
  }
  has_nan = __syncthreads_or(has_nan) != 0;
  if (betas && threadIdx.x == 0) keep_total<Value>(lattices, utterance, has_nan);
}

}  // namespace rnntlab::transducer
