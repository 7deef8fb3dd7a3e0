#pragma once

#include "batch/batch_index.hpp"
#include "lattice/general/variant.hpp"

// A lattice's *shape* is the list of the kinds of arc that leave each node (t, u). For example:
//
//   regular                   blank to (t+1, u), label to (t, u+1)
//   modified                  blank to (t+1, u), label to (t+1, u+1)
//   TDT with durations 0, 2   blank to (t+2, u), labels to (t, u+1) and (t+2, u+1)
//
// Paths run from (0, 0) to (T, L), which is not a node. An arc that would land on neither a node nor that end does not
// exist. The recursion, the posteriors and the best path know a lattice only by this list.
namespace rnntlab::transducer {

constexpr int kMaxArcKinds = 2 * kMaxDurations;
/// Loops over the kinds are also unrolled for these numbers. They are RNN-T's, and TDT's with durations 0 to 4.
constexpr int kFewArcKinds = 2;
constexpr int kSeveralArcKinds = 9;
constexpr int kNoExtra = -1;

struct ArcKind {
  int frames = kMaxExtent + 1;  ///< The default fits in no lattice.
  int labels = 0;               ///< 0 or 1.
  int extra = kNoExtra;         ///< The place of its duration, or of its blank, among the row's extra columns.

  /// How many diagonals it crosses.
  RNNTLAB_HOST_DEVICE int span() const { return frames + labels; }
};

struct Shape {
  ArcKind kinds[kMaxArcKinds];  ///< Those with a label come first, so that they win a tie for the best path.
  int count = 0;
  int durations;
  int big_blanks;
  Topology topology;
  bool hat;

  explicit Shape(const Variant& variant)
      : durations(static_cast<int>(variant.durations.size())),
        big_blanks(static_cast<int>(variant.big_blank_durations.size())),
        topology(variant.topology),
        hat(variant.hat) {
    require_legal_durations(variant);
    if (durations > 0) {
      for (const int labels : {1, 0}) {
        for (int i = 0; i < durations; ++i) {
          if (labels + variant.durations[i] > 0) kinds[count++] = {static_cast<int>(variant.durations[i]), labels, i};
        }
      }
      return;
    }
    kinds[count++] = {frames_of_label(topology), 1};
    kinds[count++] = {1, 0, big_blanks > 0 ? 0 : kNoExtra};
    for (int i = 0; i < big_blanks; ++i) kinds[count++] = {static_cast<int>(variant.big_blank_durations[i]), 0, i + 1};
  }

  /// A row's *extra* columns are those whose gradient is not that of one softmax over a blank and a label. They are
  /// TDT's durations, all of multi-blank's blanks, or HAT's blank.
  RNNTLAB_HOST_DEVICE int extras() const { return durations > 0 ? durations : big_blanks > 0 ? big_blanks + 1 : hat; }

  int longest_span() const {
    int longest = 0;
    for (int k = 0; k < count; ++k) longest = core::larger(longest, kinds[k].span());
    return longest;
  }

  RNNTLAB_HOST_DEVICE bool may_end_paths(ArcKind kind) const {
    return kind.labels == 0 || topology != Topology::kRegular;
  }

  /// Whether the arc of this kind that leaves node (t, u) exists.
  RNNTLAB_HOST_DEVICE bool exists(ArcKind kind, const core::Utterance& utterance, int t, int u) const {
    if (t + kind.frames < utterance.frames) return u + kind.labels < utterance.columns;
    return t + kind.frames == utterance.frames && u + kind.labels == utterance.columns - 1 && may_end_paths(kind);
  }
};

}  // namespace rnntlab::transducer
