#include "harness/cases/axis.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "harness/cases/case_spec.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

std::string with_dashes(std::string word) {
  std::replace(word.begin(), word.end(), '_', '-');
  return word;
}

/// As it is typed, 0,1,2, or as JSON writes it, [0,1,2].
Json read_list(const std::string& key, std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = trimmed(text.substr(1, text.size() - 2));
  Json list = Json::array();
  if (text.empty() || lower_case(text) == "none") return list;
  for (const std::string& item : split(text, ',')) list.push_back(read_whole(key, item, 0, kMaxExtent));
  return list;
}

}  // namespace

std::string Axis::flag() const { return (key.size() == 1 ? "-" : "--") + with_dashes(key); }

std::string as_typed(const Json& value) { return value.is_string() ? value.get<std::string>() : to_text(value); }

std::int64_t read_whole(const std::string& key, const std::string& text, std::int64_t lowest, std::int64_t highest) {
  const auto value = parse_number<double>(text);
  if (!value || !is_whole_within(*value, lowest, highest)) {
    throw UsageError("{}: expected a whole number from {} to {}, got '{}'", key, lowest, highest, text);
  }
  return static_cast<std::int64_t>(*value);
}

float read_amount(const std::string& key, const std::string& text) {
  const auto value = parse_number<float>(text);
  if (!value || !std::isfinite(*value) || *value < 0) {
    throw UsageError("{}: expected a finite number, 0 or more, got '{}'", key, text);
  }
  return *value;
}

std::size_t read_choice(const std::string& key, const std::string& text, const std::vector<std::string>& choices) {
  const std::string word = with_dashes(lower_case(text));
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (with_dashes(choices[i]) == word) return i;
  }
  throw UsageError("{}: expected one of {}; got '{}'", key, fmt::join(choices, ", "), text);
}

Json amount_as_json(float amount) { return Json::parse(fmt::format("{}", amount + 0.0F)); }

Axis own_axis(const std::string& key, const std::string& help, const Json& default_value,
              const std::function<Json(const std::string&)>& read) {
  const auto set = [key, read](CaseSpec& spec, const std::string& text) { spec.own_settings[key] = read(text); };
  const auto get = [key, default_value](const CaseSpec& spec) {
    const auto found = spec.own_settings.find(key);
    return found == spec.own_settings.end() ? default_value : found->second;
  };
  return {key, help, false, false, set, get, false};
}

Axis option_axis(const api::OptionInfo& option, const std::string& help) {
  const std::string& key = option.name;
  if (option.type == api::OptionType::kAmount) {
    // The default may be negative, to stand for "none", and case.json spells it out.
    const auto unset = static_cast<float>(option.default_value);
    return own_axis(key, help, amount_as_json(unset), [key, unset](const std::string& text) {
      return amount_as_json(parse_number<float>(text) == unset ? unset : read_amount(key, text));
    });
  }
  if (option.type == api::OptionType::kInteger) {
    return own_axis(key, help, static_cast<std::int64_t>(option.default_value),
                    [key](const std::string& text) { return read_whole(key, text, INT_MIN, INT_MAX); });
  }
  if (option.type == api::OptionType::kList) {
    Axis axis = own_axis(key, help + ". Commas make one list, and slashes part the lists of a sweep", Json::array(),
                         [key](const std::string& text) { return read_list(key, text); });
    axis.holds_lists = true;
    return axis;
  }
  const bool is_flag = option.type == api::OptionType::kFlag;
  const std::vector<std::string> choices = is_flag ? std::vector<std::string>{"false", "true"} : option.choices;
  const auto value_at = [is_flag, choices](std::size_t i) { return is_flag ? Json(i == 1) : Json(choices[i]); };
  return own_axis(key, fmt::format("{}: {}", help, fmt::join(choices, ", ")),
                  value_at(static_cast<std::size_t>(option.default_value)),
                  [=](const std::string& text) { return value_at(read_choice(key, text, choices)); });
}

Axis size_axis(const std::string& key, const std::string& help, std::int64_t default_value) {
  Axis axis = own_axis(key, help, default_value,
                       [key](const std::string& text) { return read_whole(key, text, 1, kMaxExtent); });
  axis.describes_tensors = axis.takes_ranges = true;
  return axis;
}

}  // namespace rnntlab::harness
