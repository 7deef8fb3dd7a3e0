#pragma once

#include "batch/batch_index.hpp"
#include "batch/problem.hpp"
#include "lattice/arcs.hpp"
#include "lattice/scaled.hpp"
#include "rows/gradient_rule.hpp"

// The conventions for costs and statuses.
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
  bool is_partial = false;
  bool has_delay_penalty = false;

  static CostWriter of(const LatticeProblem& problem) {
    return {problem.costs,         problem.statuses,
            problem.zero_infinity, problem.input == InputKind::kLogits || problem.has_normalised_log_probs,
            problem.is_partial,    problem.delay_penalty > 0};
  }

  /// For a transducer. Under a delay penalty, an early label's bonus can lift its arc above 1.
  RNNTLAB_HOST_DEVICE void write(const Utterance& utterance, UtteranceStatus status, Scaled total) const {
    CostWriter own = *this;
    if (has_delay_penalty && utterance.frames > 1 && utterance.columns > 1) own.is_normalised = false;
    own.write(utterance.index, status, total);
  }

  RNNTLAB_HOST_DEVICE void write(std::int64_t n, UtteranceStatus status, Scaled total) const {
    if (costs == nullptr || (is_partial && status == UtteranceStatus::kBadLength)) return;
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

}  // namespace rnntlab::core
