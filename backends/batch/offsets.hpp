#pragma once

#include "batch/batch_index.hpp"

// Finds where each utterance of a packed layout starts.
namespace rnntlab::cpu {

inline void sum_offsets(const core::BatchIndex& batch, core::Offsets* offsets) {
  offsets[0] = {0, 0};
  for (std::int64_t n = 0; n < batch.utterances(); ++n) offsets[n + 1] = offsets[n] + batch.extent(n);
}

}  // namespace rnntlab::cpu

namespace rnntlab::cuda {

void sum_offsets(const core::BatchIndex& batch, core::Offsets* offsets, void* stream);

}  // namespace rnntlab::cuda
