#include "ops/joiner/lattice.hpp"

#include "ops/rnnt/description.hpp"

namespace rnntlab::joiner {

Lattice::Lattice(const Problem& problem, DeviceKind device, core::Arena& arena)
    : utterances(problem.utterances),
      frames(static_cast<int>(problem.frames)),
      columns(static_cast<int>(problem.columns)),
      durations(static_cast<int>(problem.variant.durations.size())),
      range_width(static_cast<int>(problem.range_width)),
      device_(device) {
  const core::BatchCounts batch = problem.counts();
  frame_counts = arena.take<int>(batch.utterances);
  bounded_frame_counts = arena.take<int>(batch.utterances);
  unsettled_frame_counts = arena.take<int>(batch.utterances);
  label_counts = arena.take<int>(batch.utterances);
  unsolved_frame_counts = arena.take<int>(batch.utterances);
  labels = arena.take<int>(batch.columns);
  arcs = arena.take<Arcs>(problem.rows());
  arc_gradients = arena.take<Arcs>(problem.rows());
  normalisers = arena.take<float>(problem.rows());
  is_exact = arena.take<bool>(problem.rows());
  range_starts = arena.take<int>(range_width > 0 ? batch.frames : 0);
  duration_biases = arena.take<float>(durations);
  duration_logits = arena.take<float>(problem.rows() * durations);
  duration_gradients = arena.take<float>(problem.rows() * durations);
  seed = arena.take<std::uint64_t>(1);
  has_unsafe_weight = arena.take<bool>(1);
  solver_workspace_ = arena.take<std::byte>(core::rnnt_workspace(device, gathered(problem), api::Pass::kBoth));
}

transducer::Problem Lattice::gathered(const Problem& problem) const {
  transducer::Problem result;
  result.layout = Layout::kGather;
  result.input = InputKind::kLogProbs;
  result.has_normalised_log_probs = true;
  result.is_partial = true;
  result.utterances = utterances;
  result.frames = frames;
  result.columns = columns;
  result.range_width = range_width;
  result.ranges = problem.ranges;
  result.scores = arcs;
  result.label_lengths = {label_counts};
  result.zero_infinity = problem.zero_infinity;
  result.delay_penalty = problem.delay_penalty;
  result.variant = problem.variant;
  result.has_split_durations = result.durations_are_logits = durations > 0;
  result.duration_scores = duration_logits;
  result.workspace = solver_workspace_;
  result.stream = problem.stream;
  return result;
}

void Lattice::solve(const Problem& problem, const int* own_frame_counts, bool keeps_gradients) const {
  transducer::Problem solved = gathered(problem);
  solved.frame_lengths = {own_frame_counts};
  solved.costs = problem.costs;
  solved.statuses = problem.statuses;
  solved.gradients = keeps_gradients ? arc_gradients : nullptr;
  solved.duration_gradients = duration_gradients;
  in_phase(problem, "lattice",
           [&] { core::run_rnnt(device_, solved, keeps_gradients ? api::Pass::kBoth : api::Pass::kCosts); });
}

}  // namespace rnntlab::joiner
