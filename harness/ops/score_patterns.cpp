#include "harness/ops/score_patterns.hpp"

#include <Eigen/Core>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <memory>

#include "api/elements.hpp"
#include "harness/cases/random.hpp"

namespace rnntlab::harness {
namespace {

using RowMap = Eigen::Map<Eigen::ArrayXf>;

constexpr float kInfinity = INFINITY;

class PatternRows {
 public:
  PatternRows(const Batch& batch, const PathPlanter& planter)
      : batch_(batch),
        planter_(planter),
        random_(batch.spec.seed),
        masks_(finite_masks(batch.spec.element_type)),
        emission_frames_(plant_paths(batch, planter)) {}

  void fill(std::int64_t n, int t, int u, float* values) const {
    const std::span tokens(values, batch_.vocabulary.tokens);
    const PathPlace place = planter_.locate(batch_, emission_frames_[n], {n, t, u});
    draw_scores(batch_.spec.scores, random_.at(Use::kRow, n, t, u), place.wanted, tokens);
    normalise_as_input(batch_.spec, tokens);
    RowMap row(values, batch_.vocabulary.tokens);
    mask(n, t, u, place, row);
  }

 private:
  void mask(std::int64_t n, int t, int u, const PathPlace& place, RowMap& row) const {
    const Lengths lengths = batch_.lengths[n];
    const Random random = random_.at(Use::kMask, n, t, u);
    const Random of_utterance = random_.at(Use::kMask, n);
    const bool may_mask_other = !place.on_path || place.other != place.wanted;
    switch (batch_.spec.scores) {
      case ScorePattern::kMasked:
        if (may_mask_other && random.at(0).uniform() < 0.3) row[place.other] = -kInfinity;
        if (!place.on_path && random.at(1).uniform() < 0.2) row[place.wanted] = -kInfinity;
        if (!place.on_path && random.at(2).uniform() < 0.05) row.setConstant(-kInfinity);
        break;
      case ScorePattern::kMaskedFinite:
        if (may_mask_other && random.at(0).uniform() < 0.3)
          row[place.other] = masks_[random.at(1).below(std::ssize(masks_))];
        break;
      case ScorePattern::kAllMasked: row[batch_.blank] = masks_[n % masks_.size()]; break;
      case ScorePattern::kNoPath:
        if (n % 4 == 0 && t == lengths.frames / 2) row[batch_.blank] = -kInfinity;
        if (n % 4 == 2 && place.is_last) row.setConstant(-kInfinity);
        break;
      case ScorePattern::kNonFinite:
        if (n % 2 == 0 && t == of_utterance.at(0).below(lengths.frames) &&
            u == of_utterance.at(1).below(batch_.inputs.front().live_columns(lengths))) {
          row[place.wanted] = n % 4 == 0 ? NAN : kInfinity;
        }
        break;
      default: break;
    }
  }

  Batch batch_;
  PathPlanter planter_;
  Random random_;
  std::array<float, 4> masks_;
  std::vector<std::vector<int>> emission_frames_;
};

}  // namespace

std::vector<std::vector<int>> plant_paths(const Batch& batch, const PathPlanter& planter) {
  std::vector<std::vector<int>> paths;
  for (std::int64_t n = 0; n < batch.utterances(); ++n) {
    std::vector<int>& frames = paths.emplace_back(batch.lengths[n].labels);
    if (batch.lengths[n].frames == 0) continue;
    for (std::size_t u = 0; u < frames.size(); ++u) {
      frames[u] = static_cast<int>(Random(batch.spec.seed).at(Use::kPath, n, u).below(batch.lengths[n].frames));
    }
    std::sort(frames.begin(), frames.end());
    if (planter.make_possible) planter.make_possible(batch, n, frames);
  }
  return paths;
}

void draw_scores(ScorePattern pattern, Random random, int wanted, std::span<float> values) {
  RowMap row(values.data(), std::ssize(values));
  fill_normal(random, row.data(), row.size());
  const float log_classes = std::log(static_cast<float>(row.size()));
  switch (pattern) {
    case ScorePattern::kFlat: row.setZero(); break;
    case ScorePattern::kPeaked: row[wanted] += log_classes + 8; break;
    case ScorePattern::kCertain: row[wanted] += log_classes + 17; break;
    case ScorePattern::kWide: row *= 8; break;
    case ScorePattern::kSpread: row = 100 * (row * 0.8F).tanh(); break;
    case ScorePattern::kOffset: row += random.at(Use::kMask).below(2) == 0 ? 1000.0F : -1000.0F; break;
    default: break;
  }
}

void normalise_as_input(const CaseSpec& spec, std::span<float> values) {
  if (spec.input == InputKind::kLogits || spec.scores == ScorePattern::kUnnormalised) return;
  RowMap row(values.data(), std::ssize(values));
  row -= row.maxCoeff();
  row -= std::log(row.max(-80.0F).exp().sum());
}

std::array<float, 4> finite_masks(ElementType type) {
  return {-1e4F, -9e5F, -1e9F, cpu::with_element(type, []<class Element>(Element) {
            return static_cast<float>(std::numeric_limits<Element>::lowest());
          })};
}

RowSource make_score_pattern(const Batch& batch, const PathPlanter& planter) {
  return [rows = std::make_shared<PatternRows>(batch, planter)](std::int64_t n, int t, int u, float* row) {
    rows->fill(n, t, u, row);
  };
}

}  // namespace rnntlab::harness
