#include "api/phase.hpp"
#include "ops/ctc/cuda/phases.hpp"
#include "ops/ctc/description.hpp"

namespace rnntlab {

void core::run_ctc_on_gpu(const CtcProblem& problem, api::Pass pass) {
  using api::Pass;
  if (pass == Pass::kAlign) return core::align_ctc(cuda::ctc_alignment_steps(), problem, DeviceKind::kCuda);
  const core::CtcPlan plan(problem, DeviceKind::kCuda);
  if (pass != Pass::kBackward) {
    core::in_phase(problem, core::kReadPhase, [&] { cuda::read_frames(plan); });
    core::in_phase(problem, core::kRecursionPhase, [&] { cuda::recurse(plan, pass != Pass::kCosts); });
    core::in_phase(problem, core::kFlowPhase, [&] { cuda::flow(plan, pass != Pass::kCosts); });
  }
  if (problem.gradients != nullptr) core::in_phase(problem, core::kWritePhase, [&] { cuda::write_frames(plan); });
}

}  // namespace rnntlab
