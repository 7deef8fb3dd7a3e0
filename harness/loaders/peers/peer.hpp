#pragma once

#include <optional>

#include "harness/loaders/library.hpp"
#include "harness/run/device.hpp"
#include "harness/run/outside_kernels.hpp"

// What the loaders of the peers' C interfaces have in common.
namespace rnntlab::harness {

/// A call, in the types that those interfaces take.
struct PeerArguments {
  explicit PeerArguments(const api::Call& call);

  int utterances;
  int frames;
  int columns;
  int classes;
  int blank;
  float fastemit_lambda;
  std::size_t gradient_bytes;
  const void* scores;
  void* gradients;
  const void* labels;
  const void* frame_lengths;
  const void* label_lengths;
  float* costs;
};

class Peer : public api::Kernel {
 public:
  using Kernel::Kernel;

  Status availability() const override;

 protected:
  /// What warp-ctc and warp-transducer return when they were built for the CPU alone.
  static constexpr int kPeerExecutionFailed = 3;
  static constexpr std::size_t kProbeBytes = 1 << 16;

  /// For a library that may have been built without CUDA, which only a call can tell. Asked once.
  virtual bool has_gpu_code() const { return true; }

  static Memory zeroed_gpu_memory();
  static void require_zero(const char* type, int status);

  /// A dense kernel that is named for its device.
  static api::KernelInfo describe_on_device(api::KernelInfo base, const char* operation, DeviceKind device,
                                            InputKind input);

 private:
  mutable std::optional<bool> has_gpu_code_;
};

template <class Kernel>
api::Kernels on_both_devices(const Library& library, const api::KernelInfo& base) {
  api::Kernels kernels;
  for (const DeviceKind device : {DeviceKind::kCuda, DeviceKind::kCpu})
    kernels.push_back(std::make_unique<Kernel>(library, base, device));
  return kernels;
}

/// Each makes the kernels of one interface. `base` has the name they start with and the grade they are held to.
api::Kernels load_warp_ctc(const Library& library, const api::KernelInfo& base);
api::Kernels load_warp_rnnt(const Library& library, const api::KernelInfo& base);
api::Kernels load_warp_transducer(const Library& library, const api::KernelInfo& base);

}  // namespace rnntlab::harness
