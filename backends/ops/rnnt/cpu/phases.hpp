#pragma once

#include "ops/rnnt/plan.hpp"

// The phases of a CPU run, in order. Each spreads itself over the OpenMP threads.
namespace rnntlab::cpu {

/// Scores to arcs and, for logits, normalisers.
void read_scores(const core::Plan& plan);

/// Arcs to shares and to alpha and beta at the cut.
void recurse(const core::Plan& plan, bool keep_shares);

/// The cut to costs and, with the shares, to posteriors.
void flow(const core::Plan& plan, bool want_posteriors);

/// Posteriors to every element of the gradient.
void write_gradients(const core::Plan& plan);

/// For an alignment: scores to arcs as log scores, and those to best paths.
void read_log_scores(const core::Plan& plan);
void align(const core::Plan& plan);

}  // namespace rnntlab::cpu
