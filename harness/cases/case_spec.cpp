#include "harness/cases/case_spec.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "harness/cases/lengths.hpp"
#include "harness/cases/op.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

constexpr bool kOfTensors = true;
constexpr bool kOfOptions = false;

Axis whole_axis(const std::string& key, std::int64_t CaseSpec::*member, std::int64_t lowest, std::int64_t highest,
                bool kind, const std::string& help) {
  const auto set = [=](CaseSpec& spec, const std::string& text) {
    spec.*member = read_whole(key, text, lowest, highest);
  };
  return {key, help, kind, true, set, [=](const CaseSpec& spec) { return Json(spec.*member); }};
}

Axis real_axis(const std::string& key, float CaseSpec::*member, const std::string& help) {
  const auto set = [=](CaseSpec& spec, const std::string& text) { spec.*member = read_amount(key, text); };
  const auto get = [=](const CaseSpec& spec) { return amount_as_json(spec.*member); };
  return {key, help, kOfOptions, false, set, get};
}

template <class Enum>
Axis choice_axis(const std::string& key, Enum CaseSpec::*member, bool kind, const std::string& help) {
  const std::vector<std::string> choices(kNames<Enum>.begin(), kNames<Enum>.end());
  const auto set = [=](CaseSpec& spec, const std::string& text) {
    spec.*member = static_cast<Enum>(read_choice(key, text, choices));
  };
  const auto get = [=](const CaseSpec& spec) {
    return std::is_same_v<Enum, bool> ? Json(static_cast<bool>(spec.*member)) : Json(name_of(spec.*member));
  };
  return {key, fmt::format("{}: {}", help, fmt::join(choices, ", ")), kind, false, set, get};
}

Axis lengths_axis() {
  return {"lengths",
          fmt::format("Utterance lengths: {}, or a CSV file with columns 'frames' and 'labels'",
                      fmt::join(kLengthModels, ", ")),
          kOfTensors,
          false,
          [](CaseSpec& spec, const std::string& text) { spec.lengths = text; },
          [](const CaseSpec& spec) { return Json(spec.lengths); }};
}

Axis blank_axis() {
  const auto set = [](CaseSpec& spec, const std::string& text) {
    const std::string word = lower_case(text);
    const auto number = word == "first" ? 0 : parse_whole(word);
    if (word != "middle" && word != "last" && !number) {
      throw UsageError("blank: expected a whole number, first, middle or last; got '{}'", text);
    }
    spec.blank = number ? std::to_string(*number) : word;
  };
  const auto get = [](const CaseSpec& spec) {
    const auto number = parse_number<int>(spec.blank);
    return number ? Json(*number) : Json(spec.blank);
  };
  return {"blank",    "The blank's class: a number (negative counts from the end), first, middle or last",
          kOfOptions, true,
          set,        get};
}

Axis op_axis() {
  std::vector<std::string> names;
  for (const Op* op : ops()) names.push_back(op->name());
  return {"op",
          fmt::format("The loss: {}", fmt::join(names, ", ")),
          kOfOptions,
          false,
          [](CaseSpec& spec, const std::string& text) { spec.op = &read_op(text); },
          [](const CaseSpec& spec) { return Json(spec.op->name()); }};
}

/// For an axis that only an operation with an option of its name takes.
Axis if_an_option(Axis axis) {
  axis.applies_to_all = false;
  return axis;
}

/// A sweep varies the later axes fastest.
std::vector<Axis> common_axes() {
  constexpr std::int64_t kMaxSeed = std::int64_t{1} << 52;
  return {
      whole_axis("N", &CaseSpec::utterances, 1, kMaxExtent, kOfTensors, "Utterances"),
      whole_axis("T", &CaseSpec::frames, 1, kMaxExtent, kOfTensors, "Frames"),
      whole_axis("U", &CaseSpec::columns, 1, kMaxExtent, kOfTensors, "Labels + 1"),
      whole_axis("V", &CaseSpec::classes, 1, kMaxExtent, kOfTensors, "Classes, blank included"),
      lengths_axis(),
      choice_axis("scores", &CaseSpec::scores, kOfTensors, "What the scores look like"),
      choice_axis("labels", &CaseSpec::labels, kOfTensors, "What the labels look like"),
      choice_axis("damage", &CaseSpec::damage, kOfTensors, "Illegal values, for backends that claim to check"),
      if_an_option(choice_axis("input", &CaseSpec::input, kOfOptions, "What the scores are")),
      choice_axis("dtype", &CaseSpec::element_type, kOfOptions, "The type of scores and gradients"),
      if_an_option(real_axis("fastemit_lambda", &CaseSpec::fastemit_lambda, "FastEmit's weight")),
      if_an_option(blank_axis()),
      choice_axis("weights", &CaseSpec::weights, kOfOptions, "Each utterance's weight in the gradient"),
      choice_axis("padding", &CaseSpec::padding, kOfOptions, "What the padding holds"),
      if_an_option(real_axis("clamp", &CaseSpec::clamp, "A limit on each gradient's magnitude; 0 for none")),
      if_an_option(choice_axis("zero_infinity", &CaseSpec::zero_infinity, kOfOptions, "Whether no path costs 0")),
      choice_axis("index_type", &CaseSpec::index_type, kOfOptions, "The type of labels and lengths"),
      choice_axis("misalign", &CaseSpec::misalign, kOfOptions, "Tensors that start off a 16-byte boundary"),
      whole_axis("seed", &CaseSpec::seed, 0, kMaxSeed, kOfOptions, "Seeds all that is random"),
  };
}

bool is_default(const Axis& axis, const CaseSpec& spec) { return axis.get(spec) == axis.get(CaseSpec{}); }

/// Sizes are always written out, so that a stored case does not depend on their defaults.
bool is_size_of(const Axis& axis, const CaseSpec& spec) { return axis.key.size() == 1 && spec.op->takes(axis); }

}  // namespace

Json CaseSpec::setting(std::string_view key) const {
  const auto found = std::ranges::find(axes(), key, &Axis::key);
  if (found == axes().end()) throw std::logic_error(fmt::format("there is no axis called '{}'", key));
  return found->get(*this);
}

int CaseSpec::blank_index() const {
  const int durations = op->duration_columns(*this);
  const std::int64_t tokens = classes - durations;
  if (tokens < 1)
    throw UsageError("V: {} leaves no token beside the {} durations, which it counts too", classes, durations);
  if (blank == "middle") return static_cast<int>(tokens / 2);
  const std::int64_t number = blank == "last" ? -1 : parse_number<int>(blank).value_or(0);
  if (number >= -tokens && number < tokens) return static_cast<int>(number < 0 ? number + tokens : number);
  if (durations > 0) throw UsageError("blank: {} is outside the {} tokens", number, tokens);
  throw UsageError("blank: {} is outside V = {} classes", number, classes);
}

Vocabulary CaseSpec::vocabulary() const {
  return {static_cast<int>(classes) - op->duration_columns(*this), blank_index(), op->big_blanks(*this)};
}

void check_case(const CaseSpec& spec) {
  const Vocabulary vocabulary = spec.vocabulary();
  spec.op->check(spec);
  if (vocabulary.labels() < 1 && spec.columns > 1)
    throw UsageError("V: {} leaves no class for a label; U must then be 1", spec.classes);
}

std::span<const Axis> axes() {
  static const std::vector<Axis> table = [] {
    std::vector<Axis> all = common_axes();
    all.insert(all.begin(), op_axis());
    // An operation's axes go after the common options. Stored commands and the order of a sweep depend on that.
    for (const Op* op : ops()) {
      for (const Axis& axis : op->own_axes()) {
        if (std::ranges::count(all, axis.key, &Axis::key) > 0) continue;
        all.insert(std::ranges::find(all, "index_type", &Axis::key), axis);
      }
    }
    return all;
  }();
  return table;
}

bool is_common_axis(std::string_view key) {
  static const std::vector<Axis> common = common_axes();
  return std::ranges::count(common, key, &Axis::key) > 0;
}

const Axis& find_axis(std::string_view key) {
  std::string word = lower_case(trimmed(key));
  std::replace(word.begin(), word.end(), '-', '_');
  std::vector<std::string_view> known;
  for (const Axis& axis : axes()) {
    if (lower_case(axis.key) == word) return axis;
    known.push_back(axis.key);
  }
  throw UsageError("unknown setting '{}'; the settings are {}", key, fmt::join(known, ", "));
}

std::string case_flags(const CaseSpec& spec) {
  std::vector<std::string> words;
  const bool from_folder = !spec.folder.empty();
  if (from_folder) words.push_back("--case " + shell_quoted(spec.folder));
  for (const Axis& axis : axes()) {
    // Beside a folder the defaults are spelled out too, since its case.json may say otherwise.
    if (!spec.op->takes(axis)) continue;
    const bool is_always_shown = is_size_of(axis, spec) || axis.key == "input";
    if (from_folder ? axis.describes_tensors : !is_always_shown && is_default(axis, spec)) continue;
    words.push_back(axis.flag() + " " + shell_quoted(as_typed(axis.get(spec))));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

std::string case_title(const CaseSpec& spec) {
  std::string title = fmt::format("{}x{}x{}x{} ", spec.utterances, spec.frames, spec.columns, spec.classes);
  if (spec.op->takes(find_axis("input"))) title += fmt::format("{} ", name_of(spec.input));
  title += name_of(spec.element_type);
  for (const Axis& axis : axes()) {
    const bool is_in_front =
        (axis.key.size() == 1 && axis.applies_to_all) || axis.key == "input" || axis.key == "dtype";
    if (is_in_front || (is_default(axis, spec) && !is_size_of(axis, spec))) continue;
    title += fmt::format(" {}={}", axis.key, as_typed(axis.get(spec)));
  }
  return spec.folder.empty() ? title : spec.folder + " " + title;
}

void to_json(Json& json, const CaseSpec& spec) {
  json = Json::object();
  if (!spec.name.empty()) json["name"] = spec.name;
  if (!spec.folder.empty()) json["folder"] = spec.folder;
  for (const Axis& axis : axes()) {
    if (is_size_of(axis, spec) || !is_default(axis, spec)) json[axis.key] = axis.get(spec);
  }
  json["op"] = spec.op->name();
  json["input"] = name_of(spec.input);
  json["dtype"] = name_of(spec.element_type);
}

void from_json(const Json& json, CaseSpec& spec) {
  spec = {};
  spec.name = json.value("name", "");
  spec.folder = json.value("folder", "");
  for (const Axis& axis : axes()) {
    if (json.contains(axis.key)) axis.set(spec, as_typed(json[axis.key]));
  }
}

}  // namespace rnntlab::harness
