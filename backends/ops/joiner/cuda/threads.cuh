#pragma once

#include <algorithm>

#include "gpu/elements.cuh"
#include "gpu/lanes.cuh"
#include "gpu/launch.cuh"
#include "ops/joiner/cuda/kernels.hpp"

// How the joiner's kernels are launched, and how their threads share out work.
namespace rnntlab::joiner::cuda {

using rnntlab::cuda::across_lanes;
using rnntlab::cuda::dynamic_shared;
using rnntlab::cuda::follow_previous_kernel;
using rnntlab::cuda::Grid;
using rnntlab::cuda::with_element;

/// Every kernel takes the plan first.
template <class... Parameters>
void launch(const Call& call, void (*kernel)(Plan, Parameters...), Grid grid,
            std::type_identity_t<Parameters>... arguments) {
  const auto stream = static_cast<cudaStream_t>(call.problem.stream);
  RNNTLAB_CUDA_CHECK(rnntlab::cuda::launch(kernel, grid, stream, call.plan, arguments...));
}

/// For a kernel that strides over however much work it finds on the device.
inline Grid filling_blocks(const Call& call, int blocks_per_sm) {
  return Grid{call.gpu.multiprocessors * blocks_per_sm, kBlockThreads}.overlapping();
}

/// For a kernel whose blocks stride over up to this many blocks' worth of work.
inline Grid striding_blocks(const Call& call, std::int64_t blocks) {
  return Grid{std::min<std::int64_t>(blocks, call.gpu.multiprocessors * kBlocksPerSm), kBlockThreads}.overlapping();
}

/// For a kernel whose threads stride over up to this many items.
inline Grid striding_threads(const Call& call, std::int64_t items) {
  return striding_blocks(call, ceil_div(items, kBlockThreads));
}

__device__ __forceinline__ std::int64_t grid_thread() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ __forceinline__ std::int64_t grid_threads() { return std::int64_t{gridDim.x} * blockDim.x; }
__device__ __forceinline__ int lane() { return threadIdx.x % kWarpSize; }

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

template <int kLanes, class Value>
__device__ __forceinline__ Value lane_sum(Value value) {
  return across_lanes<kLanes>(value, [](Value a, Value b) { return a + b; });
}

template <int kLanes, class Value>
__device__ __forceinline__ Value lane_maximum(Value value) {
  return across_lanes<kLanes>(value, [](Value a, Value b) { return max(a, b); });
}

/// Over the lanes up to and with this one. For the whole warp.
__device__ __forceinline__ std::int64_t warp_running_sum(std::int64_t value) {
  return rnntlab::cuda::over_lanes_so_far(value, lane(), [](std::int64_t a, std::int64_t b) { return a + b; });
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

}  // namespace rnntlab::joiner::cuda
