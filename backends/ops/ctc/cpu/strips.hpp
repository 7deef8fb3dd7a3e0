#pragma once

#include "ops/ctc/aligner.hpp"

namespace rnntlab::cpu {

/// The recursion of CTC's best path. Value is LogScore or BestAndSum, and the run's normalisers must be known.
template <class Value>
void advance_strips(const core::BatchIndex& batch, const core::CtcAligner<Value>& aligner, const core::FrameRun& run);

}  // namespace rnntlab::cpu
