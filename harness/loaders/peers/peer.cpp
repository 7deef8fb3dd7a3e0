#include "harness/loaders/peers/peer.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "api/names.hpp"

namespace rnntlab::harness {

Status Adapter::availability() const {
  if (info().device != DeviceKind::kCuda) return {};
  Status status = availability_of(DeviceKind::kCuda);
  if (!status.ok()) return status;
  if (!has_gpu_code_) has_gpu_code_ = has_gpu_code();
  return *has_gpu_code_ ? Status{} : Status{StatusCode::kUnavailable, "the library has no code for this GPU"};
}

Memory Adapter::zeroed_gpu_memory() {
  Memory memory = cuda_device().allocate(kProbeBytes);
  cuda_device().fill(memory.get(), 0, kProbeBytes, nullptr);
  return memory;
}

void Adapter::require_zero(const char* type, int status) {
  if (status != 0) throw std::runtime_error(fmt::format("returned {} {}", type, status));
}

BackendInfo Adapter::describe_on_device(BackendInfo base, Operation operation, DeviceKind device, InputKind input) {
  base.name += "-" + std::string(name_of(device));
  base.operation = operation;
  base.device = device;
  base.layouts = {Layout::kDense};
  base.inputs = {input};
  base.element_types = {ElementType::kFloat32};
  base.features |= kCostsOnly | kUnalignedScores | (device == DeviceKind::kCuda ? kStreamOrdered : 0U);
  return base;
}

}  // namespace rnntlab::harness
