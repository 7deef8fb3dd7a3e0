// The commands that read result files and run nothing.
#include <cmath>

#include "cli/commands.hpp"
#include "harness/files.hpp"
#include "harness/loaders/catalogue.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/usage_error.hpp"
#include "reports/comparison.hpp"
#include "reports/report.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::cli {
namespace {

void warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", reports::one_line(warning));
}

}  // namespace

int report_command(const Options& options) {
  harness::refuse_to_replace(options.out, options.files);
  std::vector<harness::Run> runs;
  runs.reserve(options.files.size());
  for (const std::string& file : options.files) runs.push_back(harness::read_run(file));
  for (harness::Run& run : runs) run.fail_on = options.fail_on.value_or(run.fail_on);
  reports::Report report = reports::merge(std::move(runs));
  if (!options.baseline.empty()) {
    harness::select(report.run.backends, {options.baseline});  // Throws if it matches none.
    report.run.baseline = options.baseline;
  }
  const harness::InterruptGuard finish_writing;
  reports::write_report(report, options.out);
  warn(report.warnings);
  fmt::print("{} {}.\nreport: {}\n", reports::one_line(report.verdict()), reports::tally(report.run), options.out);
  return kAllPassed;
}

int compare_command(const Options& options) {
  if (!std::isfinite(options.threshold_percent) || options.threshold_percent < 0) {
    throw harness::UsageError("--threshold: expected a percentage, 0 or more, got {}", options.threshold_percent);
  }
  if (!options.out.empty()) harness::refuse_to_replace(options.out, options.files);
  const harness::Run before = harness::read_run(options.files[0]);
  harness::Run after = harness::read_run(options.files[1]);
  after.fail_on = options.fail_on.value_or(after.fail_on);
  const reports::Comparison comparison = reports::compare_runs(before, after, options.threshold_percent / 100);
  const bool lost_coverage = (comparison.lost > 0 || !after.complete) && !options.allow_lost;
  const bool is_unclear = comparison.may_be_slower > 0 && !options.allow_noisy;
  const bool passes = comparison.compared > 0 && comparison.regressions == 0 && !lost_coverage && !is_unclear;
  if (!options.out.empty()) reports::write_comparison(comparison, passes, options.out);

  warn(comparison.warnings);
  if (!comparison.table.rows.empty()) fmt::print("{}\n", as_text(comparison.table.without_empty_columns()));
  fmt::print("compare: {}\n", comparison.summary());
  if (comparison.compared == 0) fmt::print("the files have no case and backend in common\n");
  if (lost_coverage) fmt::print("the new run shows less than it should; --allow-lost accepts that\n");
  if (is_unclear) fmt::print("the noise could hide a slowdown; time again, or accept that with --allow-noisy\n");
  return passes ? kAllPassed : kCheckFailed;
}

}  // namespace rnntlab::cli
