#include "reports/summaries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "harness/checks/check_names.hpp"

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

std::string property_text(const Run& run, const BackendCard& backend, const std::string& property) {
  const auto count = [&](bool held) {
    return count_results(run, backend, [&](const Result& result) {
      return result.properties.contains(property) && result.properties.at(property) == held;
    });
  };
  if (count(false) > 0) return contains(backend.features, property) ? "FAIL: claimed" : "no";
  return count(true) > 0 ? "yes" : "";
}

}  // namespace

std::string tally(const Run& run) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < kNames<Outcome>.size(); ++i) {
    const auto outcome = static_cast<Outcome>(i);
    const auto count =
        std::count_if(run.results.begin(), run.results.end(), [&](auto& r) { return r.outcome == outcome; });
    if (count > 0 || outcome == Outcome::kPassed || outcome == Outcome::kFailed) {
      parts.push_back(fmt::format("{} {}", count, name_of(outcome)));
    }
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string machine_line(const Run& run) {
  const auto field = [&](const char* key) { return harness::as_typed(run.machine.value(key, harness::Json("?"))); };
  const std::string gpu =
      run.machine.contains("gpu") ? fmt::format("{}, CUDA {}", field("gpu"), field("cuda")) : "no GPU";
  return fmt::format("rnntlab {} ({}) on {}; {}, {} threads", run.version, run.commit, gpu, field("cpu"),
                     field("threads"));
}

std::string finding_heading(const harness::Finding& finding) {
  return fmt::format("{} fails '{}' ({}) in {} case{}", finding.backend, finding.failure.check, finding.failure.symptom,
                     finding.cases, finding.cases == 1 ? "" : "s");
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
  for (const std::string_view outcome : kNames<Outcome>) table.headings.push_back(">" + std::string(outcome));
  table.headings.insert(table.headings.end(), {">worst f32 gradient error", ">worst error / bound"});
  for (const BackendCard& backend : run.backends) {
    if (count_results(run, backend, [](const Result&) { return true; }) == 0) continue;
    auto& row = table.rows.emplace_back(std::vector{backend.name, backend.grade});
    for (std::size_t i = 0; i < kNames<Outcome>.size(); ++i) {
      row.push_back(
          count_text(count_results(run, backend, [&](auto& r) { return r.outcome == static_cast<Outcome>(i); })));
    }
    double error = -1;
    double share = -1;
    for (const Result& result : run.results) {
      if (result.backend != backend.name || !has_figures(result)) continue;
      if (result.spec.element_type != ElementType::kFloat32) continue;
      error = std::max(error, result.gradient_error);
      share = std::max(share, result.share_of_bound);
    }
    row.push_back(error < 0 ? "" : fmt::format("{:.1e}", error));
    row.push_back(share < 0 ? "" : fmt::format("{:.2g}", share));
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
  Table table{{"backend", "layout", "input", "dtype", "same bits", "keeps to its stream", "graph-safe"}, {}};
  for (const BackendCard& backend : active_backends(run)) {
    auto& row = table.rows.emplace_back(
        std::vector{backend.name, backend.layout, listed(backend.inputs), listed(backend.dtypes)});
    for (const char* property : {harness::check::kDeterminism, harness::check::kStream, harness::check::kGraph}) {
      row.push_back(property_text(run, backend, property));
    }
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
    return count_results(run, backend, [](const Result& result) { return is_failure(result.outcome); }) > 0;
  });
  Table table{{"check"}, {}};
  for (const BackendCard& backend : backends) table.headings.push_back(">" + backend.name);
  for (const std::string& check : checks) {
    auto& row = table.rows.emplace_back(1, check);
    for (const BackendCard& backend : backends) {
      const auto failed = count_results(run, backend, [&](const Result& result) {
        return std::any_of(result.failures.begin(), result.failures.end(), [&](auto& f) { return f.check == check; });
      });
      const auto passed = count_results(run, backend, [&](const Result& result) {
        return result.outcome != Outcome::kInconclusive && contains(result.checks, check);
      });
      row.push_back(failed > 0 ? fmt::format("FAIL {}", failed) : passed > 0 ? fmt::format("pass {}", passed) : "");
    }
  }
  return table;
}

Table accuracy_table(const Run& run) {
  Table table{{"case", "backend", "outcome", ">gradient error", ">cost error", ">error / bound"}, {}};
  for (const Result& result : run.results) {
    if (result.outcome == Outcome::kSkipped) continue;
    const auto figure = [&](double value) { return has_figures(result) ? fmt::format("{:.1e}", value) : ""; };
    table.rows.push_back(
        {case_title(result.spec), result.backend,
         is_failure(result.outcome) ? "FAIL " + result.failures.front().check : std::string(name_of(result.outcome)),
         figure(result.gradient_error), figure(result.cost_error), figure(result.share_of_bound)});
  }
  return table;
}

Table flat_table(const Run& run) {
  Table table{{"backend", "outcome", "name", "folder"}, {}};
  for (const harness::Axis& axis : harness::axes()) table.headings.push_back(axis.key);
  table.headings.insert(table.headings.end(), {"gradient_error", "cost_error", "share_of_bound", "median_us", "spread",
                                               "floor_us", "memory_bytes", "check", "message", "command"});
  for (const Result& result : run.results) {
    auto& row = table.rows.emplace_back(
        std::vector{result.backend, std::string(name_of(result.outcome)), result.spec.name, result.spec.folder});
    for (const harness::Axis& axis : harness::axes()) row.push_back(harness::as_typed(axis.get(result.spec)));
    const harness::Timing& timing = result.timing;
    for (const double value : {result.gradient_error, result.cost_error, result.share_of_bound}) {
      row.push_back(has_figures(result) ? fmt::format("{:.6g}", value) : "");
    }
    for (const double value :
         {timing.median() * 1e6, timing.spread(), timing.floor_seconds() * 1e6, timing.memory_bytes}) {
      row.push_back(timing.samples.empty() ? "" : fmt::format("{:.12g}", value));
    }
    const harness::Failure failure =
        result.failures.empty() ? harness::Failure{"", "", result.reason} : result.failures[0];
    row.insert(row.end(), {failure.check, failure.message, result.command});
  }
  return table;
}

}  // namespace rnntlab::reports
