#pragma once

#include <cfloat>
#include <cmath>

#include "head/row_sum.hpp"
#include "lattice/outputs.hpp"
#include "ops/joiner/lattice.hpp"

// From a cell's logits to its arcs, and from its posteriors to the gradient of its logits. Logits here are in base 2.
namespace rnntlab::joiner {

using core::kLowestMaximum;
using head::base2_logit;
using head::RowSum;

RNNTLAB_HOST_DEVICE Arcs arcs_of(RowSum row, Arcs logits) {
  const auto log_prob = row.log_probs();
  return {log_prob(logits.blank), log_prob(logits.label)};
}

/// In a column with no label, the label's logit must be -inf.
RNNTLAB_HOST_DEVICE void store_bound(const Lattice& lattice, std::int64_t index, Arcs logits) {
  const float maximum = fmaxf(fmaxf(logits.blank, logits.label), kLowestMaximum);
  lattice.arcs[index] = arcs_of({maximum, core::fast_exp2(fminf(logits.blank, logits.label) - maximum)}, logits);
  lattice.normalisers[index] = INFINITY;
  lattice.is_exact[index] = false;
}

RNNTLAB_HOST_DEVICE void store_exact(const Lattice& lattice, std::int64_t index, Arcs logits, RowSum row) {
  lattice.arcs[index] = arcs_of(row, logits);
  lattice.normalisers[index] = row.maximum + log1pf(row.rest) * core::kLog2E;
  lattice.is_exact[index] = true;
}

/// The gradient of the blank's logit is `blank`, that of the label's is `label`, and that of any other token's is its
/// `softmax_term`. Each is then `limited`. The utterance's weight is already in all of them.
///
/// The normaliser is rounded at the scale of the logits. That is a small relative error in a softmax term. But the
/// blank and the label subtract a posterior from theirs, and the error could be all that is left. So those two come
/// from the cell's arcs.
struct alignas(16) RowGradient {
  float normaliser = INFINITY;
  float occupancy = 0;
  float blank = 0;
  float label = 0;
  float limit = INFINITY;

  RNNTLAB_HOST_DEVICE float softmax_term(float logit) const { return core::fast_exp2(logit - normaliser) * occupancy; }
  RNNTLAB_HOST_DEVICE float limited(float value) const { return core::limited(value, limit); }

  /// The summed magnitude of the tokens' gradients, or less where the limit applies. The softmax terms have one sign,
  /// and the whole row sums to 0.
  RNNTLAB_HOST_DEVICE float magnitude() const {
    return fabsf(limited(blank)) + fabsf(limited(label)) + fabsf(limited(blank + label));
  }
};

/// What a cell's gradient is made from. The default has no gradient.
struct CellResults {
  Arcs arcs{0, 0};
  Arcs arc_gradients{0, 0};
  float normaliser = INFINITY;
  float weight = 0;
  bool is_exact = false;
};

/// FastEmit, then the clamp, then the utterance's weight.
struct GradientRule : core::GradientRule {
  static GradientRule of(const Problem& problem) { return {core::GradientRule::of(problem)}; }

  /// For a cell in a band.
  RNNTLAB_HOST_DEVICE CellResults results(const Lattice& lattice, Cell cell) const {
    const std::int64_t index = lattice.index(cell);
    return {lattice.arcs[index], lattice.arc_gradients[index], lattice.normalisers[index], weight(cell.n),
            lattice.is_exact[index]};
  }

  /// The gradient of a cell's logit for its duration d. FastEmit and the clamp leave it alone.
  RNNTLAB_HOST_DEVICE float duration_gradient(const Lattice& lattice, Cell cell, int d) const {
    const std::int64_t index = lattice.index(cell);
    return lattice.is_exact[index] ? lattice.duration_gradients[index * lattice.durations + d] * weight(cell.n) : 0.0F;
  }

  /// The gradient comes out multiplied by `scale`.
  RNNTLAB_HOST_DEVICE RowGradient row(const CellResults& cell, float scale) const {
    const float factor = cell.is_exact ? cell.weight * scale : 0.0F;
    const float blank = -cell.arc_gradients.blank * factor;
    const float label = -cell.arc_gradients.label * label_scale * factor;
    const auto of_arc = [](float log_prob, float own, float other) {
      return own * expm1f(log_prob) + other * core::fast_exp(log_prob);
    };
    return {cell.normaliser, blank + label, of_arc(cell.arcs.blank, blank, label),
            of_arc(cell.arcs.label, label, blank), limit < INFINITY ? limit * fabsf(factor) : INFINITY};
  }
};

}  // namespace rnntlab::joiner
