#pragma once

#include <cfloat>

#include "batch/batch_index.hpp"
#include "lattice/scaled.hpp"
#include "rows/normaliser.hpp"

// From a cell's row of scores to the probabilities of its two arcs.
namespace rnntlab::core {

using Arcs = ArcPair<Scaled>;

/// Stands in for arcs outside the lattice. A column keeps its value and passes nothing on, so a step needs no branch.
template <class Value>
RNNTLAB_HOST_DEVICE ArcPair<Value> idle_arcs() {
  return {one<Value>(), zero<Value>()};
}

struct FromLogProb {
  RNNTLAB_HOST_DEVICE Scaled operator()(float log_prob) const { return from_log(log_prob); }
};

struct FromLogit {
  Normaliser normaliser;

  RNNTLAB_HOST_DEVICE Scaled operator()(float logit) const {
    // Knuth's two-sum. Logits 200 apart would otherwise lose 1e-5 here, on every arc.
    const float difference = logit - normaliser.maximum;
    const float logit_part = difference + normaliser.maximum;
    const float lost = (logit - logit_part) - (normaliser.maximum + (difference - logit_part));
    const Scaled unnormalised = from_log(difference, lost);
    if (normaliser.inverse_sum == 0) return zero();
    return renormalised({unnormalised.mantissa * normaliser.inverse_sum, unnormalised.exponent});
  }
};

/// What the delay penalty adds to the log-prob of a label in frame t.
RNNTLAB_HOST_DEVICE double delay_bonus(float penalty, const Utterance& utterance, int t) {
  return penalty * ((utterance.frames - 1) / 2.0 - t);
}

RNNTLAB_HOST_DEVICE Arcs with_delay_penalty(Arcs arcs, float penalty, const Cell& cell) {
  if (penalty > 0) arcs.label = renormalised(arcs.label * from_wide_log(delay_bonus(penalty, cell.utterance, cell.t)));
  return arcs;
}

template <class Element, class Convert>
RNNTLAB_HOST_DEVICE auto read_arcs(const Element* row, const Cell& cell, int blank, int label, Convert convert) {
  const bool has_blank = cell.t < cell.utterance.blank_frames(cell.u);
  // Both loads come before either conversion, so that they wait for memory together.
  const float blank_score = has_blank ? static_cast<float>(row[blank]) : 0.0F;
  const float label_score = label != kNoLabel ? static_cast<float>(row[label]) : -INFINITY;
  using Value = decltype(convert(blank_score));
  return ArcPair<Value>{has_blank ? convert(blank_score) : one<Value>(), convert(label_score)};
}

}  // namespace rnntlab::core
