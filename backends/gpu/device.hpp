#pragma once

#include <cuda_runtime_api.h>

#include "api/kernel.hpp"
#include "gpu/check.hpp"
#include "gpu/description.hpp"
#include "gpu/dry_run.hpp"

// The current device, as the driver reports it.
namespace rnntlab::cuda {

inline int current_device() {
  int device = 0;
  RNNTLAB_CUDA_CHECK(cudaGetDevice(&device));
  return device;
}

int device_attribute(cudaDeviceAttr attribute);

/// Whether our kernels can run on it, and if not, why.
Status device_availability();

/// Its description, within any limits that the environment sets. The driver is asked once for each device.
const Gpu& current_gpu();

template <class AnyProblem>
cudaStream_t stream_of(const AnyProblem& problem) {
  return static_cast<cudaStream_t>(problem.stream);
}

/// Sets an alignment's frames to -1.
inline void clear_frames(std::int32_t* frames, std::int64_t count, cudaStream_t stream) {
  if (count == 0 || DryRun::active != nullptr) return;
  RNNTLAB_CUDA_CHECK(cudaMemsetAsync(frames, 0xFF, count * sizeof(std::int32_t), stream));
}

class CudaKernel : public api::Kernel {
 public:
  using Kernel::Kernel;
  Status availability() const override { return device_availability(); }
};

}  // namespace rnntlab::cuda
