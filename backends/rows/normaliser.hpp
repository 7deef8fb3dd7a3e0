#pragma once

#include <cfloat>
#include "gpu/ptx/arithmetic.hpp"

namespace rnntlab::core {

/// softmax(x) = exp(x - maximum) * inverse_sum. Kept apart because their logs' sum would round at the logits' scale.
struct alignas(8) Normaliser {
  float maximum;
  float inverse_sum;  ///< 0 for a row of -inf; NaN for a row with NaN or +inf.
};

/// Leaves log-probs as they are.
RNNTLAB_HOST_DEVICE Normaliser no_normaliser() { return {0, 1}; }

/// Where a search for a row's maximum starts. Finite, so that a row of -inf sums to 0 and not to NaN.
constexpr float kLowestMaximum = -FLT_MAX;

RNNTLAB_HOST_DEVICE Normaliser make_normaliser(float maximum, double sum) {
  return {maximum, sum == 0 ? 0.0F : static_cast<float>(1 / sum)};
}

constexpr int kNoClass = -1;

}  // namespace rnntlab::core
