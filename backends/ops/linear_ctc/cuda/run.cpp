// The order of the CTC head's kernels on a GPU. It is the same for any data and any size.
#include "gpu/device.hpp"
#include "ops/linear_ctc/cuda/plan.hpp"

namespace rnntlab::linear_ctc::cuda {
namespace {

void run_job(const Problem& problem, const JobArguments& arguments) {
  const Gpu& gpu = current_gpu();
#ifdef RNNTLAB_HAS_WGMMA
  if (can_run_wgmma(gpu)) return run_job_with_wgmma(gpu, problem, arguments);
#endif
  run_job_portably(gpu, problem, arguments);
}

}  // namespace

void place(const Problem& problem, core::Arena& arena) { static_cast<void>(Plan(problem, arena)); }

void run(const Problem& problem, api::Pass pass) {
  core::Arena arena(problem.workspace);
  const Plan plan(problem, arena);
  if (pass != api::Pass::kBackward) {
    const bool prepares_backward = pass != api::Pass::kCosts;
    in_phase(problem, "prepare", [&] { begin_forward(problem, plan, prepares_backward); });
    in_phase(problem, "logits", [&] {
      run_job(problem, {plan, false});
      find_log_probs(problem, plan);
    });
    plan.lattice.solve(problem, DeviceKind::kCuda, prepares_backward);
  }
  if (pass != api::Pass::kBackward && pass != api::Pass::kBoth) return;
  in_phase(problem, "gradients", [&] {
    begin_backward(problem, plan);
    run_job(problem, {plan, true});
  });
}

}  // namespace rnntlab::linear_ctc::cuda
