#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "reports/report.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::reports {
namespace {

void warn_of_gaps(const std::vector<Run>& runs, std::vector<std::string>& warnings) {
  std::map<std::tuple<std::string, std::string, int>, std::set<int>> shards;
  for (const Run& run : runs) {
    shards[{run.kind, run.shard.sweep, run.shard.count}].insert(run.shard.index);
    if (run.complete) continue;
    warnings.push_back(
        fmt::format("The {} run of {} stopped early, after {} results.", run.kind, run.date, run.results.size()));
  }
  for (const auto& [sweep, present] : shards) {
    constexpr std::size_t kMostNamed = 100;
    const auto& [kind, digest, count] = sweep;
    std::vector<std::string> missing;
    for (int index = 1; index <= count && missing.size() < kMostNamed; ++index) {
      if (!present.contains(index)) missing.push_back(fmt::format("{}/{}", index, count));
    }
    if (missing.empty()) continue;
    warnings.push_back(fmt::format("Missing from the {} sweep: shard {}.", kind, fmt::join(missing, ", ")));
  }
}

/// Times from different hardware must not pass for one backend's, so each is renamed for where it ran.
void tell_machines_apart(std::vector<Run>& runs, std::vector<std::string>& warnings) {
  std::set<std::string> lines;
  std::map<std::string, std::set<std::string>> hardware;
  const auto hardware_of = [](const Run& run, const harness::BackendCard& card) {
    return harness::as_typed(run.machine.value(card.device == "cuda" ? "gpu" : "cpu", harness::Json("no GPU")));
  };
  for (const Run& run : runs) {
    lines.insert(machine_line(run));
    for (const auto& card : run.backends) hardware[card.device].insert(hardware_of(run, card));
  }
  if (lines.size() > 1)
    warnings.push_back(fmt::format("These runs differ in machine or build: {}.", fmt::join(lines, " / ")));
  for (Run& run : runs) {
    const auto rename = [&](std::string& name) {
      const harness::BackendCard& card = run.card(name);
      if (hardware[card.device].size() > 1) name += " on " + hardware_of(run, card);
    };
    for (auto& result : run.results) rename(result.backend);
    for (auto& finding : run.findings) rename(finding.backend);
    for (auto& card : run.backends) rename(card.name);
  }
}

void add_findings(const Run& from, Run& merged) {
  for (const harness::Finding& finding : from.findings) {
    const auto has_its_cause = [&](const std::string& backend, const harness::Failure& failure) {
      return backend == finding.backend && failure.check == finding.failure.check &&
             failure.symptom == finding.failure.symptom;
    };
    const auto cases = std::count_if(merged.results.begin(), merged.results.end(), [&](const Result& result) {
      return !result.failures.empty() && has_its_cause(result.backend, result.failures.front());
    });
    const bool is_listed = std::any_of(merged.findings.begin(), merged.findings.end(), [&](const auto& listed) {
      return has_its_cause(listed.backend, listed.failure);
    });
    if (cases > 0 && !is_listed) merged.findings.emplace_back(finding).cases = static_cast<int>(cases);
  }
}

/// One check that failed in any run costs a backend its time on that case.
void untime_failures(Run& merged) {
  std::set<std::string> failed;
  for (const Result& result : merged.results) {
    if (is_failure(result.outcome)) failed.insert(harness::result_key(result.spec, result.backend));
  }
  for (Result& result : merged.results) {
    if (failed.contains(harness::result_key(result.spec, result.backend))) result.timing = {};
  }
}

}  // namespace

Report merge(std::vector<Run> runs) {
  Report report{runs.front(), {}};
  warn_of_gaps(runs, report.warnings);
  report.has_gaps = !report.warnings.empty();
  tell_machines_apart(runs, report.warnings);
  Run& merged = report.run;
  merged.backends.clear();
  merged.results.clear();
  merged.findings.clear();
  std::set<std::string> backends;
  std::map<std::string, std::size_t> positions;
  for (const Run& run : runs) {
    for (const auto& card : run.backends) {
      if (backends.insert(card.name).second) merged.backends.push_back(card);
    }
    for (const Result& result : run.results) {
      const std::string key = run.kind + harness::result_key(result.spec, result.backend);
      const std::size_t position = positions.try_emplace(key, merged.results.size()).first->second;
      merged.results.resize(positions.size());
      merged.results[position] = result;
    }
  }
  for (const Run& run : runs) add_findings(run, merged);
  untime_failures(merged);
  return report;
}

std::string Report::verdict() const {
  std::set<std::string> wrong;
  bool any_passed = false;
  for (const Result& result : run.results) {
    if (is_failure(result.outcome)) wrong.insert(result.backend);
    any_passed = any_passed || result.outcome == harness::Outcome::kPassed;
  }
  if (!wrong.empty()) return fmt::format("Wrong: {}.", fmt::join(wrong, ", "));
  if (any_passed && has_gaps) return "No check failed, but results are missing.";
  return any_passed ? "No check failed." : "Nothing was shown to be right or wrong.";
}

}  // namespace rnntlab::reports
