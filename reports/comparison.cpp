#include "reports/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "harness/files.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::reports {
namespace {

using harness::Outcome;
using harness::quantile;

constexpr std::size_t kFewestSamples = 3;
// A different order of rounding moves a worst error by less than this factor, or than a few float32 steps near 1.
constexpr double kErrorFactor = 2;
constexpr double kErrorSlack = 5e-7;
/// Past this share of the processors, other programs often share a core with the kernel.
constexpr double kBusyLoad = 0.25;
constexpr double kSharedCoreSlowdown = 2;

/// Whether the middle half of `one` ends within the threshold of where that of `other` begins.
bool keeps_up(const std::vector<double>& one, const std::vector<double>& other, double threshold) {
  return quantile(one, 0.75) <= (1 + threshold) * quantile(other, 0.25);
}

/// The factor by which the machine alone can move a time on this device. One case's samples are taken back to back,
/// so a disturbance can shift them all and leave them tight. The run's other cases, which caught its start or its end,
/// show how large it was.
double noise_of(const Run& run, const std::string& device) {
  std::vector<double> ranges;
  for (const Result& result : run.results) {
    if (result.timing.samples.empty() || run.card(result.backend).device != device) continue;
    const auto [least, most] = std::ranges::minmax(result.timing.samples);
    if (least > 0) ranges.push_back(most / least);
  }
  const bool shares_cores = device == name_of(DeviceKind::kCpu) && run.other_load > kBusyLoad;
  return (ranges.empty() ? 1 : quantile(ranges, 0.75)) * (shares_cores ? kSharedCoreSlowdown : 1);
}

/// Empty unless a failure that counts has appeared or become graver.
std::string new_failure(const Run& run, const Result& before, const Result& after) {
  for (const harness::Failure& failure : after.failures) {
    const bool was_there = std::ranges::any_of(before.failures, [&](const harness::Failure& old) {
      return old.check == failure.check && old.kind <= failure.kind && (failure.imprecise || !old.imprecise);
    });
    if (was_there || !is_counted(gravity_of(run, after.backend, failure))) continue;
    return fmt::format("new failure: {} ({}{})", failure.check, name_of(failure.kind),
                       failure.imprecise ? ", imprecise" : "");
  }
  return "";
}

std::string accuracy_loss(const Result& before, const Result& after) {
  if (is_failure(before.outcome) || is_failure(after.outcome)) return "";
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

/// Empty if the new result shows at least as much as the old one.
std::string coverage_loss(const Result& before, const Result& after) {
  if (after.outcome == Outcome::kSkipped) return "skipped: " + after.reason;
  if (after.outcome == Outcome::kInconclusive && before.outcome != Outcome::kInconclusive) return "inconclusive";
  if (is_failure(after.outcome)) return "";
  if (!before.timing.samples.empty() && after.timing.samples.empty()) return "not timed";
  for (const std::string& check : before.checks) {
    if (std::ranges::count(after.checks, check) == 0) return "not checked: " + check;
  }
  return "";
}

class Comparer {
 public:
  Comparer(const Run& before, const Run& after, double threshold) : run_(after), threshold_(threshold) {
    for (const std::string_view name : kNames<DeviceKind>) {
      const std::string device(name);
      noise_[device] = std::max(noise_of(before, device), noise_of(after, device));
    }
  }

  void add_lost(const Result& before, const std::string& how) {
    ++comparison_.lost;
    comparison_.table.rows.push_back({case_title(before.spec), before.backend, "", "", "", "", "lost: " + how});
  }

  void add_pair(const Result& before, const Result& after) {
    const std::string lost = coverage_loss(before, after);
    if (!lost.empty()) add_lost(before, lost);
    if (after.outcome == Outcome::kSkipped) return;

    ++comparison_.compared;
    const std::string regression = new_failure(run_, before, after) + accuracy_loss(before, after);
    std::vector<std::string> row{case_title(after.spec), after.backend, "", "", "", "", regression};
    if (regression.empty() && lost.empty()) row.back() = standing(before, after);
    const bool timed = !before.timing.samples.empty() && !after.timing.samples.empty();
    const bool slower = timed && compare_times(before, after, row) == Change::kSlower;
    if (slower || !regression.empty()) ++comparison_.regressions;
    if (timed || !row.back().empty()) comparison_.table.rows.push_back(std::move(row));
  }

  Comparison take() { return std::move(comparison_); }

 private:
  std::string standing(const Result& before, const Result& after) const {
    if (!is_failure(after.outcome)) return is_failure(before.outcome) ? "fixed" : "";
    if (is_counted(gravity_of(run_, after))) return "still fails";
    const harness::Failure& failure = gravest_failure(run_, after);
    return fmt::format("tolerated: {} ({})", failure.check, name_of(failure.kind));
  }

  Change compare_times(const Result& before, const Result& after, std::vector<std::string>& row) {
    constexpr std::array kWords{"same", "faster", "SLOWER", "too noisy"};
    const Change change = compare_samples(before.timing.samples, after.timing.samples, threshold_,
                                          noise_[run_.card(after.backend).device]);
    if (change == Change::kTooNoisy) ++comparison_.too_noisy;
    const bool has_enough = std::min(before.timing.samples.size(), after.timing.samples.size()) >= kFewestSamples;
    if (change == Change::kTooNoisy &&
        !(has_enough && keeps_up(after.timing.samples, before.timing.samples, threshold_))) {
      ++comparison_.may_be_slower;
    }
    row[2] = microseconds(before.timing.median());
    row[3] = microseconds(after.timing.median());
    row[4] = fmt::format("{:+.1f}%", 100 * (after.timing.median() / before.timing.median() - 1));
    row[5] = kWords[static_cast<std::size_t>(change)];
    if (before.timing.method != after.timing.method) row[5] += " (other method)";
    return change;
  }

  const Run& run_;
  double threshold_;
  std::map<std::string, double> noise_;
  Comparison comparison_{{{"case", "backend", ">old us", ">new us", ">change", "time", "correctness"}, {}}, {}};
};

std::vector<std::string> differences_in_setting(const Run& before, const Run& after) {
  std::vector<std::string> warnings;
  if (before.machine != after.machine) {
    warnings.push_back(fmt::format("the machines differ: {} / {}", machine_line(before), machine_line(after)));
  }
  for (const auto& [age, run] : {std::pair{"old", &before}, {"new", &after}}) {
    const auto has_method = [](const Run& own, int method) {
      return std::ranges::any_of(own.results, [&](const Result& result) {
        return !result.timing.samples.empty() && result.timing.method == method;
      });
    };
    if (has_method(*run, harness::kRepeatedSamples) &&
        has_method(run == &before ? after : before, harness::kVariedSamples)) {
      warnings.push_back(fmt::format(
          "the {} run is from a release that repeated one input, and timed one stream; that can make a time shorter",
          age));
    }
    if (!run->complete) warnings.push_back(fmt::format("the {} run was interrupted", age));
    if (!run->omitted.empty()) warnings.push_back(fmt::format("the {} run was thinned, and lists only failures", age));
    if (run->other_load <= kBusyLoad) continue;
    warnings.push_back(
        fmt::format("other programs took {:.0f}% of the processors during the {} run", 100 * run->other_load, age));
  }
  return warnings;
}

}  // namespace

Change compare_samples(const std::vector<double>& before, const std::vector<double>& after, double threshold,
                       double noise) {
  if (std::min(before.size(), after.size()) < kFewestSamples) return Change::kTooNoisy;
  const auto is_behind = [&](const std::vector<double>& slow, const std::vector<double>& quick) {
    const double usual = quantile(quick, 0.75);
    const bool is_past_noise = quantile(slow, 0) > noise * usual || quantile(slow, 0.25) > kSharedCoreSlowdown * usual;
    return quantile(slow, 0.25) > (1 + threshold) * usual && is_past_noise;
  };
  if (is_behind(after, before)) return Change::kSlower;
  if (is_behind(before, after)) return Change::kFaster;
  return keeps_up(after, before, threshold) && keeps_up(before, after, threshold) ? Change::kSame : Change::kTooNoisy;
}

Comparison compare_runs(const Run& before, const Run& after, double threshold) {
  if (before.kind == after.kind && before.mode != after.mode) {
    throw harness::UsageError("the old times are {}, and the new ones are {}", before.mode.name(), after.mode.name());
  }
  std::map<std::string, const Result*> unmatched;
  for (const Result& result : before.results) {
    if (result.outcome != Outcome::kSkipped) unmatched[harness::result_key(result.spec, result.backend)] = &result;
  }
  Comparer comparer(before, after, threshold);
  int added = 0;
  for (const Result& result : after.results) {
    if (const auto match = unmatched.extract(harness::result_key(result.spec, result.backend))) {
      comparer.add_pair(*match.mapped(), result);
    } else if (result.outcome != Outcome::kSkipped) {
      ++added;
      // A failure counts even in a case that the old run lacked.
      if (is_failure(result.outcome)) comparer.add_pair(Result{}, result);
    }
  }
  for (const auto& [key, result] : unmatched) comparer.add_lost(*result, "missing");

  Comparison comparison = comparer.take();
  comparison.warnings = differences_in_setting(before, after);
  if (added > 0) comparison.warnings.push_back(fmt::format("{} results are only in the new run", added));
  return comparison;
}

std::string Comparison::summary() const {
  return fmt::format("{} compared, {} regressed, {} lost, {} too noisy to call", compared, regressions, lost,
                     too_noisy);
}

void write_comparison(const Comparison& comparison, bool passes, const std::string& path) {
  const std::string extension = harness::extension_of(path);
  if (extension == ".md") {
    std::string text =
        fmt::format("# rnntlab compare\n\n**{}** {}.\n\n", passes ? "Passed." : "Failed.", comparison.summary());
    for (const std::string& warning : comparison.warnings) text += fmt::format("> {}\n\n", escape_markdown(warning));
    return harness::write_text(
        path, comparison.table.rows.empty() ? text : text + as_markdown(comparison.table.without_empty_columns()));
  }
  if (extension != ".json") throw harness::UsageError("--out {}: expected a .md or .json file", path);
  harness::Json rows = harness::Json::array();
  for (const std::vector<std::string>& row : comparison.table.rows) {
    const auto number = [](std::string text) {
      std::erase(text, ',');
      return text.empty() ? harness::Json() : harness::Json(std::stod(text));
    };
    rows.push_back({{"case", row[0]},
                    {"backend", row[1]},
                    {"old_us", number(row[2])},
                    {"new_us", number(row[3])},
                    {"change_percent", number(row[4])},
                    {"time", row[5]},
                    {"correctness", row[6]}});
  }
  const harness::Json document{{"format_version", 1},
                               {"kind", "compare"},
                               {"passed", passes},
                               {"compared", comparison.compared},
                               {"regressed", comparison.regressions},
                               {"lost", comparison.lost},
                               {"too_noisy", comparison.too_noisy},
                               {"warnings", comparison.warnings},
                               {"rows", rows}};
  harness::write_text(path, harness::to_text(document) + "\n");
}

}  // namespace rnntlab::reports
