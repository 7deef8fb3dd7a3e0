#pragma once

#include "lattice/arcs.hpp"
#include "lattice/scaled.hpp"

// The arithmetic of best paths: the same operations as Scaled's, with max in place of sum. Sums of float scores are
// exact in a double, so two paths that tie do so on every backend, however the additions are ordered.
namespace rnntlab::core {

struct LogScore {
  double value;
};

template <>
RNNTLAB_HOST_DEVICE LogScore zero<LogScore>() {
  return {-HUGE_VAL};
}

template <>
RNNTLAB_HOST_DEVICE LogScore one<LogScore>() {
  return {0};
}

RNNTLAB_HOST_DEVICE LogScore operator*(LogScore a, LogScore b) { return {a.value + b.value}; }
RNNTLAB_HOST_DEVICE LogScore renormalised(LogScore x) { return x; }

/// The winner gets the whole share. A tie goes to the first, and NaN to whichever has it.
RNNTLAB_HOST_DEVICE Merged<LogScore> merge(LogScore first, LogScore second) {
  const bool second_wins = second.value > first.value || std::isnan(second.value);
  return {second_wins ? second : first, {second_wins ? 0.0F : -0.0F}};
}

RNNTLAB_HOST_DEVICE bool second_won(Share share) { return same_bits<std::int32_t>(share.signed_minority) >= 0; }

/// A log-prob, or a logit less its row's maximum. Log-probs have the normaliser {0, 1}. It has the limits of
/// `from_log`, so that no best path crosses a mask which the loss takes for impossible.
struct ToShiftedScore {
  Normaliser normaliser;

  RNNTLAB_HOST_DEVICE LogScore operator()(float score) const {
    const float shifted = score - normaliser.maximum;
    if (shifted > kLogLimit || std::isnan(normaliser.inverse_sum)) return {NAN};
    return {shifted < -kLogLimit ? -HUGE_VAL : static_cast<double>(score) - normaliser.maximum};
  }
};

struct ToLogScore {
  Normaliser normaliser;

  RNNTLAB_HOST_DEVICE LogScore operator()(float score) const {
    return ToShiftedScore{normaliser}(score)*LogScore{log(static_cast<double>(normaliser.inverse_sum))};
  }
};

RNNTLAB_HOST_DEVICE bool is_zero(LogScore x) { return x.value == -HUGE_VAL; }
RNNTLAB_HOST_DEVICE bool is_nan(LogScore x) { return std::isnan(x.value); }

}  // namespace rnntlab::core
