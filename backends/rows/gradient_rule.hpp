#pragma once

#include "batch/arc_pair.hpp"
#include "batch/batch_index.hpp"
#include "rows/normaliser.hpp"

namespace rnntlab::core {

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
