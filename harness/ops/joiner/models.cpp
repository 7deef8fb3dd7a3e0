#include "harness/ops/joiner/models.hpp"

#include <algorithm>
#include <cmath>

// A trained model is an untrained one in which some hidden units have a meaning. A unit fires only where the encoder
// and the predictor both raise it, and one class listens to it. With K such units, label u belongs to unit u mod K:
// the encoder raises that unit at the frame where the label is spoken, and the predictor raises it in column u.
// The blank has a large bias, and wins wherever no unit fires.
//
// A decoy raises a label's unit a few frames early, along with one more unit, to which the third class listens. The
// predictor raises that unit in every other column, so half of the decoys are ruined and the rest are real paths.
namespace rnntlab::harness::joining {
namespace {

/// Stored commands repeat their cases only while these keep their values.
enum class Draw { kEncoder = 1, kPredictor = 2, kWeight = 3, kBias = 4, kDecoy = 5, kThirdClass = 6 };

constexpr float kStateDeviation = 0.7F;
constexpr float kBiasDeviation = 0.02F;

constexpr float kQuiet = -2;
constexpr float kSpoken = 1;
constexpr float kExpected = 0.125F;
constexpr float kDecoyLevel = 1.25F;
/// What is left of the noise in a unit with a meaning. Values that repeat would all be rounded the same way.
constexpr float kLevelDeviation = 0.015F;

constexpr float kBlankLogit = 16;
constexpr double kLabelLogit = 18;
constexpr double kCertainLabelLogit = 28.5;
constexpr float kLogitOffset = 64;
/// The more the third class gains, the more rounds it takes a kernel to get past the decoys.
constexpr double kLeastThirdLogit = 22;

constexpr int kDecoysPerLabel = 2;
constexpr int kDecoyReach = 4;  ///< In frames before the true one.

std::int64_t spoken_frame(Lengths lengths, std::int64_t u) { return (u + 1) * lengths.frames / (lengths.labels + 1); }

}  // namespace

Model::Model(const ModelSpec& spec)
    : spec_(spec),
      random_(Random(spec.seed).at(Use::kRow)),
      units_(std::max<std::int64_t>(std::min({spec.hidden_size - 1, spec.classes - 2, spec.columns - 1}), 1)),
      has_decoys_(spec.kind == ModelKind::kDecoys && spec.hidden_size > 1 && spec.classes > 2),
      hesitant_level_(is_certain() ? find_hesitant_level() : 0) {}

float Model::find_hesitant_level() const {
  const auto value_at = [&](double level) { return activate(spec_.activation, level + kExpected).value; };
  double low = kSpoken + kQuiet - kExpected;
  double high = kSpoken;
  const double wanted = std::lerp(value_at(low), value_at(high), kBlankLogit / kCertainLabelLogit);
  while (high - low > kLevelDeviation) (value_at((low + high) / 2) < wanted ? low : high) = (low + high) / 2;
  return static_cast<float>(low);
}

/// The seed says whether it is the encoder that overflows or the predictor.
void Model::plant_overflow(std::int64_t n, bool in_encoder, std::int64_t place, std::int64_t places, float* row) const {
  if (spec_.kind != ModelKind::kOverflowed || n > 1 || in_encoder != (spec_.seed % 2 == 0) || place != places / 2)
    return;
  row[spec_.hidden_size - 1] = n == 0 ? INFINITY : -INFINITY;
}

/// The labels are spread over the classes, and leave the last one for the decoys.
int Model::label(std::int64_t u) const {
  const std::int64_t ordinal = u % units_ * std::max<std::int64_t>((spec_.classes - 2) / units_, 1);
  return static_cast<int>(ordinal < spec_.blank ? ordinal : ordinal + 1);
}

/// Under any activation, a listener has about its logit where the unit fires, and 0 where only the encoder raises it.
Model::Listener Model::listener(std::int64_t v) const {
  if (spec_.kind == ModelKind::kUntrained || v == spec_.blank || v >= spec_.classes) return {};
  const std::int64_t ordinal = v < spec_.blank ? v : v - 1;
  const bool is_third_class = has_decoys_ && ordinal == spec_.classes - 2;
  const std::int64_t unit = is_third_class ? units_ : ordinal / std::max<std::int64_t>((spec_.classes - 2) / units_, 1);
  if (!is_third_class && label(unit) != v) return {};
  const double logit = is_third_class ? kLeastThirdLogit * (1 + random_.at(Draw::kThirdClass).uniform())
                       : is_certain() ? kCertainLabelLogit
                                      : kLabelLogit;
  const double silent = activate(spec_.activation, kSpoken + kQuiet).value;
  const double weight = logit / (activate(spec_.activation, kSpoken + kExpected).value - silent);
  return {unit, static_cast<float>(weight), static_cast<float>(-weight * silent)};
}

void Model::state_row(Random random, float* row) const {
  fill_normal(random, row, spec_.hidden_size);
  const std::int64_t meaningful = spec_.kind == ModelKind::kUntrained ? 0 : units_ + 1;
  for (std::int64_t k = 0; k < spec_.hidden_size; ++k) {
    row[k] = k < meaningful ? kQuiet + kLevelDeviation * row[k] : kStateDeviation * row[k];
  }
}

void Model::encoder_row(std::int64_t n, Lengths lengths, std::int64_t t, float* row) const {
  state_row(random_.at(Draw::kEncoder, n, t), row);
  if (spec_.kind == ModelKind::kUntrained) return;
  const std::int64_t first =
      std::max<std::int64_t>((is_certain() ? t - 1 : t) * (lengths.labels + 1) / lengths.frames - 1, 0);
  for (std::int64_t u = first; u < lengths.labels && spoken_frame(lengths, u) <= t + kDecoyReach; ++u) {
    const std::int64_t lead = spoken_frame(lengths, u) - t;
    if (lead == 0 || (lead == -1 && is_certain())) {
      row[u % units_] = (lead == 0 ? kSpoken : hesitant_level_) +
                        kLevelDeviation * static_cast<float>(random_.at(Draw::kEncoder, n, t, u).normal());
    }
    for (int decoy = 0; has_decoys_ && decoy < kDecoysPerLabel; ++decoy) {
      const Random random = random_.at(Draw::kDecoy, n, u, decoy);
      if (lead != 1 + random.at(0).below(kDecoyReach)) continue;
      row[u % units_] = kDecoyLevel + static_cast<float>(random.at(1).uniform() / 2);
      row[units_] = kDecoyLevel + kLevelDeviation * static_cast<float>(random.at(2).normal());
    }
  }
  plant_overflow(n, true, t, lengths.frames, row);
}

void Model::predictor_row(std::int64_t n, Lengths lengths, std::int64_t u, float* row) const {
  state_row(random_.at(Draw::kPredictor, n, u), row);
  if (spec_.kind != ModelKind::kUntrained && u < lengths.labels) row[u % units_] += kExpected - kQuiet;
  if (has_decoys_ && u % 2 == 0) row[units_] -= kQuiet;
  plant_overflow(n, false, u, lengths.labels + 1, row);
}

void Model::weight_row(std::int64_t v, float* row) const {
  draw_weight_row(random_.at(Draw::kWeight, v), spec_.hidden_size, row);
  if (spec_.kind == ModelKind::kOverflowed) {
    const std::int64_t third_class = spec_.classes - (spec_.blank == spec_.classes - 1 ? 2 : 1);
    row[spec_.hidden_size - 1] = std::copysign(row[spec_.hidden_size - 1], v == third_class ? 1.0F : -1.0F);
  }
  if (const Listener own = listener(v); own.weight != 0) row[own.unit] = own.weight;
}

void Model::bias(float* row) const {
  fill_normal(random_.at(Draw::kBias), row, spec_.classes + spec_.durations);
  for (std::int64_t v = 0; v < spec_.classes + spec_.durations; ++v)
    row[v] = kBiasDeviation * row[v] + listener(v).bias;
  if (spec_.kind != ModelKind::kUntrained) row[spec_.blank] += kBlankLogit;
  const float blank_logit = spec_.kind == ModelKind::kCertainWithOffset ? kLogitOffset : 0;
  for (std::int64_t v = 0; is_certain() && v < spec_.classes; ++v) row[v] += blank_logit - kBlankLogit;
}

}  // namespace rnntlab::harness::joining
