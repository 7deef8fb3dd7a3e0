#include "harness/ops/lattice_op.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>

#include "harness/parallel.hpp"

namespace rnntlab::harness {

LatticeAnswers::LatticeAnswers(const Batch& solved, const Solve& solve, bool per_frame)
    : batch(solved), per_frame_(per_frame), solutions_(solved.utterances()) {
  // With few utterances, the reference spreads each one's cells over the threads instead.
  parallel_for(batch.utterances(), 2 * batch.utterances() >= omp_get_max_threads(), [&](std::int64_t n) {
    const auto read_row = [this, n](int t, int u, reference::Row& scores) {
      thread_local Eigen::ArrayXf row;
      row.resize(batch.inputs.front().width());
      batch.inputs.front().read_row(n, t, u, row.data());
      scores = row.cast<double>();
    };
    solutions_[n] = solve(
        n, {batch.lengths[n].frames, batch.labels[n], batch.blank, batch.spec.input == InputKind::kLogits, read_row});
  });
}

void LatticeAnswers::gradient(std::size_t /*input*/, const RowPlace& place, reference::Row& row) const {
  solutions_[place.n]->gradient(place.t, place.u, batch.spec.fastemit_lambda, row);
  const double limit = batch.spec.clamp;
  if (limit > 0) row = row.max(-limit).min(limit);
  if (per_frame_) row *= scale(place.n);
}

Tolerance LatticeAnswers::tolerance(std::int64_t n, Grade grade) const {
  const reference::Solution& own = solution(n);
  Tolerance tolerance = graded_tolerance(own.cost(), own.largest_log(), own.lowest_arc(), batch.lengths[n], grade);
  tolerance.gradient *= (1 + batch.spec.fastemit_lambda) * scale(n);
  return tolerance;
}

double LatticeAnswers::largest_gradient(std::size_t /*input*/, std::int64_t n) const {
  return 2 * (1 + batch.spec.fastemit_lambda) * scale(n);
}

double LatticeAnswers::path_bound(std::int64_t n, double best) const {
  return strict_cost_bound(best, batch.lengths[n]);
}

double LatticeAnswers::flat_log_prob(std::int64_t n) const {
  if (batch.spec.input == InputKind::kLogits) return -std::log(batch.classes());
  std::vector<float> row(batch.inputs.front().width());
  batch.inputs.front().read_row(n, 0, 0, row.data());
  return row.front();  // As the element type has rounded it.
}

reference::Grid read_rows(const Batch& batch, const Input& input, std::int64_t n) {
  const int frames = input.live_frames(batch.lengths[n]);
  const int columns = input.live_columns(batch.lengths[n]);
  reference::Grid rows(frames * columns, input.width());
  Eigen::ArrayXf row(input.width());
  for (int i = 0; i < rows.rows(); ++i) {
    input.read_row(n, i / columns, i % columns, row.data());
    rows.row(i) = row.cast<double>().transpose();
  }
  return rows;
}

Work count_lattice_work(Work by_default, const Batch& batch, double arcs) {
  if (batch.spec.input == InputKind::kLogits) {
    by_default.backward_bytes += by_default.forward_bytes;
  } else {
    by_default.forward_bytes = arcs * static_cast<double>(size_of(batch.spec.element_type));
  }
  return by_default;
}

}  // namespace rnntlab::harness
