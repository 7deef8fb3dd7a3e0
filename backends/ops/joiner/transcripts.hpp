#pragma once

#include "batch/input_status.hpp"
#include "ops/joiner/lattice.hpp"

namespace rnntlab::joiner {

/// Copies the caller's lengths, labels and ranges into the lattice. No solve will see an utterance with a fault in
/// them, so its cost and status are written here.
struct Transcripts {
  core::BatchIndex batch;
  core::Ranges ranges;
  core::CostWriter costs;

  explicit Transcripts(const Problem& problem)
      : batch(problem, nullptr, problem.rule_changes()),
        ranges{problem.ranges, static_cast<int>(problem.range_width)},
        costs(core::CostWriter::of(problem)) {}

  /// For all the lanes of an utterance.
  template <class Lanes>
  RNNTLAB_HOST_DEVICE void copy(const Lattice& lattice, std::int64_t n, const Lanes& lanes) const {
    const core::Utterance utterance = batch.utterance(n);
    for (int u = lanes.index; u < lattice.columns; u += Lanes::kCount)
      lattice.labels[n * lattice.columns + u] = batch.label(utterance, u);
    for (int t = lanes.index; ranges.width > 0 && t < utterance.frames; t += Lanes::kCount) {
      const std::int64_t frame = n * lattice.frames + t;
      lattice.range_starts[frame] = static_cast<int>(ranges.columns[frame * ranges.width]);
    }
    const UtteranceStatus status = input_status(batch, ranges, utterance, lanes);
    if (lanes.index != 0) return;
    const bool is_valid = status == UtteranceStatus::kOk;
    if (!is_valid) costs.write(n, status, core::zero());
    lattice.frame_counts[n] = is_valid ? utterance.frames : kSkipped;
    lattice.label_counts[n] = is_valid ? utterance.columns - 1 : 0;
    lattice.go_without_bound(n);
  }
};

}  // namespace rnntlab::joiner
