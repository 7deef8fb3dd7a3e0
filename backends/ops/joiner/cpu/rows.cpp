// What the forward and the backward both do with a cell.
#include "ops/joiner/cpu/plan.hpp"

namespace rnntlab::joiner::cpu {

void load_utterance(const Plan& plan, int n) {
  const Problem& problem = plan.problem;
  const std::int64_t width = problem.hidden_size;
  widen(problem.encoder, problem.element_type, n * problem.frames * width, plan.lattice.frame_counts[n] * width,
        plan.encoder);
  widen(problem.predictor, problem.element_type, n * problem.columns * width,
        (plan.lattice.label_counts[n] + 1) * width, plan.predictor);
}

Piece hidden_piece(const Plan& plan, Cell cell, int k) {
  return plan.dropout.applied(activated(plan.problem.activation, plan.sums(cell, k)), *plan.lattice.seed, cell, k);
}

void compute_logits(const Plan& plan, int rows) {
#pragma omp parallel for if (is_worth_threads(rows, plan.hidden_size))
  for (int row = 0; row < rows; ++row) {
    for (int k = 0; k < plan.hidden_size; k += kPieceSize)
      plan.store(hidden_piece(plan, plan.cells[row], k), plan.hidden_row(row), k);
    round_to(plan.problem.element_type, plan.hidden_row(row), plan.hidden_size);
  }
  multiply(row_major(plan.logits, rows, plan.classes), row_major(plan.hidden, rows, plan.hidden_size),
           transposed(row_major(plan.weight, plan.classes, plan.hidden_size)));
}

Columns band_of(const Plan& plan, int n, int t) {
  const auto is_likely = [&](int u) {
    return !(plan.lattice.occupancy(plan.lattice.index({n, t, u})) <= plan.band_thresholds[n]);
  };
  Columns band = plan.lattice.kept_columns({n, t, 0});
  while (band.first < band.end && !is_likely(band.first)) ++band.first;
  while (band.first < band.end && !is_likely(band.end - 1)) --band.end;
  return band;
}

}  // namespace rnntlab::joiner::cpu
