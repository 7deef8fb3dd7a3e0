#pragma once

#include "batch/ranges.hpp"
#include "ops/joiner/lattice.hpp"

namespace rnntlab::joiner {

/// The lengths and labels as the caller gave them.
struct Transcripts {
  IndexArray labels;
  IndexArray frame_lengths;
  IndexArray label_lengths;
  transducer::Ranges ranges;
  int tokens;
  int blank;

  static Transcripts of(const Problem& problem) {
    return {problem.labels,
            problem.frame_lengths,
            problem.label_lengths,
            {problem.ranges, static_cast<int>(problem.range_width)},
            static_cast<int>(problem.tokens()),
            static_cast<int>(problem.blank)};
  }

  RNNTLAB_HOST_DEVICE bool has_valid_lengths(const Lattice& lattice, std::int64_t n) const {
    return frame_lengths[n] >= 1 && frame_lengths[n] <= lattice.frames && label_lengths[n] >= 0 &&
           label_lengths[n] < lattice.columns;
  }

  /// Copies column u's label. Returns false if the column needs a label and has no legal one.
  RNNTLAB_HOST_DEVICE bool copy_label(const Lattice& lattice, std::int64_t n, int u) const {
    const bool is_needed = has_valid_lengths(lattice, n) && u < label_lengths[n];
    const std::int64_t label = is_needed ? labels[n * (lattice.columns - 1) + u] : kNoLabel;
    const bool is_legal = core::is_legal_label(label, tokens, blank);
    lattice.labels[n * lattice.columns + u] = is_legal ? static_cast<int>(label) : kNoLabel;
    return is_legal || !is_needed;
  }

  /// Copies frame t's start, if there are ranges. Returns false if the frame needs a range and has no legal one.
  RNNTLAB_HOST_DEVICE bool copy_range(const Lattice& lattice, std::int64_t n, int t) const {
    if (!has_valid_lengths(lattice, n) || t >= frame_lengths[n]) return true;
    const std::int64_t frame = n * lattice.frames + t;
    lattice.range_starts[frame] = static_cast<int>(ranges.columns[frame * ranges.width]);
    return ranges.is_legal(frame, lattice.columns);
  }

  RNNTLAB_HOST_DEVICE void copy_lengths(const Lattice& lattice, std::int64_t n, bool has_legal_labels,
                                        bool has_legal_ranges) const {
    const UtteranceStatus status = !has_valid_lengths(lattice, n) ? UtteranceStatus::kBadLength
                                   : !has_legal_labels            ? UtteranceStatus::kBadLabel
                                   : !has_legal_ranges            ? UtteranceStatus::kBadRange
                                                                  : UtteranceStatus::kOk;
    const bool is_valid = status == UtteranceStatus::kOk;
    lattice.input_statuses[n] = status;
    lattice.frame_counts[n] = is_valid ? static_cast<int>(frame_lengths[n]) : kSkipped;
    lattice.label_counts[n] = is_valid ? static_cast<int>(label_lengths[n]) : 0;
    lattice.go_without_bound(n);
  }
};

}  // namespace rnntlab::joiner
