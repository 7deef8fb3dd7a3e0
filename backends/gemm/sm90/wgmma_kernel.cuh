#pragma once

#include "gemm/job.cuh"
#include "gemm/sm90/alternating_mainloop.cuh"
#include "gemm/sm90/paired_mainloop.cuh"
#include "gpu/dry_run.hpp"

// Runs a job on sm_90. Only code compiled for sm_90a may include this file.
//
// Each SM keeps one block of three warpgroups. Two are the consumers, and the third has the producer. Its other three
// warps do chores while the tiles are multiplied. The rest join them when the tiles are done, so a phase with more
// chores than tiles still uses every warp. A consumer takes the registers for a tile only while it multiplies.
namespace rnntlab::gemm {

constexpr int kWgmmaThreads = (1 + kConsumers) * kTileThreads;
constexpr int kWgmmaSharedBytes = kSharedSlots * kSlotBytes + kSwizzleBytes;

/// The producer's side of the mainloops, or a consumer's.
template <class Element, bool kIsProducer>
struct WgmmaMainloops {
  Stages stages;
  int consumer;

  template <class Product>
  __device__ __forceinline__ void one(const Product& product) const {
    if constexpr (kMostParts<Element> == 1 && !Product::kTransposed) {
      if (rows_fit(product.tiling())) {
        if constexpr (kIsProducer) {
          produce_alternate_tiles(product, stages);
        } else {
          consume_alternate_tiles<Element>(product, consumer, stages);
        }
        return;
      }
    }
    two(product, NoProduct{});
  }

  template <class First, class Second>
  __device__ __forceinline__ void two(const First& first, const Second& second) const {
    RingPosition ring;
    for_each_item<kConsumers>(first, second, [&](const auto& product, const Tile& top) {
      if constexpr (kIsProducer) {
        produce_pair(product, top, stages, ring);
      } else {
        consume_half_of_pair<Part<Element>>(product, top, consumer, stages, ring);
      }
    });
    if constexpr (kIsProducer) rewind_ring(stages, ring, 0, kPairedStages);
  }
};

template <class Job>
__global__ void __launch_bounds__(kWgmmaThreads, 1)
    wgmma_kernel(const __grid_constant__ typename Job::Arguments arguments) {
  using Element = typename Job::Element;
  __shared__ StageBarriers barriers[kSharedSlots];
  __shared__ unsigned claimed_chores;
  if (threadIdx.x < kWarpSize) Stages(barriers).initialise();
  cuda::follow_previous_kernel();
  const Job job(arguments);
  cuda::lower_registers_to<kChoreRegisters>();
  for (int phase = 0; job.has_phase(phase); ++phase) {
    if (phase > 0) end_phase();
    if (threadIdx.x == 0) claimed_chores = 0;
    if (threadIdx.x < kWarpSize) cuda::publish_to_bulk_copies();
    __syncthreads();
    const int warp = cuda::uniform(static_cast<int>(threadIdx.x) / kWarpSize);
    const int consumer = warp / kTileWarps - 1;
    if (consumer >= 0) {
      cuda::raise_registers_to<kConsumerRegisters>();
      job.multiply(phase, WgmmaMainloops<Element, false>{Stages(barriers), consumer});
      cuda::await_numbered<kTileThreads>(1 + kConsumers + consumer);
      cuda::lower_registers_to<kChoreRegisters>();
    } else if (warp == 0) {
      job.multiply(phase, WgmmaMainloops<Element, true>{Stages(barriers), consumer});
    }
    __syncwarp();
    Chores chores([] {
      const unsigned claimed = cuda::uniform(lane() == 0 ? atomicAdd(&claimed_chores, 1) : 0);
      return std::int64_t{claimed} * gridDim.x + blockIdx.x;
    });
    job.do_chores(phase, chores);
    cuda::publish_to_bulk_copies();
  }
}

/// Whether this GPU can run such kernels, of which one is given.
template <class Job>
bool can_run_with_wgmma(const cuda::Gpu& gpu) {
  if (gpu.code_architecture != 90 || gpu.dynamic_shared_bytes() < kWgmmaSharedBytes) return false;
  if (cuda::DryRun::active != nullptr) return true;
  // A later GPU runs our other sm_90 code from its PTX, but cannot load these kernels.
  cudaFuncAttributes compiled{};
  if (cudaFuncGetAttributes(&compiled, wgmma_kernel<Job>) == cudaSuccess) return true;
  static_cast<void>(cudaGetLastError());
  return false;
}

template <class Job>
void run_with_wgmma(const cuda::Gpu& gpu, const typename Job::Arguments& arguments, cudaStream_t stream) {
  const cuda::Grid grid{.blocks = gpu.multiprocessors,
                        .threads = kWgmmaThreads,
                        .shared_bytes = kWgmmaSharedBytes,
                        .is_cooperative = true};
  RNNTLAB_CUDA_CHECK(cuda::launch(wgmma_kernel<Job>, grid.overlapping(), stream, arguments));
}

}  // namespace rnntlab::gemm
