#include "reports/coverage.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "harness/cases/op.hpp"
#include "harness/results/check_names.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"
#include "reports/verdict.hpp"

namespace rnntlab::reports {
namespace {

using harness::Axis;
using harness::BackendCard;
using harness::CaseSpec;
using harness::Outcome;
using Settings = std::set<std::string>;

/// These say what the tensors hold, and a backend cannot decline them.
bool is_content(const Axis& axis) {
  constexpr std::array<std::string_view, 7> kContents{"op", "seed", "lengths", "scores", "labels", "model", "padding"};
  return std::ranges::count(kContents, axis.key) > 0;
}

bool is_size(const Axis& axis) { return axis.key.size() == 1; }

Settings settings_of(const CaseSpec& spec) {
  CaseSpec plain;
  plain.op = spec.op;
  spec.op->set_defaults(plain);
  Settings settings{std::string(name_of(spec.element_type))};
  for (const Axis& axis : harness::axes()) {
    if (!spec.op->takes(axis) || is_content(axis) || is_size(axis) || axis.key == "dtype") continue;
    const harness::Json value = axis.get(spec);
    if (value == axis.get(plain) && axis.key != "input") continue;
    settings.insert(value.is_string() && axis.key != "blank" ? axis.key + "=" + value.get<std::string>() : axis.key);
  }
  return settings;
}

Settings uncovered_by(const Run& run, const BackendCard& backend) {
  Settings skipped;
  Settings covered;
  for (const Result& result : run.results) {
    if (result.backend == backend.name)
      (result.outcome == Outcome::kSkipped ? skipped : covered).merge(settings_of(result.spec));
  }
  std::erase_if(skipped, [&](const std::string& setting) { return covered.contains(setting); });
  return skipped;
}

struct Requirement {
  const Axis* axis;
  std::string value;  ///< Empty for any but the default.

  explicit Requirement(const std::string& text) {
    const bool is_type = value_named<ElementType>(text).has_value();
    const std::size_t equals = text.find('=');
    axis = &harness::find_axis(is_type ? "dtype" : text.substr(0, equals));
    value = is_type ? text : equals == std::string::npos ? "" : text.substr(equals + 1);
    if (value.empty() && (is_size(*axis) || is_content(*axis) || axis->key == "dtype")) {
      throw harness::UsageError("{} needs a value, as in T=1000", axis->key);
    }
    if (value.empty()) return;
    CaseSpec spec;
    axis->set(spec, value);
    value = harness::as_typed(axis->get(spec));
  }

  bool names(const std::string& setting) const {
    if (axis->key == "dtype") return setting == value;
    return setting == axis->key || setting == axis->key + "=" + value ||
           (value.empty() && setting.starts_with(axis->key + "="));
  }

  bool applies_to(const CaseSpec& spec) const {
    if (!spec.op->takes(*axis)) return false;
    if (is_size(*axis)) return axis->get(spec).get<std::int64_t>() >= std::stoll(value);
    if (!value.empty()) return harness::as_typed(axis->get(spec)) == value;
    return std::ranges::any_of(settings_of(spec), [&](const std::string& setting) { return names(setting); });
  }
};

}  // namespace

Table coverage_table(const Run& run) {
  Table table{{"backend", "not covered"}, {}};
  for (const BackendCard& backend : run.backends) {
    const auto has_run = [&](const Result& own) {
      return own.backend == backend.name && own.outcome != Outcome::kSkipped;
    };
    if (!run.omitted.empty() || std::ranges::none_of(run.results, has_run)) continue;
    Settings uncovered = uncovered_by(run, backend);
    const auto has_check = [&](const char* check) {
      return std::ranges::any_of(run.results, [&](const Result& own) {
        return own.backend == backend.name && std::ranges::count(own.checks, check) > 0;
      });
    };
    // Only a Python loss, which has the second of these checks, can be given no bias.
    const bool has_bias = api::index_named(harness::find_op(backend.operation)->description().tensors, "bias") >= 0;
    if (has_bias && has_check(harness::check::kNoGradient) && !has_check(harness::check::kWithoutBias)) {
      uncovered.insert("bias=None");
    }
    if (!uncovered.empty()) table.rows.push_back({backend.name, fmt::format("{}", fmt::join(uncovered, ", "))});
  }
  return table;
}

void check_requirement(const std::string& requirement) {
  try {
    const Requirement checked(requirement);
  } catch (const harness::UsageError& error) {
    throw harness::UsageError("--require {}: {}", requirement, error.what());
  }
}

std::vector<std::string> unmet_requirements(const Run& run, const std::vector<std::string>& requirements) {
  const std::vector<Requirement> required(requirements.begin(), requirements.end());
  std::vector<std::string> sentences;
  for (std::size_t i = 0; i < required.size(); ++i) {
    bool applies = false;
    for (const BackendCard& backend : run.backends) {
      Settings excuses = uncovered_by(run, backend);
      std::erase_if(excuses, [&](const std::string& setting) { return required[i].names(setting); });
      const Result* unexcused = nullptr;
      const Result* skipped = nullptr;
      bool has_run = false;
      for (const Result& result : run.results) {
        if (result.backend != backend.name || !required[i].applies_to(result.spec)) continue;
        applies = true;
        has_run = has_run || result.outcome != Outcome::kSkipped;
        if (result.outcome != Outcome::kSkipped) continue;
        skipped = &result;
        if (std::ranges::none_of(settings_of(result.spec), [&](const auto& own) { return excuses.contains(own); })) {
          unexcused = &result;
        }
      }
      // An unavailable backend of a library is no more required than it was named.
      const Result* shown = unexcused != nullptr || has_run ? unexcused : skipped;
      if (shown == nullptr || (!backend.unavailable.empty() && run.backends.size() > 1)) continue;
      sentences.push_back(fmt::format("{} is required, and {} skipped {}: {}.", requirements[i], backend.name,
                                      case_title(shown->spec), shown->reason));
    }
    if (!applies && run.shard.count == 1) sentences.push_back(requirements[i] + " is required, and no case has it.");
  }
  return sentences;
}

std::vector<std::string> advice_on_inconclusive(const Run& run) {
  std::vector<std::string> sentences;
  for (const BackendCard& backend : run.backends) {
    const auto has = [&](ElementType type, Outcome outcome) {
      return std::ranges::any_of(run.results, [&](const Result& own) {
        return own.backend == backend.name && own.spec.element_type == type && own.outcome == outcome;
      });
    };
    // Elsewhere it is the length that widens a bound, and not the type.
    if (backend.operation != "joiner" || !has(ElementType::kBFloat16, Outcome::kInconclusive) ||
        has(ElementType::kFloat16, Outcome::kPassed))
      continue;
    sentences.push_back(fmt::format(
        "bf16 rounds too coarsely to show that {} is right. Try f16 too, whose bounds are 8 times as tight.",
        backend.name));
  }
  return sentences;
}

}  // namespace rnntlab::reports
