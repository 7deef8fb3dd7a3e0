#pragma once

#include <cstdint>

#include "rnntlab/export.h"

// Which lengths and labels are legal. docs/conventions.md states the same rules for users.
namespace rnntlab::core {

/// Stands for the label of a column that has none, or none that is legal.
constexpr int kNoLabel = -1;

/// The tokens are the classes that are not durations. The big blanks are the classes just below the blank.
RNNTLAB_HOST_DEVICE constexpr bool is_legal_label(std::int64_t label, std::int64_t tokens, std::int64_t blank,
                                                  int big_blanks = 0) {
  return label >= 0 && (label < tokens) && static_cast<unsigned>(blank - label) > static_cast<unsigned>(big_blanks);
}

/// How an operation's rules differ from those of plain RNN-T.
struct RuleChanges {
  int fewest_frames = 1;  ///< 0 for a lattice that has an empty path.
  int duration_columns = 0;
  int big_blanks = 0;
  int wildcard = kNoLabel;  ///< One more legal label, past the tokens.
};

}  // namespace rnntlab::core
