// The two passes over the score tensor.
#include <algorithm>

#include "api/elements.hpp"
#include "gpu/steps/for_each_row.hpp"
#include "lattice/log_score.hpp"
#include "ops/rnnt/cpu/phases.hpp"
#include "rows/softmax.hpp"
#include "rows/write_gradients.hpp"

namespace rnntlab::cpu {
namespace {

using core::Cell;
using core::Normaliser;

template <class Visit>
void for_each_cell(const core::BatchIndex& batch, const Visit& visit) {
  for_each_row(batch.cells(), batch.row_width(), [&](std::int64_t index) { visit(index, batch.locate(index)); });
}

template <class Element>
void read_row(const core::Plan& plan, std::int64_t index, const Cell& cell) {
  const int width = plan.batch.row_width();
  const Element* row = static_cast<const Element*>(plan.problem.scores) + index * width;
  const int label = plan.batch.label(cell.utterance, cell.u);
  core::Arcs& arcs = *plan.workspace.arcs_at(cell.utterance, cell.t, cell.u);
  if (plan.problem.input == InputKind::kLogProbs) {
    arcs = with_delay_penalty(core::read_arcs(row, cell, plan.batch.blank(), label, core::FromLogProb{}),
                              plan.problem.delay_penalty, cell);
    return;
  }
  const Normaliser normaliser = normalise(row, width);
  plan.workspace.normalisers[index] = normaliser;
  arcs = with_delay_penalty(core::read_arcs(row, cell, plan.batch.blank(), label, core::FromLogit{normaliser}),
                            plan.problem.delay_penalty, cell);
}

}  // namespace

void read_scores(const core::Plan& plan) {
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    for_each_cell(plan.batch, [&](std::int64_t index, const Cell& cell) {
      if (cell.live) read_row<Element>(plan, index, cell);
    });
  });
}

void read_log_scores(const core::Plan& plan) {
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    for_each_cell(plan.batch, [&](std::int64_t index, const Cell& cell) {
      if (!cell.live) return;
      const Element* row = static_cast<const Element*>(plan.problem.scores) + index * plan.batch.row_width();
      const Normaliser normaliser =
          plan.problem.input == InputKind::kLogits ? normalise(row, plan.batch.row_width()) : core::no_normaliser();
      *plan.workspace.arcs_at<core::LogScore>(cell.utterance, cell.t, cell.u) = core::read_arcs(
          row, cell, plan.batch.blank(), plan.batch.label(cell.utterance, cell.u), core::ToLogScore{normaliser});
    });
  });
}

void write_gradients(const core::Plan& plan) { write_rows(plan); }

}  // namespace rnntlab::cpu
