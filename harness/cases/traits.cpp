#include "harness/cases/traits.hpp"

#include <array>
#include <atomic>
#include <cmath>

#include "harness/cases/case_call.hpp"
#include "harness/parallel.hpp"

namespace rnntlab::harness {
namespace {

constexpr Traits kCornerTraits = kNonFiniteScores - 1;
/// In float32, exp overflows at 88.
constexpr float kLargestUsualScore = 80;

Traits trait_of_score(float score) {
  if (std::abs(score) <= kLargestUsualScore) return 0;
  if (std::isfinite(score)) return score < kHighestFiniteMask ? kFiniteMasks : kExtremeScores;
  return score < 0 ? kInfiniteMasks : kNonFiniteScores;
}

Traits traits_of_rows(const Batch& batch, const Input& input, std::int64_t n) {
  constexpr int kFewestFramesForThreads = 64;
  const int frames = input.live_frames(batch.lengths[n]);
  std::atomic<Traits> all = 0;
  parallel_for(frames, frames >= kFewestFramesForThreads, [&](std::int64_t t) {
    std::vector<float> row(input.width());
    Traits found = 0;
    for (int u = 0; u < input.live_columns(batch.lengths[n]); ++u) {
      input.read_row(n, static_cast<int>(t), u, row.data());
      for (const float score : row) found |= trait_of_score(score);
    }
    if (found != 0) all |= found;
  });
  return all;
}

/// Of utterance n's own inputs, or of those that the batch shares.
Traits traits_of_inputs(const Batch& batch, std::optional<std::int64_t> n) {
  Traits all = 0;
  for (const Input& input : batch.inputs) {
    if (input.holds_floats() && input.by_utterance == n.has_value()) all |= traits_of_rows(batch, input, n.value_or(0));
  }
  return all;
}

}  // namespace

CaseKind kind_of(Traits traits) {
  return traits == 0 ? CaseKind::kOrdinary : traits <= kCornerTraits ? CaseKind::kCorner : CaseKind::kHostile;
}

std::vector<std::string> clauses_of(Traits traits) {
  constexpr std::array<std::pair<Trait, const char*>, 17> kClauses{{
      {kEmptyTranscript, "a transcript is empty"},
      {kNoFrames, "an utterance has no frames"},
      {kOneFrame, "an utterance has one frame"},
      {kExtremeScores, "a score is beyond 80 in magnitude"},
      {kFiniteMasks, "the scores hold finite masks"},
      {kInfiniteMasks, "the scores hold -inf"},
      {kLacksPath, "an utterance has no path"},
      {kManyFrames, "T is above 2,048"},
      {kManyLabels, "U is above 1,024"},
      {kManyClasses, "V is above 65,535"},
      {kManyUtterances, "N is above 65,535"},
      {kManyElements, "the scores have 2^31 elements or more"},
      {kOverflowedState, "a state has overflowed"},
      {kNonFiniteScores, "the scores hold NaN or +inf"},
      {kIllegalIndices, "a label or a length is illegal"},
      {kNanPadding, "the padding holds NaN"},
      {kWildLabelPadding, "the padding holds wild labels"},
  }};
  std::vector<std::string> clauses;
  for (const auto& [trait, clause] : kClauses) {
    if ((traits & trait) != 0) clauses.emplace_back(clause);
  }
  return clauses;
}

Traits traits_of_size(const CaseSpec& spec) {
  return (spec.frames > 2048 ? kManyFrames : 0U) | (spec.columns > 1024 ? kManyLabels : 0U) |
         (spec.classes > 65535 ? kManyClasses : 0U) | (spec.utterances > kGridLimit ? kManyUtterances : 0U) |
         (largest_input(spec) >= 0x1p31 ? kManyElements : 0U);
}

Traits traits_of_padding(const CaseSpec& spec) {
  if (spec.padding == PaddingPattern::kFinite) return 0;
  return spec.padding == PaddingPattern::kNan ? kNanPadding : kWildLabelPadding;
}

std::vector<Traits> traits_of_utterances(const Batch& batch) {
  std::vector<Traits> traits;
  Traits shared = traits_of_size(batch.spec) | traits_of_inputs(batch, std::nullopt) |
                  (batch.spec.damage != Damage::kNone ? kIllegalIndices : 0U);
  for (std::int64_t n = 0; n < batch.utterances(); ++n) {
    traits.push_back(traits_of_inputs(batch, n) | (batch.lengths[n].labels == 0 ? kEmptyTranscript : 0U) |
                     (batch.lengths[n].frames == 0 ? kNoFrames : 0U) | (batch.lengths[n].frames == 1 ? kOneFrame : 0U));
    shared |= traits.back() & ~kCornerTraits;
  }
  for (Traits& own : traits) own |= shared;
  return traits;
}

}  // namespace rnntlab::harness
