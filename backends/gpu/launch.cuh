#pragma once

#include <cuda_runtime.h>

#include "gpu/check.hpp"
#include "gpu/device.hpp"
#include "gpu/grid.hpp"

// Clusters and overlapping launches came with sm_90. Before CUDA 12.3 a graph cannot capture the latter.
#define RNNTLAB_CAN_LAUNCH_FOR_SM90 (CUDART_VERSION >= 12030)
#define RNNTLAB_HAS_CLUSTERS (RNNTLAB_CAN_LAUNCH_FOR_SM90 && __CUDA_ARCH__ >= 900)

namespace rnntlab::cuda {

/// Waits until the kernel before this one has ended and its writes can be seen. See `Grid::overlapping`.
__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// Lets an overlapping kernel take its place on the GPU now, and wait there.
__device__ __forceinline__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// For a kernel whose launch overlaps the one before it. It must call this before it touches global memory.
__device__ __forceinline__ void follow_previous_kernel() {
  await_previous_kernel();
  admit_next_kernel();
}

cudaError_t launch_untyped(const void* kernel, Grid grid, cudaStream_t stream, void** arguments);

/// Fails if the grid asks for more than the description of the GPU allows.
template <class... Parameters>
cudaError_t launch(void (*kernel)(Parameters...), Grid grid, cudaStream_t stream,
                   std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {&arguments..., nullptr};
  return launch_untyped(reinterpret_cast<const void*>(kernel), grid, stream, addresses);
}

__device__ __forceinline__ std::int64_t grid_thread() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ __forceinline__ std::int64_t grid_threads() { return std::int64_t{gridDim.x} * blockDim.x; }

template <class Element>
__device__ Element* dynamic_shared() {
  extern __shared__ uint4 dynamic_shared_memory[];
  return reinterpret_cast<Element*>(dynamic_shared_memory);
}

}  // namespace rnntlab::cuda
