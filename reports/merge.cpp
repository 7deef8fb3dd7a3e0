#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "harness/usage_error.hpp"
#include "reports/report.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::reports {
namespace {

/// Shard I of K has every K-th case from the I-th on, so two shards meet if their numbers agree modulo the counts' GCD.
bool share_cases(const Run& one, const Run& other) {
  return one.kind == other.kind && one.shard.sweep == other.shard.sweep &&
         (one.shard.index - other.shard.index) % std::gcd(one.shard.count, other.shard.count) == 0;
}

void warn_of_gaps(const std::vector<Run>& runs, std::vector<std::string>& warnings) {
  std::set<std::tuple<std::string, std::string, int>> sweeps;
  for (const Run& run : runs) {
    sweeps.emplace(run.kind, run.shard.sweep, run.shard.count);
    if (run.complete) continue;
    warnings.push_back(
        fmt::format("The {} run of {} stopped early, after {} results.", run.kind, run.date, run.results.size()));
  }
  for (const auto& [kind, sweep, count] : sweeps) {
    constexpr std::size_t kMostNamed = 100;
    Run wanted;
    wanted.kind = kind;
    wanted.shard.sweep = sweep;
    wanted.shard.count = count;
    const auto holds_it = [&](const Run& run) {
      return wanted.shard.count % run.shard.count == 0 && share_cases(run, wanted);
    };
    std::vector<std::string> missing;
    for (int& index = wanted.shard.index = 1; index <= count && missing.size() < kMostNamed; ++index) {
      if (std::ranges::none_of(runs, holds_it)) missing.push_back(fmt::format("{}/{}", index, count));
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
    for (auto& [stored_name, outcomes] : std::exchange(run.omitted, {})) {
      std::string name = stored_name;
      rename(name);
      run.omitted[name] = std::move(outcomes);
    }
    for (auto& card : run.backends) rename(card.name);
  }
}

/// Shards of one sweep must all have run the same kernels on the same files.
void warn_of_changed_files(const std::vector<Run>& runs, std::vector<std::string>& warnings) {
  std::map<std::pair<std::string, std::string>, std::set<std::string>> digests;
  for (const Run& run : runs) {
    for (const auto& [file, digest] : run.inputs) digests[{run.shard.sweep, file}].insert(digest);
    if (!run.code.empty()) digests[{run.shard.sweep, "the code that was loaded"}].insert(run.code);
  }
  for (const auto& [key, versions] : digests) {
    if (versions.size() > 1) warnings.push_back(fmt::format("Runs of one sweep differ in {}.", key.second));
  }
}

void merge_cards(const Run& run, Run& merged) {
  for (const harness::BackendCard& card : run.backends) {
    const auto known = std::ranges::find(merged.backends, card.name, &harness::BackendCard::name);
    if (known == merged.backends.end()) {
      merged.backends.push_back(card);
    } else if (card.claims_hostile_input()) {  // Or a failure that counted in its own run would be tolerated here.
      *known = card;
    }
  }
}

/// Whether failures of one backend, in different runs, are the same.
bool look_alike(const harness::Failure& a, const harness::Failure& b) {
  return a.check == b.check && a.symptom == b.symptom && a.imprecise == b.imprecise &&
         (a.kind == harness::CaseKind::kHostile) == (b.kind == harness::CaseKind::kHostile);
}

/// How much a result shows.
int weight_of(const Result& result) {
  using enum harness::Outcome;
  return is_failure(result.outcome) ? 3 : result.outcome == kPassed ? 2 : result.outcome == kInconclusive ? 1 : 0;
}

/// Returns whether one of the two passed and the other failed.
bool combine(Result& kept, const Result& later) {
  const bool conflict = std::min(kept.outcome, later.outcome) == harness::Outcome::kPassed &&
                        is_failure(std::max(kept.outcome, later.outcome));
  if (weight_of(later) < weight_of(kept)) return conflict;
  const Result earlier = std::exchange(kept, later);
  for (const harness::Failure& failure : earlier.failures) {
    const auto is_it = [&](const harness::Failure& own) {
      return look_alike(own, failure) && own.kind <= failure.kind;
    };
    if (std::ranges::none_of(later.failures, is_it)) kept.failures.push_back(failure);
  }
  return conflict;
}

void merge_results(const std::vector<Run>& runs, Report& report) {
  std::vector<Result>& merged = report.run.results;
  std::map<std::string, std::size_t> positions;
  std::map<std::string, std::set<std::size_t>> conflicts;
  bool has_other_times = false;
  for (const Run& run : runs) {
    for (const Result& result : run.results) {
      const auto [entry, is_new] =
          positions.try_emplace(run.kind + harness::result_key(result.spec, result.backend), merged.size());
      if (is_new) {
        merged.push_back(result);
        continue;
      }
      const std::vector<double>& earlier = merged[entry->second].timing.samples;
      has_other_times |= !earlier.empty() && !result.timing.samples.empty() && earlier != result.timing.samples;
      if (combine(merged[entry->second], result)) conflicts[result.backend].insert(entry->second);
    }
  }
  if (has_other_times) {
    report.warnings.emplace_back(
        "Where two files time the same case and backend, only the later file's time is shown. `rnntlab compare` sets "
        "two runs side by side.");
  }
  for (const auto& [backend, cases] : conflicts) {
    report.warnings.push_back(fmt::format(
        "The files conflict: {} passed in one and failed in another, on {}, such as {}. The failures stand.", backend,
        counted(cases.size(), "case"), case_title(merged[*cases.begin()].spec)));
  }
}

/// Omitted results have no cases to be matched by. So a thinned file counts only if it shares no case with a file that
/// already does. Whole files go first, and then the larger shards.
void merge_omitted(const std::vector<Run>& runs, Report& report) {
  std::vector<const Run*> in_order;
  in_order.reserve(runs.size());
  for (const Run& run : runs) in_order.push_back(&run);
  std::ranges::stable_sort(in_order, {},
                           [](const Run* run) { return std::pair(!run->omitted.empty(), run->shard.count); });
  std::map<std::string, std::vector<const Run*>> counted_runs;
  std::set<std::string> in_several_sweeps;
  for (const Run* run : in_order) {
    for (const harness::BackendCard& card : run->backends) {
      std::vector<const Run*>& known = counted_runs[card.name];
      if (std::ranges::any_of(known, [&](const Run* other) { return share_cases(*run, *other); })) continue;
      known.push_back(run);
      if (!run->omitted.contains(card.name)) continue;
      for (const auto& [outcome, count] : run->omitted.at(card.name)) report.run.omitted[card.name][outcome] += count;
      const auto is_other_sweep = [&](const Run* own) {
        return own->kind == run->kind && own->shard.sweep != run->shard.sweep;
      };
      if (std::ranges::any_of(known, is_other_sweep)) in_several_sweeps.insert(card.name);
    }
  }
  if (report.run.omitted.empty()) return;
  report.warnings.emplace_back(
      "A file was thinned to its failures. Its other results are in the counts of outcomes, and in no other table.");
  if (in_several_sweeps.empty()) return;
  report.warnings.emplace_back("The files are of different sweeps, so a case that is in two of them counts twice.");
}

/// The mode of the runs that have times. Throws UsageError if they have more than one.
harness::TimingMode common_mode(const std::vector<Run>& runs) {
  std::optional<harness::TimingMode> mode;
  for (const Run& run : runs) {
    if (run.kind != "bench") continue;
    if (mode && *mode != run.mode) {
      throw harness::UsageError("one file's times are {}, and another's are {}", mode->name(), run.mode.name());
    }
    mode = run.mode;
  }
  return mode.value_or(harness::TimingMode{});
}

/// The position of the finding that has this one's cause. It is added to the list if there is none.
std::size_t find_or_add(std::vector<harness::Finding>& findings, const harness::Finding& finding) {
  const auto known = std::ranges::find_if(findings, [&](const harness::Finding& other) {
    return other.backend == finding.backend && look_alike(other.failure, finding.failure) &&
           other.failure.kind == finding.failure.kind && other.failure.triggers == finding.failure.triggers;
  });
  const std::size_t position = known - findings.begin();
  if (position == findings.size()) findings.push_back(finding);
  return position;
}

/// A run that was killed between two saves has failures, and no findings yet.
std::vector<harness::Finding> findings_of(const Run& run) {
  if (!run.findings.empty()) return run.findings;
  std::vector<harness::Finding> findings;
  for (const Result& result : run.results) {
    for (const harness::Failure& failure : result.failures) {
      const harness::Finding own{result.backend,  failure, 0, case_title(result.spec), result.command, "",
                                 result.error_map};
      const std::size_t position = find_or_add(findings, own);
      ++findings[position].cases;
    }
  }
  return findings;
}

/// The cases of shards add up, unless the shards share some. Then the larger count stands.
void merge_findings(const std::vector<Run>& runs, Run& merged) {
  struct Count {
    const Run* run;
    int cases;
  };
  std::map<std::size_t, std::vector<Count>> counts;
  for (const Run& run : runs) {
    for (const harness::Finding& finding : findings_of(run))
      counts[find_or_add(merged.findings, finding)].push_back({&run, finding.cases});
  }
  for (auto& [position, all] : counts) {
    std::ranges::stable_sort(all, {}, [](const Count& own) { return own.run->shard.count; });
    std::vector<Count> apart;
    for (const Count& count : all) {
      const auto met = std::ranges::find_if(apart, [&](const Count& own) { return share_cases(*own.run, *count.run); });
      if (met == apart.end()) {
        apart.push_back(count);
      } else {
        met->cases = std::max(met->cases, count.cases);
      }
    }
    merged.findings[position].cases = 0;
    for (const Count& count : apart) merged.findings[position].cases += count.cases;
  }
}

/// Being wrong on a case in any run costs a backend its time there. Being imprecise does not, and nor does a tolerated
/// failure on hostile input, which is never timed.
void untime_failures(Run& merged) {
  std::set<std::string> wrong;
  for (const Result& result : merged.results) {
    const auto is_wrong = [&](const harness::Failure& failure) {
      return !failure.imprecise &&
             (failure.kind != harness::CaseKind::kHostile || is_counted(gravity_of(merged, result.backend, failure)));
    };
    if (std::ranges::any_of(result.failures, is_wrong)) wrong.insert(harness::result_key(result.spec, result.backend));
  }
  for (Result& result : merged.results) {
    if (wrong.contains(harness::result_key(result.spec, result.backend))) result.timing = {};
  }
}

}  // namespace

Report merge(std::vector<Run> runs) {
  Report report{runs.front(), {}};
  warn_of_gaps(runs, report.warnings);
  report.has_gaps = !report.warnings.empty();
  warn_of_changed_files(runs, report.warnings);
  if (std::ranges::any_of(runs, [](const Run& run) { return run.predates_kinds && !run.findings.empty(); })) {
    report.warnings.emplace_back(
        "A file is from a release that put NaN in all padding and gave failures no kind. "
        "A failure that is shown as ordinary may need corner or hostile input; run it again to find out.");
  }
  tell_machines_apart(runs, report.warnings);
  Run& merged = report.run;
  merged.backends.clear();
  merged.results.clear();
  merged.findings.clear();
  merged.omitted.clear();
  merged.shortfalls.clear();
  merged.mode = common_mode(runs);
  if (merged.mode != harness::TimingMode{})
    report.warnings.push_back(fmt::format("The times are {}.", merged.mode.name()));
  for (const Run& run : runs) {
    for (const std::string& shortfall : run.shortfalls) {
      if (std::ranges::count(merged.shortfalls, shortfall) == 0) merged.shortfalls.push_back(shortfall);
    }
    merge_cards(run, merged);
    merged.fail_on = std::max(merged.fail_on, run.fail_on);
    if (!run.baseline.empty()) merged.baseline = run.baseline;
  }
  merge_results(runs, report);
  merge_omitted(runs, report);
  merge_findings(runs, merged);
  untime_failures(merged);
  return report;
}

std::string Report::verdict() const { return verdict_of(run, has_gaps); }

}  // namespace rnntlab::reports
