#pragma once

#include "batch/problem.hpp"
#include "batch/rules.hpp"
#include "lattice/general/variant.hpp"

namespace rnntlab::transducer {

/// A checked call on any of the lattices. `classes` counts every column of the scores, durations included.
struct Problem : core::LatticeProblem {
  Variant variant = {};

  /// TDT's durations are the last columns of the scores, unless they are split off into a tensor of their own.
  bool has_split_durations = false;
  bool durations_are_logits = false;
  const void* duration_scores = nullptr;
  void* duration_gradients = nullptr;       ///< Null if none is wanted.
  std::int32_t* token_durations = nullptr;  ///< An alignment's, shaped like its frames. Optional.

  /// With a width, the scores are (N, T, range_width, V), and row (n, t, j) belongs to node (t, ranges[n, t, j]).
  std::int64_t range_width = 0;
  IndexArray ranges = {};

  core::Count rows() const { return range_width > 0 ? counts().frames * range_width : counts().cells; }
  core::RuleChanges rule_changes() const {
    return {1, static_cast<int>(row_width() - tokens()), static_cast<int>(variant.big_blank_durations.size())};
  }
  std::int64_t tokens() const { return row_width() - (has_split_durations ? 0 : std::ssize(variant.durations)); }
};

/// The size of the workspace, which is the same for every pass and both devices.
core::Count workspace_size(DeviceKind device, const Problem& problem, api::Pass pass);

void run_on(DeviceKind device, const Problem& problem, api::Pass pass);

/// A build without CUDA does not define this.
void run_on_gpu(const Problem& problem, api::Pass pass);

}  // namespace rnntlab::transducer
