#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "api/names.hpp"
#include "harness/cases/axis.hpp"

namespace rnntlab::harness {

class Op;

/// The operation of a case that names none: the first that the library lists.
const Op& default_op();

enum class ScorePattern {
  kRandom,
  kFlat,
  kPeaked,
  kCertain,
  kWide,
  kSpread,
  kOffset,
  kUnnormalised,
  kMasked,
  kMaskedFinite,
  kAllMasked,
  kNoPath,
  kNonFinite,
};
enum class LabelPattern { kRandom, kRepeated };
enum class WeightPattern { kOnes, kUneven, kLossScale };
enum class PaddingPattern { kFinite, kNan, kWildLabels };
enum class Misalignment { kNone, kScores, kBoth };
enum class Damage { kNone, kLabels, kLengths };

/// What a case's V classes are. The tokens come first, and any durations after them.
struct Vocabulary {
  int tokens;
  int blank;
  int big_blanks;  ///< They are the classes just below the blank.

  int labels() const { return tokens - 1 - big_blanks; }
  /// Counts through the tokens that are not blanks.
  int label(std::int64_t ordinal) const {
    return static_cast<int>(ordinal < blank - big_blanks ? ordinal : ordinal + 1 + big_blanks);
  }
  bool is_blank(double token) const { return token >= blank - big_blanks && token <= blank; }
};

/// Everything that fixes a case. The same spec gives the same tensors on every run.
struct CaseSpec {
  std::string name;    ///< What a suite's case is there to catch.
  std::string folder;  ///< If set, the tensors and their shape come from this case folder.

  const Op* op = &default_op();
  std::int64_t utterances = 4;
  std::int64_t frames = 0;   ///< 0 until `complete` chooses it,
  std::int64_t columns = 0;  ///< and likewise.
  std::int64_t classes = 28;
  std::string lengths = "full";
  ScorePattern scores = ScorePattern::kRandom;
  LabelPattern labels = LabelPattern::kRandom;
  Damage damage = Damage::kNone;

  InputKind input = InputKind::kLogits;
  ElementType element_type = ElementType::kFloat32;
  float fastemit_lambda = 0;
  std::string blank = "0";
  WeightPattern weights = WeightPattern::kOnes;
  PaddingPattern padding = PaddingPattern::kFinite;
  float clamp = 0;
  bool zero_infinity = false;
  IndexType index_type = IndexType::kInt32;
  Misalignment misalign = Misalignment::kNone;
  std::int64_t seed = 0;
  Wildcard wildcard;  ///< Only the command that aligns sets this. It is no axis, and is not stored.

  /// The values that have been set on the axes that operations bring. Read them with `setting`.
  std::map<std::string, Json> own_settings;

  /// The value of any axis.
  Json setting(std::string_view key) const;

  /// The blank as a class. Throws UsageError if it lies outside the tokens.
  int blank_index() const;
  Vocabulary vocabulary() const;
};

/// The axes that are fields of CaseSpec, and those of every operation.
std::span<const Axis> axes();

/// Whether the axis is a field of CaseSpec.
bool is_common_axis(std::string_view key);

/// Takes either spelling, "fastemit_lambda" or "fastemit-lambda". Throws UsageError for an unknown key.
const Axis& find_axis(std::string_view key);

/// Throws UsageError if the settings, whose sizes are all known, do not go together.
void check_case(const CaseSpec& spec);

/// The flags that give this case, quoted for a shell.
std::string case_flags(const CaseSpec& spec);

/// For tables: "32x150x40x28 logits f32", and then whatever is not the default.
std::string case_title(const CaseSpec& spec);

void to_json(Json& json, const CaseSpec& spec);
void from_json(const Json& json, CaseSpec& spec);

}  // namespace rnntlab::harness

namespace rnntlab {

template <>
inline constexpr std::array<std::string_view, 13> kNames<harness::ScorePattern>{
    "random",       "flat",   "peaked",        "certain",    "wide",    "spread",    "offset",
    "unnormalised", "masked", "masked-finite", "all-masked", "no-path", "non-finite"};
template <>
inline constexpr std::array<std::string_view, 2> kNames<harness::LabelPattern>{"random", "repeated"};
template <>
inline constexpr std::array<std::string_view, 3> kNames<harness::WeightPattern>{"ones", "uneven", "loss-scale"};
template <>
inline constexpr std::array<std::string_view, 3> kNames<harness::PaddingPattern>{"finite", "nan", "wild-labels"};
template <>
inline constexpr std::array<std::string_view, 3> kNames<harness::Misalignment>{"none", "scores", "both"};
template <>
inline constexpr std::array<std::string_view, 3> kNames<harness::Damage>{"none", "labels", "lengths"};
template <>
inline constexpr std::array<std::string_view, 2> kNames<bool>{"false", "true"};

}  // namespace rnntlab
