#pragma once

#include "gemm/float_mainloop.cuh"
#include "gemm/job.cuh"
#include "gemm/mma_mainloop.cuh"

// Runs a job on any GPU from sm_75 on. A block computes one tile at a time, and then finishes it. Two blocks share an
// SM, and one does its chores first, so that the other can multiply meanwhile.
namespace rnntlab::gemm {

template <class Element>
RNNTLAB_HOST_DEVICE constexpr bool has_mma(cuda::Tuning tuning) {
  return std::is_same_v<Element, __half> || tuning.has_bfloat16_mma;
}

template <class Element>
struct PortableMainloops {
  bool has_two_stages;

  template <class Product>
  __device__ __forceinline__ void one(const Product& product) const {
    two(product, NoProduct{});
  }

  template <class First, class Second>
  __device__ __forceinline__ void two(const First& first, const Second& second) const {
    for_each_item<1>(first, second, [&](const auto& product, const Tile& tile) {
      Accumulators results;
      if constexpr (has_mma<Element>(cuda::kTuning)) {
        MmaMainloop<Part<Element>>::multiply(product, tile, cuda::kTuning.product_stages > 1 && has_two_stages,
                                             results);
      } else {
        FloatMainloop<Element>::multiply(product, tile, results);
      }
      product.finish(tile, product.prefetch(tile), results);
    });
  }
};

template <class Job>
__global__ void __launch_bounds__(kTileThreads, cuda::kTuning.product_blocks_per_sm)
    portable_kernel(const __grid_constant__ typename Job::Arguments arguments, bool has_two_stages) {
  cuda::follow_previous_kernel();
  const Job job(arguments);
  // The two blocks of an SM mostly come from different halves of the grid.
  const int turn_of_chores = blockIdx.x < gridDim.x / 2 ? 0 : 1;
  for (int phase = 0; job.has_phase(phase); ++phase) {
    if (phase > 0) end_phase();
#pragma unroll 1
    for (int turn = 0; turn < 2; ++turn) {
      if (turn != turn_of_chores) {
        job.multiply(phase, PortableMainloops<typename Job::Element>{has_two_stages});
        continue;
      }
      Chores chores([round = std::int64_t{0}]() mutable {
        return (round++ * kTileWarps + threadIdx.x / kWarpSize) * gridDim.x + blockIdx.x;
      });
      job.do_chores(phase, chores);
    }
  }
}

template <class Job>
void run_portably(const cuda::Gpu& gpu, const typename Job::Arguments& arguments, cudaStream_t stream) {
  using Element = typename Job::Element;
  constexpr int kStageBytes = MmaMainloop<Part<Element>>::kStageBytes;
  const cuda::Tuning tuning = cuda::tuning_for(gpu.code_architecture);
  const int stages = std::min(tuning.product_stages, gpu.dynamic_shared_bytes() / kStageBytes);
  const std::size_t shared_bytes =
      has_mma<Element>(tuning) ? stages * kStageBytes : FloatMainloop<Element>::kSharedBytes;
  const cuda::Grid grid{.blocks = gpu.multiprocessors * tuning.product_blocks_per_sm,
                        .threads = kTileThreads,
                        .shared_bytes = shared_bytes,
                        .is_cooperative = true};
  RNNTLAB_CUDA_CHECK(cuda::launch(portable_kernel<Job>, grid.overlapping(), stream, arguments, stages > 1));
}

}  // namespace rnntlab::gemm
