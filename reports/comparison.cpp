#include "reports/comparison.hpp"

#include <fmt/core.h>

#include <array>
#include <map>

#include "reports/summaries.hpp"

namespace rnntlab::reports {
namespace {

using harness::Outcome;
using harness::quantile;

constexpr std::size_t kFewestSamples = 3;
// A different order of rounding moves a worst error by less than this factor, or than a few float32 steps near 1.
constexpr double kErrorFactor = 2;
constexpr double kErrorSlack = 5e-7;

/// Empty if it is as right as it was.
std::string correctness_loss(const Result& before, const Result& after) {
  if (is_failure(after.outcome))
    return is_failure(before.outcome) ? "" : "new failure: " + after.failures.front().check;
  if (is_failure(before.outcome) || before.outcome == Outcome::kSkipped) return "";
  if (after.gradient_error > kErrorFactor * before.gradient_error + kErrorSlack) {
    return fmt::format("less accurate: gradient error {:.1e}, was {:.1e}", after.gradient_error, before.gradient_error);
  }
  // Costs have no scale of their own, so theirs is judged against the bound.
  constexpr double kShareSlack = 0.25;
  if (after.share_of_bound > kErrorFactor * before.share_of_bound + kShareSlack) {
    return fmt::format("less accurate: {:.2g} of the bound, was {:.2g}", after.share_of_bound, before.share_of_bound);
  }
  return "";
}

void compare_results(const Result& before, const Result& after, double threshold, Comparison& comparison) {
  constexpr std::array kWords{"same", "faster", "SLOWER", "too noisy"};
  ++comparison.compared;
  std::string note = correctness_loss(before, after);
  bool regressed = !note.empty();
  if (is_failure(before.outcome)) note = is_failure(after.outcome) ? "still fails" : "fixed";
  std::vector<std::string> row{case_title(after.spec), after.backend, "", "", "", "", note};
  const bool timed = !before.timing.samples.empty() && !after.timing.samples.empty();
  if (timed) {
    const Change change = compare_samples(before.timing.samples, after.timing.samples, threshold);
    regressed = regressed || change == Change::kSlower;
    row[2] = microseconds(before.timing.median());
    row[3] = microseconds(after.timing.median());
    row[4] = fmt::format("{:+.1f}%", 100 * (after.timing.median() / before.timing.median() - 1));
    row[5] = kWords[static_cast<std::size_t>(change)];
  }
  if (regressed) ++comparison.regressions;
  if (timed || !note.empty()) comparison.table.rows.push_back(std::move(row));
}

}  // namespace

Change compare_samples(const std::vector<double>& before, const std::vector<double>& after, double threshold) {
  if (std::min(before.size(), after.size()) < kFewestSamples) return Change::kTooNoisy;
  const double least = quantile(after, 0.25) / quantile(before, 0.75);
  const double most = quantile(after, 0.75) / quantile(before, 0.25);
  if (least > 1 + threshold) return Change::kSlower;
  if (most < 1 / (1 + threshold)) return Change::kFaster;
  return most <= 1 + threshold && least >= 1 / (1 + threshold) ? Change::kSame : Change::kTooNoisy;
}

Comparison compare_runs(const Run& before, const Run& after, double threshold) {
  Comparison comparison{{{"case", "backend", ">old us", ">new us", ">change", "time", "correctness"}, {}}, {}};
  if (before.machine != after.machine) {
    comparison.warnings.push_back(
        fmt::format("the machines differ: {} / {}", machine_line(before), machine_line(after)));
  }
  std::map<std::string, const Result*> unmatched;
  for (const Result& result : before.results) {
    if (result.outcome != Outcome::kSkipped) unmatched[harness::result_key(result.spec, result.backend)] = &result;
  }
  int added = 0;
  for (const Result& result : after.results) {
    if (result.outcome == Outcome::kSkipped) continue;
    const auto match = unmatched.extract(harness::result_key(result.spec, result.backend));
    if (match.empty()) ++added;
    // A failure counts even in a case that the old run lacked.
    if (!match.empty() || is_failure(result.outcome)) {
      compare_results(match.empty() ? Result{} : *match.mapped(), result, threshold, comparison);
    }
  }
  if (!unmatched.empty())
    comparison.warnings.push_back(fmt::format("{} results are only in the old run", unmatched.size()));
  if (added > 0) comparison.warnings.push_back(fmt::format("{} results are only in the new run", added));
  comparison.table = comparison.table.without_empty_columns();
  return comparison;
}

}  // namespace rnntlab::reports
