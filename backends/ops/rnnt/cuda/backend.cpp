#include "api/phase.hpp"
#include "ops/rnnt/cuda/phases.hpp"
#include "ops/rnnt/description.hpp"

namespace rnntlab {

void core::run_rnnt_on_gpu(const LatticeProblem& problem, api::Pass pass) {
  using api::Pass;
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
    core::in_phase(problem, core::kFlowPhase, [&] {
      flows ? cuda::flow(plan, core::CostWriter::of(problem), !problem.is_partial) : cuda::write_costs(plan);
    });
  } else if (!has_rows) {
    core::in_phase(problem, core::kFlowPhase, [&] { cuda::flow(plan, {}); });
  }
  if (has_rows && problem.gradients != nullptr) {
    core::in_phase(problem, core::kWritePhase, [&] { cuda::write_gradients(plan); });
  }
}

}  // namespace rnntlab
