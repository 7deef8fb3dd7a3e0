#include "api/phase.hpp"
#include "batch/offsets.hpp"
#include "ops/rnnt/cpu/phases.hpp"
#include "ops/rnnt/description.hpp"

namespace rnntlab {

void core::run_rnnt_on_cpu(const LatticeProblem& problem, api::Pass pass) {
  using api::Pass;
  const core::Plan plan(problem, core::WorkspaceNeeds::of(problem, pass, DeviceKind::kCpu));
  const auto sum_offsets = [&] { cpu::sum_offsets(plan.batch, plan.workspace.offsets); };
  if (pass == Pass::kAlign) {
    if (is_packed(problem.layout)) sum_offsets();
    cpu::read_log_scores(plan);
    return cpu::align(plan);
  }
  if (pass != Pass::kBackward) {
    if (is_packed(problem.layout)) core::in_phase(problem, core::kOffsetsPhase, sum_offsets);
    core::in_phase(problem, core::kReadPhase, [&] { cpu::read_scores(plan); });
    core::in_phase(problem, core::kRecursionPhase, [&] { cpu::recurse(plan, pass != Pass::kCosts); });
    core::in_phase(problem, core::kFlowPhase, [&] { cpu::flow(plan, pass != Pass::kCosts); });
  }
  if (problem.gradients != nullptr) core::in_phase(problem, core::kWritePhase, [&] { cpu::write_gradients(plan); });
}

}  // namespace rnntlab
