#pragma once

#include <string>
#include <vector>

#include "harness/results/run.hpp"
#include "reports/table.hpp"

namespace rnntlab::reports {

enum class Change { kSame, kFaster, kSlower, kTooNoisy };

/// Faster or slower only if the middle halves of the samples lie more than `threshold`, a fraction, apart, and even the
/// best of the slower samples is behind by more than `noise`, the factor by which the machine alone moves a time.
/// A factor of more than 2 between the middle halves counts, whatever the noise.
Change compare_samples(const std::vector<double>& before, const std::vector<double>& after, double threshold,
                       double noise = 1);

struct Comparison {
  Table table;
  std::vector<std::string> warnings;
  int compared = 0;
  int regressions = 0;
  int lost = 0;           ///< Results of the old run that the new one lacks, or has shown less about.
  int too_noisy = 0;      ///< Times that could be called neither the same nor changed.
  int may_be_slower = 0;  ///< Those of them whose noise could hide a slowdown.

  /// "4 compared, 1 regressed, 0 lost, 0 too noisy to call".
  std::string summary() const;
};

/// Which failures count is decided by the new run's `fail_on`. Throws UsageError if the runs timed different things.
Comparison compare_runs(const harness::Run& before, const harness::Run& after, double threshold);

/// In the format that the path's extension names: .md or .json. Throws UsageError.
void write_comparison(const Comparison& comparison, bool passes, const std::string& path);

}  // namespace rnntlab::reports
