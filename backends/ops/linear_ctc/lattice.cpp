#include "ops/linear_ctc/lattice.hpp"

namespace rnntlab::linear_ctc {

Lattice::Lattice(const Problem& problem, int padded_classes, DeviceKind device, core::Arena& arena)
    : utterances(problem.utterances),
      frames(static_cast<int>(problem.frames)),
      blank(static_cast<int>(problem.blank)),
      word_count(padded_classes / kWordClasses),
      width(static_cast<int>(std::min(problem.columns, problem.classes))) {
  const core::BatchCounts batch = problem.counts();
  const core::Count scores = core::Count::at_most(batch.frames.value() * width, batch.cells);
  words = arena.take<ClassWord>(batch.utterances * (word_count + 1));
  labels = arena.take<std::int32_t>(batch.columns);
  live_frames = arena.take<int>(batch.utterances);
  totals = arena.take<RowSum>(batch.frames);
  log_probs = arena.take<float>(scores);
  gradients = arena.take<float>(scores);
  ctc_workspace = arena.take<std::byte>(0);
  statuses = core::CtcWorkspace(small_problem(problem), device, arena).statuses;
}

core::CtcProblem Lattice::small_problem(const Problem& problem) const {
  core::CtcProblem small{problem, {problem.frames * width, width}};
  small.input = InputKind::kLogProbs;
  small.has_normalised_log_probs = true;
  small.element_type = ElementType::kFloat32;
  small.classes = width;
  small.blank = 0;
  small.scores = log_probs;
  small.labels = {labels, IndexType::kInt32};
  small.weights = nullptr;
  small.workspace = ctc_workspace;
  return small;
}

void Lattice::solve(const Problem& problem, DeviceKind device, bool wants_gradients) const {
  core::CtcProblem small = small_problem(problem);
  small.gradients = wants_gradients ? gradients : nullptr;
  core::run_ctc(device, small, wants_gradients ? api::Pass::kBoth : api::Pass::kCosts);
}

}  // namespace rnntlab::linear_ctc
