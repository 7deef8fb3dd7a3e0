#pragma once

#include <climits>

#include "api/layout.hpp"

// k2 gives an utterance's lengths as the row (0, 0, labels, frames) of a *boundary*. Our calls take two arrays. Making
// them with PyTorch's operators would take longer than a pruned loss does, so the Python package calls this.
namespace rnntlab::transcripts {

/// The frames of a row that does not start with 0, 0. Every kernel refuses it, and an error message can recognise it.
constexpr std::int64_t kOtherStart = INT_MIN;

/// A step for each utterance.
struct SplitBoundary {
  IndexArray boundary;  ///< (N, 4)
  std::int64_t* frame_lengths;
  std::int64_t* label_lengths;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t n) const {
    frame_lengths[n] = boundary[4 * n] == 0 && boundary[4 * n + 1] == 0 ? boundary[4 * n + 3] : kOtherStart;
    label_lengths[n] = boundary[4 * n + 2];
  }
};

RNNTLAB_API void run_on(DeviceKind device, const SplitBoundary& step, std::int64_t utterances, void* stream);

/// A build without CUDA does not define this.
void run_on_gpu(const SplitBoundary& step, std::int64_t utterances, void* stream);

}  // namespace rnntlab::transcripts
