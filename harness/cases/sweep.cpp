#include "harness/cases/sweep.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "harness/cases/case_folder.hpp"
#include "harness/cases/lengths.hpp"
#include "harness/cases/op.hpp"
#include "harness/files.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

constexpr int kSuiteVersion = 1;
/// With its ranges and defaults written out. No suite within kMaxCases comes near it, unless flags cut it down.
constexpr std::size_t kMaxSuiteValues = 4'000'000;

UsageError too_many(double count) {
  return UsageError("that is a sweep of {:.0f} cases, and the most is {}", count, kMaxCases);
}

std::vector<std::string> expand_range(const Axis& axis, const std::string& text) {
  const std::vector<std::string> parts = split(text, ':');
  const auto first = parse_number<int>(parts[0]);
  const auto last = parse_number<int>(parts[1]);
  const auto step = parts.size() > 2 ? parse_number<int>(parts[2]) : 1;
  if (parts.size() > 3 || !first || !last || !step || *step < 1 || *last < *first) {
    throw UsageError("{}: expected FIRST:LAST or FIRST:LAST:STEP in rising whole numbers, got '{}'", axis.key, text);
  }
  const std::int64_t count = (std::int64_t{*last} - *first) / *step + 1;
  if (count > static_cast<std::int64_t>(kMaxCases)) throw too_many(static_cast<double>(count));
  std::vector<std::string> values;
  values.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) values.push_back(std::to_string(*first + i * *step));
  return values;
}

double count_cases(const Sweep& sweep) {
  double count = 1;
  for (const auto& [key, values] : sweep.values) count *= static_cast<double>(values.size());
  return count;
}

std::set<std::string> operations(const Sweep& sweep) {
  if (!sweep.values.contains("op")) return {default_op().name()};
  std::set<std::string> names;
  for (const std::string& name : sweep.values.at("op")) names.insert(read_op(name).name());
  return names;
}

/// A setting of one loss is dropped from the others' cases, and is an error only if it would reach no case at all.
void drop_unless_taken(const Axis& axis, const Sweep& sweep, const std::set<std::string>& losses, CaseSpec& spec) {
  const Json unset = axis.get(CaseSpec{});
  if (spec.op->takes(axis) || axis.get(spec) == unset) return;
  axis.set(spec, as_typed(unset));
  // A sweep has both kinds of input unless it is told otherwise.
  if (axis.key == "input" && sweep.values.at(axis.key).size() > 1) return;
  std::vector<std::string> takers;
  for (const Op* op : ops()) {
    if (!op->takes(axis)) continue;
    if (losses.contains(op->name())) return;
    takers.push_back(op->name());
  }
  throw UsageError("{}: applies to {}, not to {}", axis.key, fmt::join(takers, " and "), spec.op->name());
}

void complete(CaseSpec& spec) {
  spec.op->set_defaults(spec);
  if (!spec.folder.empty()) return complete_from_folder(spec);
  complete_shape(spec);
  check_case(spec);
}

/// The sweep's combination number `index`, not yet completed.
CaseSpec case_at(const Sweep& sweep, std::size_t index, const std::set<std::string>& losses) {
  CaseSpec spec;
  spec.name = sweep.name;
  spec.folder = sweep.folder;
  spec.wildcard = sweep.wildcard;
  auto period = static_cast<std::size_t>(count_cases(sweep));
  for (const Axis& axis : axes()) {
    const auto found = sweep.values.find(axis.key);
    if (found == sweep.values.end()) continue;
    if (axis.describes_tensors && !spec.folder.empty()) {
      throw UsageError("{} cannot be set for a case folder, whose files settle it", axis.key);
    }
    period /= found->second.size();
    axis.set(spec, found->second[index / period % found->second.size()]);
    drop_unless_taken(axis, sweep, losses, spec);  // The operation is the first axis, so it has been set.
  }
  return spec;
}

/// Whether a case that cannot be completed could be, with the suite's own settings in place of the flags'.
bool is_spoiled_by_flags(const Sweep& sweep, std::size_t index, const std::set<std::string>& losses) {
  if (!sweep.own_values || *sweep.own_values == sweep.values) return false;
  // Each list keeps its length, so that the index picks the same value on every other axis.
  Sweep own = sweep;
  for (auto& [key, list] : own.values) {
    const auto found = sweep.own_values->find(key);
    if (found == sweep.own_values->end()) {
      std::ranges::fill(list, as_typed(find_axis(key).get(CaseSpec{})));
    } else if (found->second != list) {
      std::ranges::fill(list, found->second.front());
    }
  }
  try {
    CaseSpec spec = case_at(own, index, losses);
    complete(spec);
  } catch (const UsageError&) {
    return false;
  }
  return true;
}

}  // namespace

void Sweep::add(const Axis& axis, std::string_view list) {
  if (const std::size_t commas = std::count(list.begin(), list.end(), ','); commas >= kMaxCases) {
    throw too_many(static_cast<double>(commas + 1));
  }
  // A file's name may hold a comma.
  std::error_code ignored;
  const bool is_one_file = axis.key == "lengths" && std::filesystem::exists(list, ignored);
  for (const std::string& item :
       is_one_file ? std::vector{std::string(list)} : split(list, axis.holds_lists ? '/' : ',')) {
    const bool is_range = axis.takes_ranges && item.find(':') != std::string::npos;
    for (std::string& value : is_range ? expand_range(axis, item) : std::vector{item}) {
      CaseSpec checked;
      axis.set(checked, value);
      values[axis.key].push_back(std::move(value));
    }
    if (values[axis.key].size() > kMaxCases) throw too_many(count_cases(*this));
  }
}

void Sweep::add_all(const Json& settings) {
  for (const auto& [key, value] : settings.items()) {
    const Axis& axis = find_axis(key);
    const bool is_one_list = axis.holds_lists && value.is_array() && (value.empty() || value.front().is_number());
    if (value.empty() && !is_one_list) throw UsageError("{}: has no value", key);
    for (const Json& item : value.is_array() && !is_one_list ? value : Json::array({value})) add(axis, as_typed(item));
  }
}

void Sweep::override_with(const Sweep& other) {
  for (const auto& [key, list] : other.values) values[key] = list;
}

void override_suite(std::vector<Sweep>& sweeps, const Sweep& flags) {
  for (Sweep& sweep : sweeps) sweep.own_values = sweep.values;
  std::vector<Sweep> picked;
  for (Sweep sweep : flags.values.contains("op") ? sweeps : std::vector<Sweep>{}) {
    const std::set<std::string> own = operations(sweep);
    sweep.override_with(flags);
    std::erase_if(sweep.values["op"], [&](const std::string& name) { return !own.contains(read_op(name).name()); });
    if (!sweep.values["op"].empty()) picked.push_back(std::move(sweep));
  }
  for (Sweep& sweep : sweeps) sweep.override_with(flags);
  if (!picked.empty()) sweeps = std::move(picked);
}

std::vector<CaseSpec> expand(const std::vector<Sweep>& sweeps, std::vector<std::string>* misfits) {
  double total = 0;
  for (const Sweep& sweep : sweeps) total += count_cases(sweep);
  if (total > kMaxCases) throw too_many(total);

  std::set<std::string> losses;
  for (const Sweep& sweep : sweeps) losses.merge(operations(sweep));
  std::vector<CaseSpec> cases;
  std::set<std::string> seen;
  std::map<std::string, std::string> first_misfits;  // Of each operation.
  for (const Sweep& sweep : sweeps) {
    const auto count = static_cast<std::size_t>(count_cases(sweep));
    for (std::size_t index = 0; index < count; ++index) {
      CaseSpec spec = case_at(sweep, index, losses);
      try {
        complete(spec);
      } catch (const UsageError& error) {
        if (misfits == nullptr || !is_spoiled_by_flags(sweep, index, losses)) throw;
        first_misfits.try_emplace(spec.op->name(), misfits->emplace_back(error.what()));
        continue;
      }
      if (seen.insert(case_flags(spec)).second) cases.push_back(std::move(spec));
    }
  }
  for (const CaseSpec& spec : cases) first_misfits.erase(spec.op->name());
  if (!first_misfits.empty()) throw UsageError("{}", first_misfits.begin()->second);
  return cases;
}

std::vector<Sweep> parse_suite(std::string_view text, const std::string& source, const std::string& directory) {
  const Json suite = parse_versioned_json(text, source, kSuiteVersion);
  if (!suite.contains("sweeps") || !suite["sweeps"].is_array() || suite["sweeps"].empty()) {
    throw UsageError("{}: expected \"sweeps\", a list of at least one object", source);
  }
  std::vector<Sweep> sweeps;
  try {
    for (const auto& [key, value] : suite.items()) {
      if (key != "format_version" && key != "defaults" && key != "sweeps") throw UsageError("unknown key '{}'", key);
    }
    const auto read = [&](Json settings) {
      if (!settings.is_object()) throw UsageError("expected an object of settings, got {}", to_text(settings));
      Sweep sweep;
      if (!settings["name"].is_null()) sweep.name = as_typed(settings["name"]);
      settings.erase("name");
      sweep.add_all(settings);
      if (const auto lengths = sweep.values.find("lengths"); lengths != sweep.values.end()) {
        for (std::string& model : lengths->second) {
          if (!is_length_model(model)) model = (std::filesystem::path(directory) / model).string();
        }
      }
      return sweep;
    };
    const Sweep defaults = read(suite.value("defaults", Json::object()));
    if (suite["sweeps"].size() > kMaxCases) {
      throw UsageError("has {} sweeps, and the most is {}", suite["sweeps"].size(), kMaxCases);
    }
    std::size_t values = 0;
    for (const Json& settings : suite["sweeps"]) {
      const Sweep own = read(settings);
      sweeps.push_back({own.name, "", defaults.values});
      sweeps.back().override_with(own);
      for (const auto& [key, list] : sweeps.back().values) values += list.size();
      if (values > kMaxSuiteValues) throw UsageError("its sweeps hold more than {} values", kMaxSuiteValues);
    }
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", source, error.what());
  }
  return sweeps;
}

}  // namespace rnntlab::harness
