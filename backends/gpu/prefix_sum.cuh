#pragma once

#include <cstdint>

#include "gpu/lanes.cuh"

namespace rnntlab::cuda {

/// Over the lanes up to and with this one. For the whole warp.
__device__ __forceinline__ std::int64_t warp_running_sum(std::int64_t value) {
  return over_lanes_so_far(value, lane(), [](std::int64_t a, std::int64_t b) { return a + b; });
}

struct PrefixSum {
  std::int64_t before;  ///< Over the threads before this one.
  std::int64_t total;
};

/// For the whole block.
__device__ __forceinline__ PrefixSum block_prefix_sum(std::int64_t value) {
  __shared__ std::int64_t warp_totals[kWarpSize];
  const std::int64_t inclusive = warp_running_sum(value);
  const int warp = threadIdx.x / kWarpSize;
  __syncthreads();  // An earlier call may still be reading the totals.
  if (lane() == kWarpSize - 1) warp_totals[warp] = inclusive;
  __syncthreads();
  const std::int64_t warp_total = lane() < blockDim.x / kWarpSize ? warp_totals[lane()] : 0;
  return {lane_sum<kWarpSize>(lane() < warp ? warp_total : 0) + inclusive - value, lane_sum<kWarpSize>(warp_total)};
}

}  // namespace rnntlab::cuda
