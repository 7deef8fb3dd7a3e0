#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <optional>
#include "harness/cases/case_spec.hpp"

namespace rnntlab::harness {

constexpr std::size_t kMaxCases = 100'000;

/// Values for some of the axes. Its cases are all their combinations.
struct Sweep {
  std::string name;
  std::string folder;
  std::map<std::string, std::vector<std::string>> values;
  Wildcard wildcard = {};
  /// If flags changed this sweep of a suite, the values that it had.
  std::optional<std::map<std::string, std::vector<std::string>>> own_values = {};

  /// Adds "1,16" or "100:400:100" to an axis.
  void add(const Axis& axis, std::string_view list);

  /// Adds each member of an object, whose values are scalars, such lists, or arrays of them.
  void add_all(const Json& settings);

  /// Takes the other's values for each axis that it sets.
  void override_with(const Sweep& other);
};

/// Applies flags to a suite. An `op` among them picks out the sweeps of that operation, if the suite has any.
void override_suite(std::vector<Sweep>& sweeps, const Sweep& flags);

/// The checked and completed cases of these sweeps, without repeats. Refuses more than kMaxCases before making any.
/// A suite's case that flags have made illegal is left out, and its fault is added to `misfits`. It is still an
/// error to leave an operation with no case.
std::vector<CaseSpec> expand(const std::vector<Sweep>& sweeps, std::vector<std::string>* misfits = nullptr);

/// The sweeps of a suite's JSON text. Its lengths files are relative to `directory`.
std::vector<Sweep> parse_suite(std::string_view text, const std::string& source, const std::string& directory);

}  // namespace rnntlab::harness
