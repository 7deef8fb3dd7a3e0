// The interface of github.com/baidu-research/warp-ctc: time-major logits. Its labels, which are packed, its lengths
// and its costs are in host memory even on the GPU. Its callers zero the gradient.
#include <omp.h>

#include <cmath>

#include "harness/cases/batch.hpp"
#include "harness/loaders/peers/peer.hpp"
#include "harness/run/device.hpp"

namespace rnntlab::harness {
namespace {

class WarpCtc final : public Peer, public UsesHostLengths {
  struct Options {
    int on_gpu;
    union {
      unsigned threads;
      void* stream;
    };
    int blank;
  };
  using Compute = int(const void*, void*, const int*, const int*, const int*, int, int, float*, void*, Options);
  using WorkspaceSize = int(const int*, const int*, int, int, Options, std::size_t*);

 public:
  WarpCtc(const Library& library, const api::KernelInfo& base, DeviceKind device)
      : Peer(describe_on_device(base, "ctc", device, InputKind::kLogits)),
        on_gpu_(device == DeviceKind::kCuda),
        compute_(library.function<Compute>("compute_ctc_loss")),
        workspace_size_(library.function<WorkspaceSize>("get_workspace_size")) {}

  std::size_t workspace_bytes(const api::Call& call, api::Pass /*pass*/) const override {
    const PeerArguments p(call);
    const std::vector<int> labels(p.utterances, p.columns - 1);
    const std::vector<int> frames(p.utterances, p.frames);
    std::size_t bytes = 0;
    workspace_size_(labels.data(), frames.data(), p.classes, p.utterances, options(call.stream, p.blank), &bytes);
    return bytes;
  }

  void remember(const Batch& batch) const override {
    labels_.clear();
    frame_lengths_.clear();
    label_lengths_.clear();
    for (std::int64_t n = 0; n < batch.utterances(); ++n) {
      labels_.insert(labels_.end(), batch.labels[n].begin(), batch.labels[n].end());
      frame_lengths_.push_back(batch.lengths[n].frames);
      label_lengths_.push_back(batch.lengths[n].labels);
    }
    labels_.push_back(0);  // It refuses null labels even when there are none.
  }

 private:
  bool has_gpu_code() const override {
    const Memory memory = zeroed_gpu_memory();
    const int zero = 0;
    const int one = 1;
    float cost = 0;
    return compute_(memory.get(), nullptr, &zero, &zero, &one, 2, 1, &cost, memory.get() + kProbeBytes / 2,
                    options(nullptr, 0)) != kPeerExecutionFailed;
  }

  Options options(void* stream, int blank) const {
    Options result{};
    result.on_gpu = on_gpu_ ? 1 : 0;
    result.stream = stream;
    if (!on_gpu_) result.threads = omp_get_max_threads();
    result.blank = blank;
    return result;
  }

  Status check_limits(const api::Call& call) const override {
    constexpr std::int64_t kMostLabelsOnGpu = 639;
    if (!on_gpu_ || call.size("U") - 1 <= kMostLabelsOnGpu) return {};
    return {StatusCode::kUnsupported, "documents a limit of 639 labels on the GPU"};
  }

  void execute(const api::Call& call, api::Pass pass) const override {
    const PeerArguments p(call);
    Device& device = device_for(info().device);
    if (pass == api::Pass::kBoth) device.fill(p.gradients, 0, p.gradient_bytes, call.stream);
    std::vector<float> costs(p.utterances, NAN);
    require_zero("ctcStatus_t",
                 compute_(p.scores, p.gradients, labels_.data(), label_lengths_.data(), frame_lengths_.data(),
                          p.classes, p.utterances, costs.data(), call.workspace, options(call.stream, p.blank)));
    device.upload(p.costs, costs.data(), costs.size() * sizeof(float), call.stream);
  }

  bool on_gpu_;
  Compute* compute_;
  WorkspaceSize* workspace_size_;
  mutable std::vector<int> labels_;
  mutable std::vector<int> frame_lengths_;
  mutable std::vector<int> label_lengths_;
};

}  // namespace

api::Kernels load_warp_ctc(const Library& library, const api::KernelInfo& base) {
  return on_both_devices<WarpCtc>(library, base);
}

}  // namespace rnntlab::harness
