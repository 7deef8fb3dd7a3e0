#pragma once

#include <cmath>

// Costs that are known without a lattice, when every class of every cell is equally likely.
namespace rnntlab::reference {

inline double log_binomial(double n, double k) {
  return std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1);
}

/// A path has T + L arcs, the last a blank, and is fixed by where its L labels stand among the others.
inline double flat_rnnt_cost(double frames, double labels, double arc_log_prob) {
  return -(frames + labels) * arc_log_prob - log_binomial(frames + labels - 1, labels);
}

/// A path is a way to share out T frames among 2L + 1 states, where each label, and the blank in each of `repeats`
/// pairs of equal neighbours, must have one.
inline double flat_ctc_cost(double frames, double labels, double repeats, double frame_log_prob) {
  if (frames < labels + repeats) return INFINITY;
  return -frames * frame_log_prob - log_binomial(frames + labels - repeats, 2 * labels);
}

}  // namespace rnntlab::reference
