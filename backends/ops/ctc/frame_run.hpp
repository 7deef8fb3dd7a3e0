#pragma once

#include "lattice/log_score.hpp"
#include "ops/ctc/lattice.hpp"

namespace rnntlab::core {

/// Stands for the column of a wildcard, which has none.
constexpr int kWildcardColumn = -2;

/// Frames [begin, end) of each utterance, as far as it has them. Row 0 of `scores` is frame `begin`.
struct FrameRun {
  const void* scores;
  ElementType element_type;
  CtcRows rows;
  int width;
  int begin;
  int end;
  /// The column of each label slot and, last, of the blank. Null if they are the labels themselves.
  const std::int32_t* mapped;
  Wildcard wildcard;

  static FrameRun of(const CtcProblem& problem) {
    return {problem.scores,
            problem.element_type,
            problem.rows,
            static_cast<int>(problem.classes),
            0,
            static_cast<int>(problem.frames),
            nullptr,
            problem.wildcard};
  }

  RNNTLAB_HOST_DEVICE int column(const BatchIndex& batch, const Utterance& utterance, int slot) const {
    if (mapped != nullptr) return mapped[slot];
    const int own = ctc_class(batch, utterance, slot);
    return own >= width ? kWildcardColumn : own;
  }

  template <class Element>
  RNNTLAB_HOST_DEVICE const Element* row(std::int64_t n, int t) const {
    return static_cast<const Element*>(scores) + rows.start(n, t - begin);
  }

  /// Where there is no column, it gives the score of a label that matches nothing.
  template <class Element>
  RNNTLAB_HOST_DEVICE float score(std::int64_t n, int t, int column) const {
    return column < 0 ? -INFINITY : static_cast<float>(row<Element>(n, t)[column]);
  }
};

}  // namespace rnntlab::core
