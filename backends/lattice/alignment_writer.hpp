#pragma once

#include "lattice/log_score.hpp"

namespace rnntlab::core {

struct AlignmentWriter {
  Alignment out;
  UtteranceStatus* statuses;
  std::int32_t* ends = nullptr;  ///< Optional, for a lattice on which a label can last several frames.

  /// Returns whether there is a path to trace.
  RNNTLAB_HOST_DEVICE bool write_score(std::int64_t n, UtteranceStatus status, LogScore best) const {
    const bool has_score = status == UtteranceStatus::kOk || status == UtteranceStatus::kNoPath;
    out.path_scores[n] = has_score ? static_cast<float>(best.value) : NAN;
    if (statuses != nullptr) statuses[n] = status;
    return status == UtteranceStatus::kOk;
  }
};

}  // namespace rnntlab::core
