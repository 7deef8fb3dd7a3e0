#include "core/factories.hpp"
#include "core/phase.hpp"
#include "cpu/phases.hpp"

namespace rnntlab {
namespace {

void sum_offsets(const core::Plan& plan) {
  core::Offsets* offsets = plan.workspace.offsets;
  offsets[0] = {0, 0};
  for (std::int64_t n = 0; n < plan.batch.utterances(); ++n) offsets[n + 1] = offsets[n] + plan.batch.extent(n);
}

class CpuRnnt final : public Backend {
 public:
  using Backend::Backend;

  std::size_t workspace_bytes(const Problem& problem) const override {
    return core::Workspace(problem, DeviceKind::kCpu, nullptr).bytes;
  }

 private:
  void execute(const Problem& problem, Pass pass) const override {
    const core::Plan plan(problem, DeviceKind::kCpu);
    const bool forward = pass != Pass::kBackward;
    const bool backward = problem.gradients != nullptr;
    if (forward) {
      if (is_packed(problem.layout)) core::in_phase(problem, core::kOffsetsPhase, [&] { sum_offsets(plan); });
      core::in_phase(problem, core::kReadPhase, [&] { cpu::read_scores(plan); });
      core::in_phase(problem, core::kSweepPhase, [&] { cpu::sweep(plan, pass != Pass::kCosts); });
    }
    const auto costs = forward ? core::CostWriter::of(problem) : core::CostWriter{};
    core::in_phase(problem, core::kFlowPhase, [&] { cpu::flow(plan, costs, backward); });
    if (backward) core::in_phase(problem, core::kWritePhase, [&] { cpu::write_gradients(plan); });
  }
};

}  // namespace

std::unique_ptr<Backend> core::make_cpu_rnnt(BackendInfo info) { return std::make_unique<CpuRnnt>(std::move(info)); }

}  // namespace rnntlab
