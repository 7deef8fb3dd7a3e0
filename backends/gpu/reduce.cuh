#pragma once

#include <cub/warp/warp_reduce.cuh>

#include "gpu/steps/combine.hpp"
#include "gpu/tuning/constants.hpp"

namespace rnntlab::cuda {

/// As a group size: every thread of the block.
constexpr int kWholeBlock = 0;

struct Maximum {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Combines one value from each of kLanes adjacent threads, or from the whole block, in a fixed order, and gives the
/// result to all of them. Groups within a warp may diverge from one another.
template <int kLanes, class Value, class Operator>
__device__ __forceinline__ Value reduce_all(Value value, Operator combine) {
  if constexpr (kLanes == kWholeBlock) {
    __shared__ Value partials[kWarpSize];
    value = reduce_all<kWarpSize>(value, combine);
    if (threadIdx.x % kWarpSize == 0) partials[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    value = partials[0];
    for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) value = combine(value, partials[warp]);
    __syncthreads();  // The next reduction reuses the partials.
    return value;
  } else {
    using Reduce = cub::WarpReduce<Value, kLanes>;
    typename Reduce::TempStorage unused;  // Power-of-two groups reduce by shuffles alone.
    const unsigned group = (kAllLanes >> (kWarpSize - kLanes)) << (threadIdx.x % kWarpSize / kLanes * kLanes);
    return cub::ShuffleIndex<kLanes>(Reduce(unused).Reduce(value, combine), 0, group);
  }
}

}  // namespace rnntlab::cuda
