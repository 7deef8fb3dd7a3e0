#pragma once

#include <algorithm>
#include <cstdint>

#include "gpu/elements.cuh"
#include "gpu/lanes.cuh"
#include "gpu/launch.cuh"
#include "gpu/reduce.cuh"

// Runs steps on a GPU. on_cpu.hpp says what a step is.
namespace rnntlab::cuda {

struct WarpLanes {
  static constexpr int kCount = kWarpSize;
  int index;

  template <class Value, class Combine>
  __device__ Value reduce(Value value, Combine combine) const {
    return across_lanes<kCount>(value, combine);
  }

  template <class Value, class Combine>
  __device__ Value scan(Value value, Combine combine) const {
    return over_lanes_so_far(value, index, combine);
  }

  __device__ void synchronise() const { __syncwarp(); }
};

struct BlockLanes {
  static constexpr int kCount = kUtteranceThreads;
  int index;

  template <class Value, class Combine>
  __device__ Value reduce(Value value, Combine combine) const {
    return over_warps(kCount / kWarpSize, share(warp().reduce(value, combine)), combine);
  }

  template <class Value, class Combine>
  __device__ Value scan(Value value, Combine combine) const {
    value = warp().scan(value, combine);
    const Value* totals = share(value);
    return index < kWarpSize ? value : combine(over_warps(index / kWarpSize, totals, combine), value);
  }

  __device__ void synchronise() const { __syncthreads(); }

 private:
  __device__ WarpLanes warp() const { return {index % kWarpSize}; }

  /// The values of each warp's last lane.
  template <class Value>
  __device__ const Value* share(Value value) const {
    __shared__ Value totals[kCount / kWarpSize];
    __syncthreads();  // An earlier call may still be reading them.
    if (index % kWarpSize == kWarpSize - 1) totals[index / kWarpSize] = value;
    __syncthreads();
    return totals;
  }

  template <class Value, class Combine>
  __device__ static Value over_warps(int count, const Value* totals, Combine combine) {
    Value result = totals[0];
    for (int i = 1; i < count; ++i) result = combine(result, totals[i]);
    return result;
  }
};

template <class Step>
__global__ void __launch_bounds__(kStepThreads) item_kernel(std::int64_t count, const __grid_constant__ Step step) {
  follow_previous_kernel();
  const std::int64_t threads = std::int64_t{gridDim.x} * kStepThreads;
  for (std::int64_t i = std::int64_t{blockIdx.x} * kStepThreads + threadIdx.x; i < count; i += threads) step(i);
}

template <class Step>
__global__ void __launch_bounds__(kStepThreads) row_kernel(std::int64_t rows, const __grid_constant__ Step step) {
  follow_previous_kernel();
  constexpr int kWarps = kStepThreads / kWarpSize;
  const WarpLanes lanes{static_cast<int>(threadIdx.x % kWarpSize)};
  const std::int64_t warps = std::int64_t{gridDim.x} * kWarps;
  for (std::int64_t row = std::int64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpSize; row < rows; row += warps) {
    step(row, lanes);
  }
}

template <class Step>
__global__ void __launch_bounds__(kUtteranceThreads) utterance_kernel(const __grid_constant__ Step step) {
  follow_previous_kernel();
  step(blockIdx.x, BlockLanes{static_cast<int>(threadIdx.x)});
}

struct OnGpu {
  cudaStream_t stream;

  template <class Step>
  void for_each(std::int64_t count, const Step& step) const {
    if (count > 0) RNNTLAB_CUDA_CHECK(launch(item_kernel<Step>, grid_of(count), stream, count, step));
  }

  template <class Step>
  void for_each_row(std::int64_t rows, std::int64_t /*width*/, const Step& step) const {
    if (rows > 0) RNNTLAB_CUDA_CHECK(launch(row_kernel<Step>, grid_of(rows * kWarpSize), stream, rows, step));
  }

  template <class Step>
  void for_each_utterance(std::int64_t utterances, std::int64_t /*width*/, const Step& step) const {
    RNNTLAB_CUDA_CHECK(launch(utterance_kernel<Step>, Grid{utterances, kUtteranceThreads}.overlapping(), stream, step));
  }

  template <class Work>
  void with_element(ElementType type, const Work& work) const {
    cuda::with_element(type, work);
  }

 private:
  static Grid grid_of(std::int64_t threads) {
    return Grid{std::min<std::int64_t>(ceil_div(threads, kStepThreads), kMaxStepBlocks), kStepThreads}.overlapping();
  }
};

}  // namespace rnntlab::cuda
