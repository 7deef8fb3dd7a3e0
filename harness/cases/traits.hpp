#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/cases/batch.hpp"
#include "harness/cases/case_kind.hpp"

namespace rnntlab::harness {

/// A finite score below this is taken for a mask.
constexpr float kHighestFiniteMask = -5e3;

/// A way in which input is not ordinary. Input with no traits is ordinary.
enum Trait : std::uint32_t {
  kEmptyTranscript = 1U << 0U,
  kNoFrames = 1U << 1U,
  kOneFrame = 1U << 2U,
  kExtremeScores = 1U << 3U,
  kFiniteMasks = 1U << 4U,
  kInfiniteMasks = 1U << 5U,
  kLacksPath = 1U << 6U,
  kManyFrames = 1U << 7U,
  kManyLabels = 1U << 8U,
  kManyClasses = 1U << 9U,
  kManyUtterances = 1U << 10U,
  kManyElements = 1U << 11U,
  kOverflowedState = 1U << 12U,
  // The hostile ones start here.
  kNonFiniteScores = 1U << 13U,
  kIllegalIndices = 1U << 14U,
  kNanPadding = 1U << 15U,
  kWildLabelPadding = 1U << 16U,
};

using Traits = std::uint32_t;

/// The most blocks that a CUDA grid has along y or z.
constexpr std::int64_t kGridLimit = 65535;

CaseKind kind_of(Traits traits);

/// Each trait as a clause, such as "the scores hold -inf".
std::vector<std::string> clauses_of(Traits traits);

Traits traits_of_size(const CaseSpec& spec);
Traits traits_of_padding(const CaseSpec& spec);

/// Each utterance's traits, but for those of the padding and kLacksPath. They are read from the tensors, so they hold
/// for a user's case and a shrunk one too. Hostile input can harm the utterances beside it, so all of them get its
/// trait.
std::vector<Traits> traits_of_utterances(const Batch& batch);

}  // namespace rnntlab::harness
