#pragma once

#include "ops/ctc/aligner.hpp"
#include "ops/ctc/lattice.hpp"

// The phases of a CUDA CTC run, in order. Each queues one kernel on the problem's stream.
namespace rnntlab::cuda {

/// Scores to emissions and, for logits, normalisers.
void read_frames(const core::CtcPlan& plan);

/// Emissions to shares and to both halves' states at the cut.
void recurse(const core::CtcPlan& plan, bool keep_shares);

/// The cut to costs and statuses. If wanted, also the shares to occupancies.
void flow(const core::CtcPlan& plan, bool want_occupancies);

/// Occupancies to every element of the gradient.
void write_frames(const core::CtcPlan& plan);

core::CtcAlignerSteps<core::LogScore> ctc_alignment_steps();

}  // namespace rnntlab::cuda
