#pragma once

#include "api/registry.hpp"
#include "batch/description.hpp"

#ifdef RNNTLAB_HAS_CUDA
#include "gpu/device.hpp"
#endif

namespace rnntlab::core {

/// A kernel made of three functions. kDecode makes the operation's own problem from a call. kSize and kRun each take a
/// device, that problem and a pass.
template <class Base, auto kDecode, auto kSize, auto kRun>
class DecodingKernel final : public Base {
 public:
  using Base::Base;

  std::size_t workspace_bytes(const api::Call& call, api::Pass pass) const override {
    return static_cast<std::size_t>(kSize(this->info().device, kDecode(call, pass), pass).value());
  }

  std::optional<core::Count> workspace_formula(const api::Call& call) const override {
    return kSize(this->info().device, kDecode(call, api::Pass::kForward), api::Pass::kForward);
  }

  void execute(const api::Call& call, api::Pass pass) const override {
    kRun(this->info().device, kDecode(call, pass), pass);
  }
};

template <auto kDecode, auto kSize, auto kRun>
std::unique_ptr<api::Kernel> make_kernel(api::KernelInfo info) {
  if (info.device == DeviceKind::kCpu)
    return std::make_unique<DecodingKernel<api::Kernel, kDecode, kSize, kRun>>(std::move(info));
#ifdef RNNTLAB_HAS_CUDA
  return std::make_unique<DecodingKernel<cuda::CudaKernel, kDecode, kSize, kRun>>(std::move(info));
#else
  return api::make_absent_kernel(std::move(info));
#endif
}

/// "cuda-NAME" and "cpu-NAME". They are tuned kernels, with some features added and some taken away.
template <auto kDecode, auto kSize, auto kRun>
api::Kernels make_kernels_of(const api::OperationInfo& operation, const std::vector<std::string>& options,
                             std::uint32_t added, std::uint32_t removed, std::size_t gpu_workspace_budget = 0) {
  api::Kernels kernels;
  for (const DeviceKind device : {DeviceKind::kCuda, DeviceKind::kCpu}) {
    api::KernelInfo info = core::describe_tuned_kernel(std::string(name_of(device)) + "-" + operation.name, operation,
                                                       device, {"dense"}, options);
    info.features = (info.features | added) & ~removed;
    if (device == DeviceKind::kCuda) info.workspace_budget = gpu_workspace_budget;
    kernels.push_back(make_kernel<kDecode, kSize, kRun>(std::move(info)));
  }
  return kernels;
}

}  // namespace rnntlab::core
