// The order of the joiner's kernels on a GPU.
//
// The host never learns how many cells were chosen, so it queues the same kernels for any data and any size. Kernels
// read the length of the list on the device, and return at once if they have nothing to do. That is what lets a call be
// captured in a graph.
//
// Only a chunk's hidden rows, and in the backward its logit gradients, are ever in memory. A row's results do not
// depend on its place in the list or on the other rows, so a cost has the same bits in any batch.
#include "gpu/device.hpp"
#include "ops/joiner/cuda/kernels.hpp"

namespace rnntlab::joiner::cuda {
namespace {

void run_job(const Call& call, JobKind kind, const Counter* list_length) {
  in_phase(call.problem, kind == JobKind::kArcs ? "logits" : "gradients", [&] {
#ifdef RNNTLAB_HAS_WGMMA
    if (call.problem.allow_wgmma && can_run_wgmma(call.gpu)) return run_job_with_wgmma(call, kind, list_length);
#endif
    run_job_portably(call, kind, list_length);
  });
}

void forward(const Call& call, bool prepares_backward) {
  const Problem& problem = call.problem;
  const Plan& plan = call.plan;
  in_phase(problem, "prepare", [&] {
    begin_forward(call);
    pack_parameters(call);
  });
  if (plan.lattice.durations > 0) in_phase(problem, "durations", [&] { fill_durations(call); });
  if (plan.selection.uses_bound()) {
    run_job(call, JobKind::kArcs, &plan.list_lengths->samples);
    in_phase(problem, "bound", [&] {
      choose_bounded_utterances(call);
      fill_bounds(call);
    });
  }
  for (int round = plan.selection.uses_bound() ? 0 : kLastRound; round <= kLastRound; ++round) {
    if (plan.selection.uses_bound()) plan.lattice.solve_bounded(problem);
    in_phase(problem, "select", [&] { list_round(call, round); });
    run_job(call, JobKind::kArcs, &plan.list_lengths->rounds[round]);
  }
  plan.lattice.solve_rest(problem, prepares_backward);
  in_phase(problem, "band", [&] {
    if (prepares_backward) list_bands(call);
    if (problem.cell_counts != nullptr) write_cell_counts(call);
  });
}

void backward(const Call& call) {
  const Plan& plan = call.plan;
  in_phase(call.problem, "prepare", [&] { begin_backward(call); });
  run_job(call, JobKind::kGradients, &plan.list_lengths->bands);
  if (plan.wants_weight_gradient || plan.wants_bias_gradient)
    in_phase(call.problem, "sums", [&] { write_parameter_gradients(call); });
}

}  // namespace

void place(const Problem& problem, core::Arena& arena) { static_cast<void>(Plan(problem, arena)); }

void run(const Problem& problem, api::Pass pass) {
  core::Arena arena(problem.workspace);
  const Call call{problem, Plan(problem, arena), current_gpu()};
  if (pass != api::Pass::kBackward) forward(call, pass != api::Pass::kCosts);
  if (pass == api::Pass::kBackward || pass == api::Pass::kBoth) backward(call);
}

}  // namespace rnntlab::joiner::cuda
