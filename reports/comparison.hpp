#pragma once

#include <string>
#include <vector>

#include "harness/sweeps/run.hpp"
#include "reports/table.hpp"

namespace rnntlab::reports {

enum class Change { kSame, kFaster, kSlower, kTooNoisy };

/// Faster or slower only if the middle halves of the samples lie more than `threshold`, a fraction, apart.
Change compare_samples(const std::vector<double>& before, const std::vector<double>& after, double threshold);

struct Comparison {
  Table table;
  std::vector<std::string> warnings;
  int compared = 0;
  int regressions = 0;
};

Comparison compare_runs(const harness::Run& before, const harness::Run& after, double threshold);

}  // namespace rnntlab::reports
