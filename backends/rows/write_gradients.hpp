#pragma once

#include "api/elements.hpp"
#include "gpu/steps/for_each_row.hpp"
#include "rows/gradient_rule.hpp"
#include "rows/softmax.hpp"

// The pass that writes a gradient with rows of V, on the CPU. write_gradients.cuh says what a Plan must have.
namespace rnntlab::cpu {

template <class Element>
void write_softmax(const Element* logits, Element* gradients, int width, float maximum, float scale, float limit,
                   float weight) {
  if (!(scale > 0)) {
    Row<Element>(gradients, width).setConstant(static_cast<Element>(scale));
    return;
  }
  const float log_scale = std::log(scale);
  for (int begin = 0; begin < width; begin += kPieceSize) {
    const Piece values = scaled_softmax(logits, begin, width, maximum, log_scale).min(limit) * weight;
    Row<Element>(gradients + begin, values.size()) = values.template cast<Element>();
  }
}

template <class Element, class Plan>
void write_row(const Plan& plan, const core::GradientRule& rule, std::int64_t index, const core::Cell& cell) {
  if (!cell.live && plan.problem.is_partial) return;
  const int width = plan.batch.row_width();
  Element* gradients = static_cast<Element*>(plan.problem.gradients) + index * width;
  const core::ArcPair<float> posteriors = cell.live ? plan.workspace.posteriors[index] : core::ArcPair<float>{0, 0};
  const bool unvisited = posteriors.blank == 0 && posteriors.label == 0;
  if (unvisited || plan.problem.input == InputKind::kLogProbs) Row<Element>(gradients, width).setZero();
  if (unvisited) return;

  const int blank = plan.batch.blank();
  const int label = plan.batch.label(cell.utterance, cell.u);
  const float weight = rule.weight(cell.utterance.index);
  core::ArcPair<float> arcs = rule.for_log_probs(posteriors, weight);
  if (plan.problem.input == InputKind::kLogits) {
    const Element* logits = static_cast<const Element*>(plan.problem.scores) + index * width;
    const core::Normaliser normaliser = plan.workspace.normalisers[index];
    // Before the row is written, since it may be the logits themselves.
    const float label_logit = label == core::kNoLabel ? -INFINITY : static_cast<float>(logits[label]);
    arcs = rule.for_logits(posteriors, {static_cast<float>(logits[blank]), label_logit}, normaliser, weight);
    write_softmax(logits, gradients, width, normaliser.maximum, rule.softmax_scale(posteriors, normaliser), rule.limit,
                  weight);
  }
  gradients[blank] = static_cast<Element>(arcs.blank);
  if (label != core::kNoLabel) gradients[label] = static_cast<Element>(arcs.label);
}

template <class Plan>
void write_rows(const Plan& plan) {
  const auto rule = core::GradientRule::of(plan.problem);
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    for_each_row(plan.batch.cells(), plan.batch.row_width(),
                 [&](std::int64_t index) { write_row<Element>(plan, rule, index, plan.batch.locate(index)); });
  });
}

}  // namespace rnntlab::cpu
