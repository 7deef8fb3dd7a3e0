#include <cuda/std/chrono>

#include "gpu/launch.cuh"
#include "harness/run/delay.hpp"

namespace rnntlab::harness {
namespace {

/// The GPU's own clock.
__device__ std::uint64_t nanoseconds_now() {
  return ::cuda::std::chrono::nanoseconds(::cuda::std::chrono::system_clock::now().time_since_epoch()).count();
}

__global__ void delay_kernel(std::uint64_t nanoseconds) {
  const std::uint64_t end = nanoseconds_now() + nanoseconds;
  while (nanoseconds_now() < end) {
  }
}

}  // namespace

void delay_stream(cudaStream_t stream, double seconds) {
  RNNTLAB_CUDA_CHECK(cuda::launch(delay_kernel, {1, 1}, stream, static_cast<std::uint64_t>(seconds * 1e9)));
}

}  // namespace rnntlab::harness
