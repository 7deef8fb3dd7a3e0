#pragma once

#include "batch/problem.hpp"
#include "lattice/scaled.hpp"

// What the RNN-T and CTC lattices have in common on the CPU.
namespace rnntlab::cpu {

/// Calls `visit(task)` for each of `tasks` passes over some lattices, on several threads if they have enough `cells`.
template <class Visit>
void for_each_lattice(std::int64_t tasks, std::int64_t cells, const Visit& visit) {
  constexpr std::int64_t kCellsWorthAThread = 2048;
#pragma omp parallel for schedule(guided) if (tasks > 1 && cells > kCellsWorthAThread)
  for (std::int64_t task = 0; task < tasks; ++task) visit(task);
}

/// Calls `visit(n, is_first)` for both halves of each utterance.
template <class Visit>
void for_each_half(const core::LatticeProblem& problem, const Visit& visit) {
  for_each_lattice(2 * problem.utterances, problem.cells(), [&](std::int64_t task) { visit(task / 2, task % 2 == 0); });
}

/// Pairwise, so that the rounding error does not grow with the number of columns.
template <class Term>
core::Scaled sum_columns(int begin, int end, const Term& term) {
  if (end - begin <= 1) return end == begin ? core::zero() : core::renormalised(term(begin));
  const int middle = (begin + end) / 2;
  return core::renormalised(sum_columns(begin, middle, term) + sum_columns(middle, end, term));
}

}  // namespace rnntlab::cpu
