#pragma once

#include <algorithm>

#include "harness/cases/op.hpp"
#include "harness/ops/grades.hpp"

// What the losses over one tensor of scores have in common.
namespace rnntlab::harness {

/// A reference::Solution for each utterance, with the bounds of docs/verify.md.
class LatticeAnswers : public Answers {
 public:
  /// `utterance` reads the rows of the first input.
  using Solve = std::function<std::unique_ptr<reference::Solution>(std::int64_t n, reference::Utterance utterance)>;

  /// With `per_frame`, each utterance's gradient is divided by its frames.
  LatticeAnswers(const Batch& solved, const Solve& solve, bool per_frame = false);

  double cost(std::int64_t n) const override { return solutions_[n]->cost(); }
  void gradient(std::size_t input, const RowPlace& place, reference::Row& row) const override;
  Tolerance tolerance(std::int64_t n, Grade grade) const override;
  double largest_gradient(std::size_t input, std::int64_t n) const override;
  bool has_closed_form() const override { return batch.spec.scores == ScorePattern::kFlat; }
  bool has_row_sums(std::size_t /*input*/) const override { return batch.spec.input == InputKind::kLogits; }
  bool has_identities(std::size_t input) const override { return !has_row_sums(input) && batch.spec.clamp == 0; }
  double best_path(std::int64_t n, const int* frames) const override { return solutions_[n]->best_path(frames); }
  double path_bound(std::int64_t n, double best) const override;

 protected:
  /// All that multiplies the utterance's gradient, but for its weight.
  double scale(std::int64_t n) const { return per_frame_ ? 1.0 / std::max(batch.lengths[n].frames, 1) : 1; }

  /// The log-prob of every arc, where the scores are flat.
  double flat_log_prob(std::int64_t n) const;

  const reference::Solution& solution(std::int64_t n) const { return *solutions_[n]; }

  const Batch& batch;

 private:
  bool per_frame_;
  std::vector<std::unique_ptr<reference::Solution>> solutions_;
};

/// The live rows of utterance n, or all the rows of an input that the batch shares.
reference::Grid read_rows(const Batch& batch, const Input& input, std::int64_t n);

/// Each score that matters is read, and logits are read again for the gradient. Log-probs matter only on `arcs` arcs.
Work count_lattice_work(Work by_default, const Batch& batch, double arcs);

}  // namespace rnntlab::harness
