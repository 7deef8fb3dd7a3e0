#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "harness/loaders/library.hpp"
#include "harness/run/device.hpp"
#include "harness/run/outside_kernels.hpp"
#include "rnntlab/backend.hpp"

// Plugin version 1 and the peers' interfaces know only the first release's operations, so they are written against its
// Problem and Backend.
namespace rnntlab::harness {

/// An outside kernel, dressed as a backend.
class Adapter : public Backend {
 public:
  using Backend::Backend;

  Status availability() const override;
  /// As UsesHostLengths::remember.
  virtual void remember(const Batch& /*batch*/) const {}

 protected:
  /// What warp-ctc and warp-transducer return when they were built for the CPU alone.
  static constexpr int kPeerExecutionFailed = 3;
  static constexpr std::size_t kProbeBytes = 1 << 16;

  /// For a library that may have been built without CUDA, which only a call can tell. Asked once.
  virtual bool has_gpu_code() const { return true; }

  static Memory zeroed_gpu_memory();
  static void require_zero(const char* type, int status);

  /// A dense float32 kernel that is named for its device.
  static BackendInfo describe_on_device(BackendInfo base, Operation operation, DeviceKind device, InputKind input);

 private:
  mutable std::optional<bool> has_gpu_code_;
};

using Adapters = std::vector<std::unique_ptr<Adapter>>;

template <class Kernel>
Adapters on_both_devices(const Library& library, const BackendInfo& base) {
  Adapters backends;
  for (const DeviceKind device : {DeviceKind::kCuda, DeviceKind::kCpu})
    backends.push_back(std::make_unique<Kernel>(library, base, device));
  return backends;
}

/// Each makes the backends of one interface. `base` has the name they start with and the grade they are held to.
Adapters load_plugin(const Library& library, const BackendInfo& base);
Adapters load_warp_ctc(const Library& library, const BackendInfo& base);
Adapters load_warp_rnnt(const Library& library, const BackendInfo& base);
Adapters load_warp_transducer(const Library& library, const BackendInfo& base);

}  // namespace rnntlab::harness
