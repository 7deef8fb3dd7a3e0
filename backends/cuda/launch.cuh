#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <climits>
#include <cstdint>

#include "cuda/check.hpp"
#include "cuda/device.hpp"

namespace rnntlab::cuda {

struct Grid {
  std::int64_t blocks;
  int threads;
  std::size_t shared_bytes = 0;
  bool overlaps_previous = false;

  /// Lets the launch proceed while the kernel before it ends. The kernel must begin with `await_previous_kernel`.
  Grid overlapping(bool wanted = true) const { return {blocks, threads, shared_bytes, wanted}; }
};

__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets an overlapping kernel take its place on the GPU now, and wait there.
__device__ __forceinline__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <class Integer>
RNNTLAB_HOST_DEVICE constexpr Integer ceil_div(Integer count, std::type_identity_t<Integer> size) {
  return (count + size - 1) / size;
}

/// The dynamic shared memory that a block may ask for, leaving room for the kernels' static arrays.
inline int shared_memory_budget() {
  constexpr int kStaticReserve = 2048;
  return device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - kStaticReserve;
}

template <class... Parameters>
cudaError_t launch(void (*kernel)(Parameters...), Grid grid, cudaStream_t stream,
                   std::type_identity_t<Parameters>... arguments) {
  constexpr std::size_t kFreeSharedBytes = 40 << 10;
  if (grid.blocks > INT_MAX) return cudaErrorInvalidConfiguration;
  if (grid.shared_bytes > kFreeSharedBytes) {
    // Always the whole budget: the limit belongs to the kernel, and another thread may be launching it too.
    RNNTLAB_CUDA_CHECK(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_memory_budget()));
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(static_cast<unsigned>(grid.threads));
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  // Earlier runtimes cannot capture such a launch in a graph, and code for earlier GPUs does not wait.
#if CUDART_VERSION >= 12030
  cudaLaunchAttribute overlap{};
  if (grid.overlaps_previous) {
    cudaFuncAttributes compiled{};
    RNNTLAB_CUDA_CHECK(cudaFuncGetAttributes(&compiled, kernel));
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    config.attrs = &overlap;
    config.numAttrs = compiled.ptxVersion >= 90 ? 1 : 0;
  }
#endif
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <class Element>
__device__ Element* dynamic_shared() {
  extern __shared__ uint4 dynamic_shared_memory[];
  return reinterpret_cast<Element*>(dynamic_shared_memory);
}

/// Calls `work` with a value of the device type that stores this element type.
template <class Work>
void with_element(ElementType type, const Work& work) {
  if (type == ElementType::kFloat16) return work(__half{});
  if (type == ElementType::kBFloat16) return work(__nv_bfloat16{});
  return work(float{});
}

}  // namespace rnntlab::cuda
