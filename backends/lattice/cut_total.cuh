#pragma once

#include "gpu/reduce.cuh"
#include "lattice/outputs.hpp"

namespace rnntlab::cuda {

struct Outcome {
  UtteranceStatus status;
  core::Scaled total;
};

/// For the whole warp.
__device__ inline bool has_bad_label(const core::BatchIndex& batch, const core::Utterance& utterance) {
  bool found = false;
  for (int u = threadIdx.x % kWarpSize; u < utterance.columns; u += kWarpSize)
    found |= batch.has_bad_label(utterance, u);
  return __any_sync(kAllLanes, found) != 0;
}

/// Sums `paths_through(u)` over the columns at the cut. Each warp does all of it, so that the order of the sum, and
/// with it the result's bits, does not depend on the shape of the grid.
template <class Paths>
__device__ Outcome sum_over_cut(const core::Utterance& utterance, bool bad_label, const Paths& paths_through) {
  core::Scaled total = core::zero();
  for (int first = threadIdx.x % kWarpSize; first < utterance.columns; first += kCutLoadsInFlight * kWarpSize) {
    // Past the edge it loads the last column again, so that no branch comes between the loads.
    core::Scaled paths[kCutLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kCutLoadsInFlight; ++i)
      paths[i] = paths_through(min(first + i * kWarpSize, utterance.columns - 1));
#pragma unroll
    for (int i = 0; i < kCutLoadsInFlight; ++i) {
      if (first + i * kWarpSize < utterance.columns) total = total + paths[i];
    }
  }
  total = core::renormalised(reduce_all<kWarpSize>(total, core::Plus{}));
  return {core::status_of(utterance, bad_label, total), total};
}

}  // namespace rnntlab::cuda
