#pragma once

#include "batch/offsets.hpp"
#include "ops/rnnt/plan.hpp"

// The phases of a CUDA run, in order. Each queues one kernel on the problem's stream.
namespace rnntlab::cuda {

/// Packed layouts: where each utterance starts.
inline void sum_offsets(const core::Plan& plan) {
  sum_offsets(plan.batch, plan.workspace.offsets, plan.problem.stream);
}

/// Rows of V log-probs to arcs.
void gather_log_probs(const core::Plan& plan);

/// Rows of V logits to arcs and normalisers.
void normalise_logits(const core::Plan& plan);

/// Arcs, or gathered scores, to shares and to alpha and beta at the cut.
void recurse(const core::Plan& plan, bool keep_shares);

/// The cut to costs.
void write_costs(const core::Plan& plan);

/// The same, and the shares to posteriors or, in a gathered layout, straight to the gradient.
void flow(const core::Plan& plan, core::CostWriter costs, bool clear_padding = true);

/// Posteriors to every element of a gradient with rows of V.
void write_gradients(const core::Plan& plan);

/// All of an alignment but its offsets.
void align(const core::Plan& plan);

}  // namespace rnntlab::cuda
