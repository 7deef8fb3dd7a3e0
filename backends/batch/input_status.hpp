#pragma once

#include "batch/batch_index.hpp"
#include "batch/ranges.hpp"
#include "gpu/steps/combine.hpp"

namespace rnntlab::core {

/// The first fault in an utterance's lengths, labels and ranges, or kOk. For all the lanes of the utterance.
template <class Lanes>
RNNTLAB_HOST_DEVICE UtteranceStatus input_status(const BatchIndex& batch, const Ranges& ranges,
                                                 const Utterance& utterance, const Lanes& lanes) {
  if (!utterance.has_valid_lengths()) return UtteranceStatus::kBadLength;
  constexpr int kOfRange = 1;
  constexpr int kOfLabel = 2;
  int fault = 0;
  for (int t = lanes.index; ranges.width > 0 && t < utterance.frames; t += Lanes::kCount) {
    if (!ranges.is_legal(utterance.index * batch.frames() + t, utterance.row_stride)) fault = kOfRange;
  }
  for (int u = lanes.index; u < utterance.columns; u += Lanes::kCount) {
    if (batch.has_bad_label(utterance, u)) fault = kOfLabel;
  }
  fault = lanes.reduce(fault, Larger{});
  return fault == kOfLabel   ? UtteranceStatus::kBadLabel
         : fault == kOfRange ? UtteranceStatus::kBadRange
                             : UtteranceStatus::kOk;
}

}  // namespace rnntlab::core
