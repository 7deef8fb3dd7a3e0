#include "api/phase.hpp"
#include "lattice/offsets.hpp"
#include "rnnt/cpu/phases.hpp"
#include "rnnt/description.hpp"

namespace rnntlab {
namespace {

using api::Pass;

void sum_offsets(const core::Plan& plan) { cpu::sum_offsets(plan.batch, plan.workspace.offsets); }

class CpuRnnt final : public api::Kernel {
 public:
  using Kernel::Kernel;

  std::size_t workspace_bytes(const api::Call& call, Pass pass) const override {
    const auto problem = core::decode_rnnt_call(call, pass);
    if (!problem.variant.is_plain()) return bytes_of(problem);
    return core::Workspace(problem, core::WorkspaceNeeds::of(problem, pass, DeviceKind::kCpu), nullptr).bytes;
  }

  void execute(const api::Call& call, Pass pass) const override {
    const auto problem = core::decode_rnnt_call(call, pass);
    if (!problem.variant.is_plain()) return run_on(DeviceKind::kCpu, problem, pass);
    const core::Plan plan(problem, core::WorkspaceNeeds::of(problem, pass, DeviceKind::kCpu));
    if (pass == Pass::kAlign) {
      if (is_packed(problem.layout)) sum_offsets(plan);
      cpu::read_log_scores(plan);
      return cpu::align(plan);
    }
    if (pass != Pass::kBackward) {
      if (is_packed(problem.layout)) core::in_phase(problem, core::kOffsetsPhase, [&] { sum_offsets(plan); });
      core::in_phase(problem, core::kReadPhase, [&] { cpu::read_scores(plan); });
      core::in_phase(problem, core::kRecursionPhase, [&] { cpu::recurse(plan, pass != Pass::kCosts); });
      core::in_phase(problem, core::kFlowPhase, [&] { cpu::flow(plan, pass != Pass::kCosts); });
    }
    if (problem.gradients != nullptr) core::in_phase(problem, core::kWritePhase, [&] { cpu::write_gradients(plan); });
  }
};

}  // namespace

std::unique_ptr<api::Kernel> core::make_cpu_rnnt(api::KernelInfo info) {
  return std::make_unique<CpuRnnt>(std::move(info));
}

}  // namespace rnntlab
