#pragma once

#include <algorithm>

#include "gpu/elements.cuh"
#include "gpu/lanes.cuh"
#include "gpu/launch.cuh"
#include "gpu/tuning/architectures.hpp"
#include "ops/joiner/cuda/kernels.hpp"

// How the joiner's kernels are launched, and how their threads share out work.
namespace rnntlab::joiner::cuda {

/// Every kernel takes the plan first.
template <class... Parameters>
void launch(const Call& call, void (*kernel)(Plan, Parameters...), Grid grid,
            std::type_identity_t<Parameters>... arguments) {
  const auto stream = static_cast<cudaStream_t>(call.problem.stream);
  RNNTLAB_CUDA_CHECK(rnntlab::cuda::launch(kernel, grid, stream, call.plan, arguments...));
}

/// For a kernel whose blocks stride over up to this many blocks' worth of work.
inline Grid striding_blocks(const Call& call, std::int64_t blocks) {
  return Grid{std::min<std::int64_t>(
                  blocks, call.gpu.multiprocessors * tuning_for(call.gpu.code_architecture).filling_blocks_per_sm),
              kBlockThreads}
      .overlapping();
}

/// For a kernel whose threads stride over up to this many items.
inline Grid striding_threads(const Call& call, std::int64_t items) {
  return striding_blocks(call, ceil_div(items, kBlockThreads));
}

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

}  // namespace rnntlab::joiner::cuda
