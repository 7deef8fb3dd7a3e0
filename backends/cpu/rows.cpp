// The two passes over the score tensor.
#include <algorithm>

#include "cpu/elements.hpp"
#include "cpu/phases.hpp"

namespace rnntlab::cpu {
namespace {

using core::ArcPair;
using core::Cell;
using core::Normaliser;

// Rows are worked in pieces that fit the stack and the L1 cache.
constexpr int kPieceSize = 1024;
constexpr int kElementsPerTask = 1 << 14;
using Piece = Eigen::Array<float, Eigen::Dynamic, 1, Eigen::ColMajor, kPieceSize, 1>;

template <class Element>
using Row = Eigen::Map<Eigen::Array<Element, Eigen::Dynamic, 1>>;

template <class Element>
Piece load_piece(const Element* row, int begin, int width) {
  using Stored = Eigen::Map<const Eigen::Array<Element, Eigen::Dynamic, 1>>;
  return Stored(row + begin, std::min(kPieceSize, width - begin)).template cast<float>();
}

/// exp(x), but exactly 0 below 1e-30: Eigen's exp(-inf) is not 0, and subnormal results are slow.
template <class Expression>
auto flushed_exp(const Expression& x) {
  return (x.max(-70.0F).exp() - 1e-30F).max(0.0F);
}

template <class Element>
Normaliser normalise(const Element* row, int width) {
  float maximum = core::kLowestMaximum;
  for (int begin = 0; begin < width; begin += kPieceSize) {
    const float piece_maximum = load_piece(row, begin, width).template maxCoeff<Eigen::PropagateNaN>();
    if (!(piece_maximum < INFINITY)) return {0, NAN};
    maximum = std::max(maximum, piece_maximum);
  }
  // A float sum that has met the row's peak drops the small terms after it, always in the same direction.
  double sum = 0;
  for (int begin = 0; begin < width; begin += kPieceSize) {
    const Piece terms = flushed_exp(load_piece(row, begin, width) - maximum);
    const float* term = terms.data();
    const Eigen::Index count = terms.size();
#pragma omp simd reduction(+ : sum)
    for (Eigen::Index i = 0; i < count; ++i) sum += term[i];
  }
  return core::make_normaliser(maximum, sum);
}

template <class Visit>
void for_each_cell(const core::BatchIndex& batch, const Visit& visit) {
  const int cells_per_task = std::max(1, kElementsPerTask / batch.row_width());
#pragma omp parallel for schedule(dynamic, cells_per_task) if (batch.cells() > cells_per_task)
  for (std::int64_t index = 0; index < batch.cells(); ++index) visit(index, batch.locate(index));
}

template <class Element>
void read_row(const core::Plan& plan, std::int64_t index, const Cell& cell) {
  const int width = plan.batch.row_width();
  const Element* row = static_cast<const Element*>(plan.problem.scores) + index * width;
  const int label = plan.batch.label(cell.utterance, cell.u);
  core::Arcs& arcs = *plan.workspace.arcs_at(cell.utterance, cell.t, cell.u);
  if (plan.problem.input == InputKind::kLogProbs) {
    arcs = core::read_arcs(row, cell, plan.batch.blank(), label, core::FromLogProb{});
    return;
  }
  const Normaliser normaliser = normalise(row, width);
  plan.workspace.normalisers[index] = normaliser;
  arcs = core::read_arcs(row, cell, plan.batch.blank(), label, core::FromLogit{normaliser});
}

template <class Element>
void write_softmax(const Element* logits, Element* gradients, int width, float maximum, float scale, float limit,
                   float weight) {
  if (!(scale > 0)) {
    Row<Element>(gradients, width).setConstant(static_cast<Element>(scale));
    return;
  }
  // Scaling inside the exponential lets its flush catch products that would be subnormal.
  const float log_scale = std::log(scale);
  for (int begin = 0; begin < width; begin += kPieceSize) {
    const Piece values = flushed_exp((load_piece(logits, begin, width) - maximum) + log_scale).min(limit) * weight;
    Row<Element>(gradients + begin, values.size()) = values.template cast<Element>();
  }
}

template <class Element>
void write_row(const core::Plan& plan, const core::GradientRule& rule, std::int64_t index, const Cell& cell) {
  const int width = plan.batch.row_width();
  Element* gradients = static_cast<Element*>(plan.problem.gradients) + index * width;
  const ArcPair<float> posteriors = cell.live ? plan.workspace.posteriors[index] : ArcPair<float>{0, 0};
  const bool unvisited = posteriors.blank == 0 && posteriors.label == 0;
  if (unvisited || plan.problem.input == InputKind::kLogProbs) Row<Element>(gradients, width).setZero();
  if (unvisited) return;

  const int blank = plan.batch.blank();
  const int label = plan.batch.label(cell.utterance, cell.u);
  const float weight = rule.weight(cell.utterance.index);
  ArcPair<float> arcs = rule.for_log_probs(posteriors, weight);
  if (plan.problem.input == InputKind::kLogits) {
    const Element* logits = static_cast<const Element*>(plan.problem.scores) + index * width;
    const Normaliser normaliser = plan.workspace.normalisers[index];
    // Before the row is written, since it may be the logits themselves.
    const float label_logit = label == core::kNoLabel ? -INFINITY : static_cast<float>(logits[label]);
    arcs = rule.for_logits(posteriors, {static_cast<float>(logits[blank]), label_logit}, normaliser, weight);
    write_softmax(logits, gradients, width, normaliser.maximum, rule.softmax_scale(posteriors, normaliser), rule.limit,
                  weight);
  }
  gradients[blank] = static_cast<Element>(arcs.blank);
  if (label != core::kNoLabel) gradients[label] = static_cast<Element>(arcs.label);
}

}  // namespace

void read_scores(const core::Plan& plan) {
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    for_each_cell(plan.batch, [&](std::int64_t index, const Cell& cell) {
      if (cell.live) read_row<Element>(plan, index, cell);
    });
  });
}

void write_gradients(const core::Plan& plan) {
  const auto rule = core::GradientRule::of(plan.problem);
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    for_each_cell(plan.batch,
                  [&](std::int64_t index, const Cell& cell) { write_row<Element>(plan, rule, index, cell); });
  });
}

}  // namespace rnntlab::cpu
