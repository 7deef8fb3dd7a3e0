#pragma once

#include "gpu/tuning/constants.hpp"

// Exchanges between the lanes of a warp. Every lane of the warp must call them together.
namespace rnntlab::cuda {

/// Combines a value over each group of `kLanes` adjacent lanes, and gives every lane the result.
template <int kLanes, class Value, class Combine>
__device__ __forceinline__ Value across_lanes(Value value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// Combines a value over the lanes up to and with this one.
template <class Value, class Combine>
__device__ __forceinline__ Value over_lanes_so_far(Value value, int lane, Combine combine) {
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const Value earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (lane >= distance) value = combine(earlier, value);
  }
  return value;
}

}  // namespace rnntlab::cuda
