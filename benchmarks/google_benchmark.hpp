#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/json.hpp"

// Google Benchmark's flags and its result document.
namespace rnntlab::benchmarks {

struct BenchOptions {
  int repetitions = 0;  ///< Samples for each case; 0 to choose them by how long one takes.
  std::string filter;   ///< Google Benchmark's --benchmark_filter.
  double warmup_seconds = 0;
  std::string time_unit = "us";  ///< Of the entries in Google Benchmark's document.
};

/// Hands the --benchmark_... flags to Google Benchmark. Throws UsageError for one that it does not know.
BenchOptions read_benchmark_flags(const std::vector<std::string>& flags);

bool passes_filter(const BenchOptions& options, const std::string& name);

/// Takes that many samples, each in seconds, and returns Google Benchmark's document of them.
harness::Json run_repetitions(const std::string& name, int repetitions, const std::string& unit,
                              const std::function<double()>& sample);

}  // namespace rnntlab::benchmarks
