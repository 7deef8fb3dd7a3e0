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
  input_statuses = arena.take<UtteranceStatus>(batch.utterances);
  labels = arena.take<int>(batch.columns);
  arcs = arena.take<Arcs>(batch.cells);
  arc_gradients = arena.take<Arcs>(batch.cells);
  normalisers = arena.take<float>(batch.cells);
  is_exact = arena.take<bool>(batch.cells);
  range_starts = arena.take<int>(range_width > 0 ? batch.frames : 0);
  duration_biases = arena.take<float>(durations);
  duration_logits = arena.take<float>(batch.cells * durations);
  duration_gradients = arena.take<float>(batch.cells * durations);
  seed = arena.take<std::uint64_t>(1);
  has_unsafe_weight = arena.take<bool>(1);
  bounded_costs_ = arena.take<float>(batch.utterances);
  solver_workspace_ = arena.take<std::byte>(core::rnnt_workspace(device, gathered(problem), api::Pass::kBoth));
}

transducer::Problem Lattice::gathered(const Problem& problem) const {
  transducer::Problem result;
  result.layout = Layout::kGather;
  result.input = InputKind::kLogProbs;
  result.has_normalised_log_probs = true;
  result.utterances = utterances;
  result.frames = frames;
  result.columns = columns;
  result.scores = arcs;
  result.label_lengths = {label_counts};
  result.zero_infinity = problem.zero_infinity;
  result.variant = problem.variant;
  result.has_split_durations = result.durations_are_logits = durations > 0;
  result.duration_scores = duration_logits;
  result.workspace = solver_workspace_;
  result.stream = problem.stream;
  return result;
}

void Lattice::solve_into(const Problem& problem, const Outputs& outputs) const {
  transducer::Problem solved = gathered(problem);
  solved.frame_lengths = {outputs.frame_counts};
  solved.costs = outputs.costs;
  solved.statuses = outputs.statuses;
  solved.gradients = outputs.arc_gradients;
  solved.duration_gradients = outputs.duration_gradients;
  const api::Pass pass = outputs.arc_gradients == nullptr ? api::Pass::kCosts : api::Pass::kBoth;
  in_phase(problem, "lattice", [&] { core::run_rnnt(device_, solved, pass); });
}

void Lattice::solve_bounded(const Problem& problem) const {
  solve_into(problem, {unsettled_frame_counts, bounded_costs_, nullptr, arc_gradients, nullptr});
}

void Lattice::solve(const Problem& problem, bool keeps_gradients) const {
  solve_into(problem, {frame_counts, problem.costs, problem.statuses, keeps_gradients ? arc_gradients : nullptr,
                       duration_gradients});
}

}  // namespace rnntlab::joiner
