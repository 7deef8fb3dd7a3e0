#include "reports/summaries.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "harness/results/check_names.hpp"

namespace rnntlab::reports {
namespace {

using harness::BackendCard;
using harness::Outcome;

std::string listed(const std::vector<std::string>& words) { return fmt::format("{}", fmt::join(words, ",")); }

std::string count_text(std::ptrdiff_t count) { return count == 0 ? "" : std::to_string(count); }

bool has_figures(const Result& result) { return !result.checks.empty(); }

template <class Test>
std::ptrdiff_t count_results(const Run& run, const BackendCard& backend, const Test& test) {
  return std::count_if(run.results.begin(), run.results.end(),
                       [&](const Result& result) { return result.backend == backend.name && test(result); });
}

/// Those that were given at least one case.
std::vector<BackendCard> active_backends(const Run& run) {
  std::vector<BackendCard> active;
  std::copy_if(run.backends.begin(), run.backends.end(), std::back_inserter(active), [&](const BackendCard& backend) {
    return count_results(run, backend, [](const Result& result) { return result.outcome != Outcome::kSkipped; }) > 0;
  });
  return active;
}

bool contains(const std::vector<std::string>& words, const std::string& word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// "FAIL cost (ordinary)", "IMPRECISE cost (corner)" or "tolerated cost (hostile)", where `what` is "cost".
std::string failure_cell(const Run& run, const Result& result, const std::string& what) {
  const Gravity gravity = gravity_of(run, result);
  const char* word = gravity == Gravity::kWrong ? "FAIL" : gravity == Gravity::kImprecise ? "IMPRECISE" : "tolerated";
  return fmt::format("{} {} ({})", word, what, name_of(gravest_failure(run, result).kind));
}

struct Errors {
  double gradient;
  double cost;
  double share_of_bound;
};

/// JSON has no NaN, so a result holds only the worst of its finite errors, and 1e30 as its share of the bound.
Errors errors_of(const Result& result) {
  Errors errors{result.gradient_error, result.cost_error, result.share_of_bound};
  if (errors.share_of_bound >= harness::kWorstRatio) errors.share_of_bound = INFINITY;
  for (const harness::Failure& failure : result.failures) {
    const bool is_nan = failure.symptom.starts_with("NaN");
    if (!is_nan && !failure.symptom.starts_with("infinite")) continue;
    const double error = is_nan ? NAN : INFINITY;
    if (failure.check == harness::check::kGradient) errors.share_of_bound = errors.gradient = error;
    if (failure.check == harness::check::kCost) errors.share_of_bound = errors.cost = error;
  }
  return errors;
}

double worse(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }

std::string figure_text(fmt::format_string<double&> format, double value) {
  return std::isnan(value) ? "NaN" : fmt::format(format, value);
}

std::string property_text(const Run& run, const BackendCard& backend, const std::string& property) {
  const auto count = [&](bool held) {
    return count_results(run, backend, [&](const Result& result) {
      return result.properties.contains(property) && result.properties.at(property) == held;
    });
  };
  const bool is_claimed =
      property == harness::kHostileInput ? backend.claims_hostile_input() : contains(backend.features, property);
  if (count(false) > 0) return is_claimed ? "FAIL: claimed" : "no";
  return count(true) > 0 ? "yes" : "";
}

/// "FAIL 3 (corner)", by the gravest of the backend's failures of this check; otherwise "pass 12", or nothing.
std::string check_cell(const Run& run, const BackendCard& backend, const std::string& check) {
  Result failed;
  failed.backend = backend.name;
  int failing = 0;
  int passing = 0;
  for (const Result& result : run.results) {
    if (result.backend != backend.name) continue;
    const std::size_t earlier = failed.failures.size();
    std::copy_if(result.failures.begin(), result.failures.end(), std::back_inserter(failed.failures),
                 [&](const harness::Failure& failure) { return failure.check == check; });
    if (failed.failures.size() > earlier) ++failing;
    if (result.outcome != Outcome::kInconclusive && contains(result.checks, check)) ++passing;
  }
  if (failing == 0) return passing > 0 ? fmt::format("pass {}", passing) : "";
  return failure_cell(run, failed, std::to_string(failing));
}

}  // namespace

std::string machine_line(const Run& run) {
  const auto field = [&](const char* key) { return harness::as_typed(run.machine.value(key, harness::Json("?"))); };
  const std::string gpu =
      run.machine.contains("gpu") ? fmt::format("{}, CUDA {}", field("gpu"), field("cuda")) : "no GPU";
  return fmt::format("rnntlab {} ({}) on {}; {}, {} threads", run.version, run.commit, gpu, field("cpu"),
                     field("threads"));
}

std::string finding_heading(const Run& run, const harness::Finding& finding) {
  const harness::Failure& failure = finding.failure;
  return fmt::format("{}: {} fails '{}' ({}) in {}", failure_label(run, finding.backend, failure), finding.backend,
                     failure.check, failure.symptom, counted(finding.cases, "case"));
}

Table backend_table(const std::vector<BackendCard>& backends) {
  Table table{{"backend", "op", "device", "layout", "input", "dtype", "grade", "here"}, {}};
  for (const BackendCard& card : backends) {
    table.rows.push_back({card.name, card.operation, card.device, card.layout, listed(card.inputs), listed(card.dtypes),
                          card.grade, card.unavailable.empty() ? "available" : "unavailable: " + card.unavailable});
  }
  return table;
}

Table outcome_table(const Run& run) {
  Table table{{"backend", "grade"}, {}};
  for (const std::string& outcome : shown_outcomes()) table.headings.push_back(">" + outcome);
  table.headings.insert(table.headings.end(),
                        {"kinds of failure", ">worst f32 gradient error", ">worst error / bound"});
  for (const BackendCard& backend : run.backends) {
    std::map<std::string, std::int64_t> outcomes = outcome_counts(run, backend.name);
    std::vector<const Result*> failing;
    double error = -1;
    double share = -1;
    for (const Result& result : run.results) {
      if (result.backend != backend.name) continue;
      if (is_failure(result.outcome)) failing.push_back(&result);
      if (!has_figures(result) || result.spec.element_type != ElementType::kFloat32) continue;
      if (gravity_of(run, result) == Gravity::kTolerated) continue;
      error = worse(error, errors_of(result).gradient);
      share = worse(share, errors_of(result).share_of_bound);
    }
    if (outcomes.empty()) continue;
    auto& row = table.rows.emplace_back(std::vector{backend.name, backend.grade});
    for (const std::string& outcome : shown_outcomes()) row.push_back(count_text(outcomes[outcome]));
    row.push_back(count_by_kind(run, failing));
    row.push_back(error < 0 ? "" : figure_text("{:.1e}", error));
    row.push_back(share < 0 ? "" : figure_text("{:.2g}", share));
  }
  return table.without_empty_columns();
}

Table skip_table(const Run& run) {
  std::map<std::string, std::pair<int, std::vector<std::string>>> reasons;
  for (const Result& result : run.results) {
    if (result.outcome != Outcome::kSkipped) continue;
    auto& [count, backends] = reasons[result.reason];
    ++count;
    if (!contains(backends, result.backend)) backends.push_back(result.backend);
  }
  Table table{{">skipped", "because", "backends"}, {}};
  for (const auto& [reason, skipped] : reasons) {
    table.rows.push_back({std::to_string(skipped.first), reason, listed(skipped.second)});
  }
  return table;
}

Table card_table(const Run& run) {
  const std::vector<std::pair<std::string, std::string>> properties{
      {harness::check::kDeterminism, "same bits"},
      {harness::check::kStream, "keeps to its stream"},
      {harness::check::kGraph, "graph-safe"},
      {harness::check::kSecondBackward, "second backward"},
      {harness::kHostileInput, "survives hostile input"}};
  Table table{{"backend", "layout", "input", "dtype"}, {}};
  for (const auto& [property, heading] : properties) table.headings.push_back(heading);
  for (const BackendCard& backend : active_backends(run)) {
    auto& row = table.rows.emplace_back(
        std::vector{backend.name, backend.layout, listed(backend.inputs), listed(backend.dtypes)});
    for (const auto& [property, heading] : properties) row.push_back(property_text(run, backend, property));
  }
  return table.without_empty_columns();
}

Table check_matrix(const Run& run) {
  std::vector<std::string> checks{harness::check::kRuns};
  for (const Result& result : run.results) {
    std::copy_if(result.checks.begin(), result.checks.end(), std::back_inserter(checks),
                 [&](const std::string& check) { return !contains(checks, check); });
  }
  // The wrong ones first, since a wide table scrolls.
  std::vector<BackendCard> backends = active_backends(run);
  std::stable_partition(backends.begin(), backends.end(), [&](const BackendCard& backend) {
    return count_results(run, backend, [&](const Result& result) { return is_counted(gravity_of(run, result)); }) > 0;
  });
  if (backends.empty()) return {};
  Table table{{"check"}, {}};
  for (const BackendCard& backend : backends) table.headings.push_back(">" + backend.name);
  for (const std::string& check : checks) {
    auto& row = table.rows.emplace_back(1, check);
    for (const BackendCard& backend : backends) row.push_back(check_cell(run, backend, check));
  }
  return table;
}

Table accuracy_table(const Run& run) {
  Table table{{"case", "backend", "outcome", ">gradient error", ">cost error", ">error / bound"}, {}};
  for (const Result& result : run.results) {
    if (result.outcome == Outcome::kSkipped) continue;
    const auto figure = [&](double value) { return has_figures(result) ? figure_text("{:.1e}", value) : ""; };
    const Errors errors = errors_of(result);
    table.rows.push_back({case_title(result.spec), result.backend,
                          is_failure(result.outcome) ? failure_cell(run, result, gravest_failure(run, result).check)
                                                     : std::string(name_of(result.outcome)),
                          figure(errors.gradient), figure(errors.cost), figure(errors.share_of_bound)});
  }
  return table;
}

Table flat_table(const Run& run) {
  Table table{{"backend", "outcome", "name", "folder"}, {}};
  for (const harness::Axis& axis : harness::axes()) table.headings.push_back(axis.key);
  table.headings.insert(table.headings.end(), {"gradient_error", "cost_error", "share_of_bound", "median_us", "spread",
                                               "floor_us", "memory_bytes", "check", "message", "command", "case_kind",
                                               "failure_kind", "verdict", "speed_up"});
  const std::map<const Result*, double> gains = speed_ups(run, run.baseline);
  for (const Result& result : run.results) {
    auto& row = table.rows.emplace_back(
        std::vector{result.backend, std::string(name_of(result.outcome)), result.spec.name, result.spec.folder});
    for (const harness::Axis& axis : harness::axes()) row.push_back(harness::as_typed(axis.get(result.spec)));
    const Errors errors = errors_of(result);
    for (const double value : {errors.gradient, errors.cost, errors.share_of_bound}) {
      row.push_back(has_figures(result) ? figure_text("{:.6g}", value) : "");
    }
    const harness::Timing& timing = result.timing;
    for (const double value :
         {timing.median() * 1e6, timing.spread(), timing.floor_seconds() * 1e6, timing.memory_bytes}) {
      row.push_back(timing.samples.empty() ? "" : fmt::format("{:.12g}", value));
    }
    const bool failed = is_failure(result.outcome);
    const harness::Failure failure = failed ? gravest_failure(run, result) : harness::Failure{"", "", result.reason};
    row.insert(row.end(), {failure.check, failure.message, result.command, std::string(name_of(result.kind)),
                           std::string(failed ? name_of(failure.kind) : ""), gravity_name(gravity_of(run, result)),
                           gains.contains(&result) ? fmt::format("{:.6g}", gains.at(&result)) : ""});
  }
  return table;
}

}  // namespace rnntlab::reports
