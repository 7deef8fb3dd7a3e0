#include "harness/loaders/peers/peer.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "api/registry.hpp"
#include "harness/cases/case_call.hpp"

namespace rnntlab::harness {

PeerArguments::PeerArguments(const api::Call& call)
    : utterances(static_cast<int>(call.size("N"))),
      frames(static_cast<int>(call.size("T"))),
      columns(static_cast<int>(call.size("U"))),
      classes(static_cast<int>(call.size("V"))),
      blank(static_cast<int>(call.option("blank"))),
      fastemit_lambda(call.has_option("fastemit_lambda") ? static_cast<float>(call.option("fastemit_lambda")) : 0),
      gradient_bytes(elements_of(call, "scores") * sizeof(float)),
      scores(call.tensor("scores").data),
      gradients(call.tensor("scores").gradient),
      labels(call.tensor("labels").data),
      frame_lengths(call.tensor("frame_lengths").data),
      label_lengths(call.tensor("label_lengths").data),
      costs(static_cast<float*>(call.tensor("costs").data)) {}

Status Peer::availability() const {
  if (info().device != DeviceKind::kCuda) return {};
  Status status = availability_of(DeviceKind::kCuda);
  if (!status.ok()) return status;
  if (!has_gpu_code_) has_gpu_code_ = has_gpu_code();
  return *has_gpu_code_ ? Status{} : Status{StatusCode::kUnavailable, "the library has no code for this GPU"};
}

Memory Peer::zeroed_gpu_memory() {
  Memory memory = cuda_device().allocate(kProbeBytes);
  cuda_device().fill(memory.get(), 0, kProbeBytes, nullptr);
  return memory;
}

void Peer::require_zero(const char* type, int status) {
  if (status != 0) throw std::runtime_error(fmt::format("returned {} {}", type, status));
}

api::KernelInfo Peer::describe_on_device(api::KernelInfo base, const char* operation, DeviceKind device,
                                         InputKind input) {
  base.name += "-" + std::string(name_of(device));
  base.operation = api::find_operation(operation);
  base.device = device;
  base.layouts = {"dense"};
  base.element_types = {ElementType::kFloat32};
  base.options.insert(base.options.end(), {"blank", fmt::format("input={}", name_of(input))});
  base.features |= kCostsOnly | kUnalignedScores | (device == DeviceKind::kCuda ? kStreamOrdered : 0U);
  return base;
}

}  // namespace rnntlab::harness
