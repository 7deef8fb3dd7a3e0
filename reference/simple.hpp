#pragma once

#include "reference/factors.hpp"

// The simple and smoothed losses of Kuang et al. (2022).
namespace rnntlab::reference {

struct SimpleUtterance {
  Grid am;  ///< (frames, V)
  Grid lm;  ///< (labels + 1, V)
  std::vector<int> labels;
  int blank = 0;
  double lm_only_scale = 0;
  double am_only_scale = 0;
  Row log_unigram = {};  ///< Needed with am_only_scale. It comes from the whole batch's lm.
};

/// The gradients are shaped like their inputs, and are zeros unless the cost is finite. The lm's leaves out what flows
/// through the unigram.
struct SimpleSolution {
  FactorSolution lattice;
  Grid am_gradient;
  Grid lm_gradient;
  Row log_unigram_gradient;
};

SimpleSolution solve_simple(const SimpleUtterance& utterance, const Variant& variant);

/// The logarithm of the mean of the rows' softmaxes.
Row log_unigram_of(const Grid& lm);
/// From the gradient of that to the gradient of the rows.
Grid through_log_unigram(const Grid& lm, const Row& gradient);

}  // namespace rnntlab::reference
