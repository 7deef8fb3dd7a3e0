#pragma once

#include "api/registry.hpp"
#include "lattice/description.hpp"

#ifdef RNNTLAB_HAS_CUDA
#include "gpu/device.hpp"
#endif

namespace rnntlab::transducer {

/// A kernel of an operation that runs the same steps on both devices. kDecode makes the operation's own problem from a
/// call, and that problem's namespace has a `bytes_of` and a `run_on` for it.
template <class Base, auto kDecode>
class DecodingKernel final : public Base {
 public:
  using Base::Base;

  std::size_t workspace_bytes(const api::Call& call, api::Pass pass) const override {
    return bytes_of(kDecode(call, pass));
  }

  void execute(const api::Call& call, api::Pass pass) const override {
    run_on(this->info().device, kDecode(call, pass), pass);
  }
};

/// "cuda-NAME" and "cpu-NAME". They are tuned kernels, with some features added and some taken away.
template <auto kDecode>
api::Kernels make_kernels_of(const api::OperationInfo& operation, const std::vector<std::string>& options,
                             std::uint32_t added, std::uint32_t removed) {
  const auto describe = [&](DeviceKind device) {
    api::KernelInfo info = core::describe_tuned_kernel(std::string(name_of(device)) + "-" + operation.name, operation,
                                                       device, {"dense"}, options);
    info.features = (info.features | added) & ~removed;
    return info;
  };
  api::Kernels kernels;
#ifdef RNNTLAB_HAS_CUDA
  kernels.push_back(std::make_unique<DecodingKernel<cuda::CudaKernel, kDecode>>(describe(DeviceKind::kCuda)));
#else
  kernels.push_back(api::make_absent_kernel(describe(DeviceKind::kCuda)));
#endif
  kernels.push_back(std::make_unique<DecodingKernel<api::Kernel, kDecode>>(describe(DeviceKind::kCpu)));
  return kernels;
}

}  // namespace rnntlab::transducer
