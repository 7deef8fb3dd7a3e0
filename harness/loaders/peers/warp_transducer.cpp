// The interface of github.com/HawkAaron/warp-transducer. On the CPU it takes log-probs. On the GPU it takes logits,
// with labels and lengths in device memory, whatever its header says. Its costs are always in host memory.
//
// ESPnet's and Paddle's forks add FastEmit's lambda at the end of the options, under the same function name. The
// options are the last argument, so a library that expects the shorter struct never sees the extra field.
#include <omp.h>

#include <array>
#include <cmath>

#include "harness/loaders/peers/peer.hpp"
#include "harness/run/device.hpp"

namespace rnntlab::harness {
namespace {

struct Options {
  int on_gpu;
  unsigned threads;
  void* stream;
  int blank;
  int frames;
  int columns;
  bool batch_first;
  float fastemit_lambda;
};

using Compute = int(const void*, void*, const void*, const void*, const void*, int, int, float*, void*, Options);
using WorkspaceSize = int(int, int, int, bool, std::size_t*, std::size_t);

/// No symbol tells a fork from the original, so this runs one frame and one label on the CPU, with a lambda of 1. The
/// label's gradient is then -2 with FastEmit and -1 without, and the cost is 4 if it is scaled too and 2 if not.
api::KernelInfo with_fastemit_if_found(api::KernelInfo info, Compute* compute, WorkspaceSize* workspace_size) {
  const std::array<float, 4> log_probs{-1, -1, -1, -1};
  std::array<float, 4> gradients{};
  const int one = 1;
  float cost = 0;
  std::size_t bytes = 0;
  workspace_size(1, 2, 1, false, &bytes, sizeof(float));
  std::vector<float> workspace(bytes / sizeof(float) + 1);
  const int status = compute(log_probs.data(), gradients.data(), &one, &one, &one, 2, 1, &cost, workspace.data(),
                             {0, static_cast<unsigned>(omp_get_max_threads()), nullptr, 0, 1, 2, true, 1});
  if (status != 0 || std::abs(gradients[1] + 2) > 0.25F) return info;
  info.options.emplace_back("fastemit_lambda");
  if (cost > 3) info.features |= kFastEmitScalesCost;
  return info;
}

WorkspaceSize* workspace_size_of(const Library& library) {
  constexpr const char* kPaddlesName = "get_rnnt_workspace_size";
  return library.function<WorkspaceSize>(library.has(kPaddlesName) ? kPaddlesName : "get_workspace_size");
}

class WarpTransducer final : public Peer {
 public:
  WarpTransducer(const Library& library, const api::KernelInfo& base, DeviceKind device)
      : Peer(describe_on_device(base, "rnnt", device,
                                device == DeviceKind::kCuda ? InputKind::kLogits : InputKind::kLogProbs)),
        on_gpu_(device == DeviceKind::kCuda),
        compute_(library.function<Compute>("compute_rnnt_loss")),
        workspace_size_(workspace_size_of(library)) {}

  std::size_t workspace_bytes(const api::Call& call, api::Pass /*pass*/) const override {
    const PeerArguments p(call);
    std::size_t bytes = 0;
    workspace_size_(p.frames, p.columns, p.utterances, on_gpu_, &bytes, sizeof(float));
    return bytes;
  }

 private:
  /// One frame and no labels.
  bool has_gpu_code() const override {
    const Memory memory = zeroed_gpu_memory();
    std::byte* zeros = memory.get();
    std::byte* frames = zeros + kProbeBytes / 4;
    const int one = 1;
    cuda_device().copy(frames, &one, sizeof(one));
    float cost = 0;
    return compute_(zeros, nullptr, zeros, zeros, frames, 2, 1, &cost, zeros + kProbeBytes / 2,
                    {1, 0, nullptr, 0, 1, 1, true, 0}) != kPeerExecutionFailed;
  }

  void execute(const api::Call& call, api::Pass pass) const override {
    const PeerArguments p(call);
    Device& device = device_for(info().device);
    // Its PyTorch binding passes zeros. The GPU code clears the gradient again by itself, so once is enough there.
    if (!on_gpu_ && pass == api::Pass::kBoth) device.fill(p.gradients, 0, p.gradient_bytes, nullptr);
    std::vector<float> costs(p.utterances, NAN);
    const Options options{
        on_gpu_ ? 1 : 0,  static_cast<unsigned>(omp_get_max_threads()), call.stream, p.blank, p.frames, p.columns, true,
        p.fastemit_lambda};
    // It refuses null labels even when there are none.
    const void* labels = p.labels != nullptr ? p.labels : p.label_lengths;
    const int status = compute_(p.scores, p.gradients, labels, p.label_lengths, p.frame_lengths, p.classes,
                                p.utterances, costs.data(), call.workspace, options);
    require_zero("rnntStatus_t", status);
    device.upload(p.costs, costs.data(), costs.size() * sizeof(float), call.stream);
  }

  bool on_gpu_;
  Compute* compute_;
  WorkspaceSize* workspace_size_;
};

}  // namespace

api::Kernels load_warp_transducer(const Library& library, const api::KernelInfo& base) {
  WorkspaceSize* const workspace_size = workspace_size_of(library);
  return on_both_devices<WarpTransducer>(
      library, with_fastemit_if_found(base, library.function<Compute>("compute_rnnt_loss"), workspace_size));
}

}  // namespace rnntlab::harness
