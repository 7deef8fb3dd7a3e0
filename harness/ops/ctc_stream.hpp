#pragma once

#include "harness/run/aligning.hpp"

namespace rnntlab::harness {

/// Aligns each utterance of a CTC batch through CtcStream, on the backend's device.
Paths align_through_stream(const api::Kernel& backend, const Batch& batch, std::int64_t chunk_frames);

}  // namespace rnntlab::harness
