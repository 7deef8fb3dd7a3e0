#include "core/factories.hpp"
#include "core/phase.hpp"
#include "cuda/device.hpp"
#include "cuda/phases.hpp"

namespace rnntlab {
namespace {

class CudaRnnt final : public cuda::CudaBackend {
 public:
  using CudaBackend::CudaBackend;

  std::size_t workspace_bytes(const Problem& problem) const override {
    return core::Workspace(problem, DeviceKind::kCuda, nullptr).bytes;
  }

 private:
  void execute(const Problem& problem, Pass pass) const override {
    const core::Plan plan(problem, DeviceKind::kCuda);
    const bool forward = pass != Pass::kBackward;
    const bool has_rows = !is_gathered(problem.layout);
    const bool logits = problem.input == InputKind::kLogits;
    if (forward) {
      if (is_packed(problem.layout)) core::in_phase(problem, core::kOffsetsPhase, [&] { cuda::sum_offsets(plan); });
      if (has_rows) {
        core::in_phase(problem, core::kReadPhase,
                       [&] { logits ? cuda::normalise_logits(plan) : cuda::gather_log_probs(plan); });
      }
      core::in_phase(problem, core::kSweepPhase, [&] { cuda::sweep(plan, pass != Pass::kCosts); });
    }
    const auto costs = forward ? core::CostWriter::of(problem) : core::CostWriter{};
    core::in_phase(problem, core::kFlowPhase, [&] { cuda::flow(plan, costs); });
    if (has_rows && problem.gradients != nullptr) {
      core::in_phase(problem, core::kWritePhase,
                     [&] { logits ? cuda::write_logit_gradients(plan) : cuda::write_log_prob_gradients(plan); });
    }
  }
};

}  // namespace

std::unique_ptr<Backend> core::make_cuda_rnnt(BackendInfo info) { return std::make_unique<CudaRnnt>(std::move(info)); }

}  // namespace rnntlab
