#pragma once

#include "batch/batch_index.hpp"
#include "batch/problem.hpp"
#include "lattice/arcs.hpp"
#include "lattice/scaled.hpp"

// The conventions for costs, statuses and gradients.
namespace rnntlab::core {

/// `total` is the sum over paths. It is not looked at if the lengths or labels are bad.
template <class Value>
RNNTLAB_HOST_DEVICE UtteranceStatus status_of(const Utterance& utterance, bool has_bad_label, Value total) {
  if (!utterance.has_valid_lengths()) return UtteranceStatus::kBadLength;
  if (has_bad_label) return UtteranceStatus::kBadLabel;
  if (is_nan(total)) return UtteranceStatus::kBadScore;
  return is_zero(total) ? UtteranceStatus::kNoPath : UtteranceStatus::kOk;
}

struct CostWriter {
  float* costs = nullptr;  ///< Null in a backward pass, which leaves the forward's outputs alone.
  UtteranceStatus* statuses = nullptr;
  bool zero_infinity = false;
  /// Whether the arcs that leave a node have at most 1 between them. A cost below 0 is then only rounding, and its
  /// logarithm or root would be NaN.
  bool is_normalised = false;

  static CostWriter of(const LatticeProblem& problem) {
    return {problem.costs, problem.statuses, problem.zero_infinity,
            problem.input == InputKind::kLogits || problem.has_normalised_log_probs};
  }

  RNNTLAB_HOST_DEVICE void write(std::int64_t n, UtteranceStatus status, Scaled total) const {
    if (costs == nullptr) return;
    const float without_path = zero_infinity ? 0.0F : INFINITY;
    const float lowest = is_normalised ? 0.0F : -INFINITY;
    costs[n] = status == UtteranceStatus::kOk       ? larger(static_cast<float>(0.0 - to_log(total)), lowest)
               : status == UtteranceStatus::kNoPath ? without_path
                                                    : NAN;
    if (statuses != nullptr) statuses[n] = status;
  }
};

/// The posteriors of an utterance that has none. Bad scores give NaN so that a loss scaler sees the overflow.
RNNTLAB_HOST_DEVICE ArcPair<float> failed_posteriors(const Utterance& utterance, UtteranceStatus status, int t, int u) {
  const float value = status == UtteranceStatus::kBadScore ? NAN : 0.0F;
  return {t < utterance.blank_frames(u) ? value : 0.0F, t < utterance.label_frames(u) ? value : 0.0F};
}

/// Keeps NaN, which fminf and fmaxf would turn into the limit.
RNNTLAB_HOST_DEVICE float limited(float value, float limit) {
  return fabsf(value) > limit ? copysignf(limit, value) : value;
}

/// FastEmit, then the clamp, then the weight.
struct GradientRule {
  float label_scale = 1;
  float limit = INFINITY;
  const float* weights = nullptr;
  int weight_stride = 1;

  static GradientRule of(const LatticeProblem& problem) {
    return {1 + problem.fastemit_lambda, problem.clamp > 0 ? problem.clamp : INFINITY, problem.weights,
            problem.weight_stride};
  }

  RNNTLAB_HOST_DEVICE float weight(std::int64_t n) const {
    return weights == nullptr ? 1.0F : weights[n * weight_stride];
  }

  RNNTLAB_HOST_DEVICE ArcPair<float> for_log_probs(ArcPair<float> posteriors, float weight) const {
    return {larger_or_nan(-posteriors.blank, -limit) * weight,
            larger_or_nan(-posteriors.label * label_scale, -limit) * weight};
  }

  /// What exp(logit - maximum) is multiplied by, before the clamp and the weight.
  RNNTLAB_HOST_DEVICE float softmax_scale(ArcPair<float> posteriors, Normaliser normaliser) const {
    return (posteriors.blank + posteriors.label * label_scale) * normaliser.inverse_sum;
  }

  RNNTLAB_HOST_DEVICE ArcPair<float> for_logits(ArcPair<float> posteriors, ArcPair<float> logits, Normaliser normaliser,
                                                float weight) const {
    const float scale = softmax_scale(posteriors, normaliser);
    const float blank = fast_exp(logits.blank - normaliser.maximum) * scale - posteriors.blank;
    const float label = fast_exp(logits.label - normaliser.maximum) * scale - posteriors.label * label_scale;
    return {limited(blank, limit) * weight, limited(label, limit) * weight};
  }
};

}  // namespace rnntlab::core
