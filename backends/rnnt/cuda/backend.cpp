#include "api/phase.hpp"
#include "gpu/device.hpp"
#include "rnnt/cuda/phases.hpp"
#include "rnnt/description.hpp"

namespace rnntlab {
namespace {

using api::Pass;

class CudaRnnt final : public cuda::CudaKernel {
 public:
  using CudaKernel::CudaKernel;

  std::size_t workspace_bytes(const api::Call& call, Pass pass) const override {
    const auto problem = core::decode_rnnt_call(call, pass);
    if (!problem.variant.is_plain()) return bytes_of(problem);
    return core::Workspace(problem, core::WorkspaceNeeds::of(problem, pass, DeviceKind::kCuda), nullptr).bytes;
  }

  void execute(const api::Call& call, Pass pass) const override {
    const auto problem = core::decode_rnnt_call(call, pass);
    if (!problem.variant.is_plain()) return run_on(DeviceKind::kCuda, problem, pass);
    const core::Plan plan(problem, core::WorkspaceNeeds::of(problem, pass, DeviceKind::kCuda));
    if (pass == Pass::kAlign) {
      if (is_packed(problem.layout)) cuda::sum_offsets(plan);
      return cuda::align(plan);
    }
    const bool has_rows = !is_gathered(problem.layout);
    const bool logits = problem.input == InputKind::kLogits;
    if (pass != Pass::kBackward) {
      if (is_packed(problem.layout)) core::in_phase(problem, core::kOffsetsPhase, [&] { cuda::sum_offsets(plan); });
      if (has_rows) {
        core::in_phase(problem, core::kReadPhase,
                       [&] { logits ? cuda::normalise_logits(plan) : cuda::gather_log_probs(plan); });
      }
      core::in_phase(problem, core::kRecursionPhase, [&] { cuda::recurse(plan, pass != Pass::kCosts); });
      // A gathered flow writes the gradient itself, so it has to wait for the weights.
      const bool flows = pass == Pass::kBoth || (pass == Pass::kForward && has_rows);
      core::in_phase(problem, core::kFlowPhase,
                     [&] { flows ? cuda::flow(plan, core::CostWriter::of(problem)) : cuda::write_costs(plan); });
    } else if (!has_rows) {
      core::in_phase(problem, core::kFlowPhase, [&] { cuda::flow(plan, {}); });
    }
    if (has_rows && problem.gradients != nullptr) {
      core::in_phase(problem, core::kWritePhase,
                     [&] { logits ? cuda::write_logit_gradients(plan) : cuda::write_log_prob_gradients(plan); });
    }
  }
};

}  // namespace

std::unique_ptr<api::Kernel> core::make_cuda_rnnt(api::KernelInfo info) {
  return std::make_unique<CudaRnnt>(std::move(info));
}

}  // namespace rnntlab
