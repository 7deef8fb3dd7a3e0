#pragma once

#include <stdexcept>

#include "api/kernel.hpp"
#include "gpu/steps/on_cpu.hpp"

#ifdef RNNTLAB_HAS_CUDA
#include "gpu/device.hpp"
#endif

namespace rnntlab::core {

/// Runs a step that is no part of a backend, and throws if it cannot. Some CUDA file must define
/// `run_on_gpu(step, count, stream)` in the step's namespace.
template <class Step>
void for_each_on(DeviceKind device, std::int64_t count, const Step& step, [[maybe_unused]] void* stream) {
  if (device == DeviceKind::kCpu) return cpu::OnCpu{}.for_each(count, step);
#ifdef RNNTLAB_HAS_CUDA
  if (const Status status = cuda::device_availability(); !status.ok()) throw std::runtime_error(status.message);
  run_on_gpu(step, count, stream);
#else
  throw std::runtime_error(api::kNoCuda);
#endif
}

}  // namespace rnntlab::core
