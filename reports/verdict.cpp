#include "reports/verdict.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace rnntlab::reports {
namespace {

using harness::CaseKind;
using harness::Failure;
using harness::Outcome;

constexpr const char* kToleratedOutcome = "tolerated";

/// It sorts the gravest first.
using Rank = std::pair<int, CaseKind>;

Rank rank_of(const Run& run, const std::string& backend, const Failure& failure) {
  return {-static_cast<int>(gravity_of(run, backend, failure)), failure.kind};
}

bool is_timeout(const Failure& failure) { return failure.symptom == harness::kTimeoutSymptom; }

/// A sentence for each label. A backend that is wrong on ordinary input is not named again for its corners.
std::vector<std::string> failure_sentences(const Run& run) {
  std::map<std::tuple<std::string, Gravity, bool>, const Failure*> most_ordinary;
  for (const Result& result : run.results) {
    for (const Failure& failure : result.failures) {
      const Failure*& known =
          most_ordinary[{result.backend, gravity_of(run, result.backend, failure), is_timeout(failure)}];
      if (known == nullptr || failure.kind < known->kind) known = &failure;
    }
  }
  std::map<std::pair<Rank, bool>, std::string> lists;
  for (const auto& [key, failure] : most_ordinary) {
    const auto& [backend, gravity, timed_out] = key;
    std::string& list = lists[{rank_of(run, backend, *failure), timed_out && is_counted(gravity)}];
    const bool is_property = gravity == Gravity::kTolerated && failure->kind == CaseKind::kHostile;
    const std::string label = is_property ? "Does not survive hostile input" : failure_label(run, backend, *failure);
    list += list.empty() ? label + ": " : ", ";
    list += backend;
  }
  std::vector<std::string> sentences;
  sentences.reserve(lists.size());
  for (const auto& [rank, list] : lists) sentences.push_back(list + ".");
  return sentences;
}

bool has_verdict(const Result& result) {
  return result.outcome == Outcome::kPassed || is_failure(result.outcome) || !result.timing.samples.empty();
}

bool has_passed(const Run& run, const std::string& backend) {
  return outcome_counts(run, backend)[std::string(name_of(Outcome::kPassed))] > 0;
}

bool has_any_passed(const Run& run) {
  return std::ranges::any_of(run.backends,
                             [&](const harness::BackendCard& card) { return has_passed(run, card.name); });
}

/// Empty unless the run is a benchmark, which has had only the checks of a timed call.
std::string timing_sentence(const Run& run) {
  if (!run.omitted.empty()) return "";
  std::set<std::string> backends;
  std::set<std::string> cases;
  for (const Result& result : run.results) {
    if (result.outcome == Outcome::kSkipped) continue;
    if (result.timing.samples.empty()) return "";
    backends.insert(result.backend);
    cases.insert(case_flags(result.spec));
  }
  return fmt::format("Timed {} on {}", counted(backends.size(), "backend"), counted(cases.size(), "case"));
}

std::string all_clear(const Run& run, bool has_gaps, bool has_tolerated) {
  if (!has_any_passed(run) && !has_tolerated) return "Nothing was shown to be right or wrong.";
  const char* ending = has_gaps ? ", but results are missing." : ".";
  if (has_tolerated) return std::string("Nothing fails the run") + ending;
  const std::string timed = timing_sentence(run);
  return timed.empty() ? std::string("No check failed") + ending : timed + " and found no wrong output" + ending;
}

}  // namespace

const char* gravity_name(Gravity gravity) {
  constexpr std::array kGravities{"", kToleratedOutcome, "imprecise", "wrong"};
  return kGravities[static_cast<std::size_t>(gravity)];
}

Gravity gravity_of(const Run& run, const std::string& backend, const Failure& failure) {
  if (!fails_run(failure, run.card(backend), run.fail_on)) return Gravity::kTolerated;
  return failure.imprecise ? Gravity::kImprecise : Gravity::kWrong;
}

Gravity gravity_of(const Run& run, const Result& result) {
  return result.failures.empty() ? Gravity::kNone : gravity_of(run, result.backend, gravest_failure(run, result));
}

const Failure& gravest_failure(const Run& run, const Result& result) {
  return *std::min_element(result.failures.begin(), result.failures.end(), [&](const Failure& a, const Failure& b) {
    return rank_of(run, result.backend, a) < rank_of(run, result.backend, b);
  });
}

std::vector<harness::Finding> sorted_findings(const Run& run) {
  std::vector<harness::Finding> findings = run.findings;
  std::stable_sort(findings.begin(), findings.end(), [&](const auto& a, const auto& b) {
    return rank_of(run, a.backend, a.failure) < rank_of(run, b.backend, b.failure);
  });
  return findings;
}

std::string failure_label(const Run& run, const std::string& backend, const Failure& failure) {
  const char* word = !is_counted(gravity_of(run, backend, failure)) ? "Tolerated"
                     : failure.imprecise                            ? "Imprecise"
                     : is_timeout(failure)                          ? "Timed out"
                                                                    : "Wrong";
  return fmt::format("{} on {} input", word, name_of(failure.kind));
}

bool has_counted_failure(const Run& run) {
  return std::any_of(run.results.begin(), run.results.end(),
                     [&](const Result& result) { return is_counted(gravity_of(run, result)); });
}

bool has_failed(const Run& run) { return has_counted_failure(run) || !run.shortfalls.empty(); }

bool has_any_verdict(const Run& run) { return has_any_passed(run) || std::ranges::any_of(run.results, has_verdict); }

std::vector<std::string> unjudged_backends(const Run& run) {
  std::map<std::string, bool> is_judged;
  for (const Result& result : run.results) is_judged[result.backend] |= has_verdict(result);
  for (const auto& [name, outcomes] : run.omitted) is_judged[name] |= has_passed(run, name);
  std::vector<std::string> names;
  for (const auto& [name, judged] : is_judged) {
    if (!judged && !run.card(name).load_flag.empty()) names.push_back(name);
  }
  return names;
}

std::string verdict_of(const Run& run, bool has_gaps) {
  std::vector<std::string> sentences = failure_sentences(run);
  sentences.insert(sentences.end(), run.shortfalls.begin(), run.shortfalls.end());
  if (!has_failed(run)) sentences.insert(sentences.begin(), all_clear(run, has_gaps, !sentences.empty()));
  if (const std::vector<std::string> unjudged = unjudged_backends(run); !unjudged.empty())
    sentences.push_back(fmt::format("Loaded, but judged on no case: {}.", fmt::join(unjudged, ", ")));
  return fmt::format("{}", fmt::join(sentences, " "));
}

std::string shown_outcome(const Run& run, const Result& result) {
  return gravity_of(run, result) == Gravity::kTolerated ? kToleratedOutcome : std::string(name_of(result.outcome));
}

std::vector<std::string> shown_outcomes() {
  std::vector<std::string> names(kNames<Outcome>.begin(), kNames<Outcome>.end());
  names.emplace_back(kToleratedOutcome);
  return names;
}

std::map<std::string, std::int64_t> outcome_counts(const Run& run, const std::string& backend) {
  std::map<std::string, std::int64_t> counts;
  for (const Result& result : run.results) {
    if (result.backend == backend) ++counts[shown_outcome(run, result)];
  }
  if (!run.omitted.contains(backend)) return counts;
  for (const auto& [outcome, count] : run.omitted.at(backend)) counts[std::string(name_of(outcome))] += count;
  return counts;
}

std::string count_by_kind(const Run& run, const std::vector<const Result*>& failing) {
  std::map<CaseKind, int> kinds;
  int imprecise = 0;
  for (const Result* result : failing) {
    const Failure& failure = gravest_failure(run, *result);
    ++kinds[failure.kind];
    imprecise += failure.imprecise ? 1 : 0;
  }
  std::string text;
  for (const auto& [kind, count] : kinds)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, name_of(kind));
  return imprecise == 0 ? text : fmt::format("{}; {} imprecise", text, imprecise);
}

std::string tally(const Run& run) {
  std::map<std::string, std::int64_t> counts;
  for (const harness::BackendCard& card : run.backends) {
    for (const auto& [outcome, count] : outcome_counts(run, card.name)) counts[outcome] += count;
  }
  std::map<std::string, std::vector<const Result*>> failing;
  for (const Result& result : run.results) {
    if (!result.failures.empty()) failing[shown_outcome(run, result)].push_back(&result);
  }
  std::vector<std::string> parts;
  for (const std::string& outcome : shown_outcomes()) {
    if (counts[outcome] == 0 && outcome != name_of(Outcome::kPassed) && outcome != name_of(Outcome::kFailed)) continue;
    const std::string kinds = failing.contains(outcome) ? " (" + count_by_kind(run, failing[outcome]) + ")" : "";
    parts.push_back(fmt::format("{} {}{}", counts[outcome], outcome, kinds));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string counted(std::size_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace rnntlab::reports
