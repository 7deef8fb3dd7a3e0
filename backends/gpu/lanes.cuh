#pragma once

#include "gpu/piece.hpp"
#include "gpu/tuning/constants.hpp"

// Exchanges between the lanes of a warp. Every lane of the warp must call them together.
namespace rnntlab::cuda {

__device__ __forceinline__ int lane() { return threadIdx.x % kWarpSize; }

/// For a value on which all the lanes agree. The compiler then knows that they do, and cannot work it out again.
template <class Value>
__device__ __forceinline__ Value uniform(Value value) {
  return __shfl_sync(kAllLanes, value, 0);
}

/// Combines a value over each group of `kLanes` adjacent lanes, and gives every lane the result.
template <int kLanes, class Value, class Combine>
__device__ __forceinline__ Value across_lanes(Value value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <int kLanes, class Value>
__device__ __forceinline__ Value lane_sum(Value value) {
  return across_lanes<kLanes>(value, [](Value a, Value b) { return a + b; });
}

template <int kLanes, class Value>
__device__ __forceinline__ Value lane_maximum(Value value) {
  return across_lanes<kLanes>(value, [](Value a, Value b) { return max(a, b); });
}

/// Sums a piece over the lanes that are a multiple of kDistance apart, and deals the sums out among them in order. Each
/// gets kDistance / 4, at the start of the result. In each exchange a lane hands over half of its values and keeps the
/// other half, so with eight lanes seven shuffles do the work of 24.
template <int kDistance>
__device__ __forceinline__ core::Piece dealt_sums(core::Piece piece) {
#pragma unroll
  for (int distance = kWarpSize / 2; distance >= kDistance; distance /= 2) {
    const int kept = distance * core::kPieceSize / kWarpSize;
    const bool keeps_upper = (lane() & distance) != 0;
#pragma unroll
    for (int i = 0; i < core::kPieceSize / 2; ++i) {
      if (i >= kept) continue;
      const float lower = piece.at[i];
      const float upper = piece.at[i + kept];
      piece.at[i] = (keeps_upper ? upper : lower) + __shfl_xor_sync(kAllLanes, keeps_upper ? lower : upper, distance);
    }
  }
  return piece;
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
