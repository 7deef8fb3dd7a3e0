#pragma once

#include <string>
#include <vector>

#include "harness/results/run.hpp"

// Google Benchmark's flags and its result document.
namespace rnntlab::benchmarks {

struct BenchOptions {
  int repetitions = 0;  ///< Samples for each case; 0 to choose them by their noise and their length.
  std::string filter;   ///< Google Benchmark's --benchmark_filter.
  double warmup_seconds = 0;
  std::string time_unit = "us";  ///< Of the entries in Google Benchmark's document.
  harness::TimingMode mode;
};

/// Hands the --benchmark_... flags to Google Benchmark. Throws UsageError for one that it does not know.
BenchOptions read_benchmark_flags(const std::vector<std::string>& flags);

bool passes_filter(const BenchOptions& options, const std::string& name);

/// Google Benchmark's document of these samples, which are in seconds.
harness::Json document_of(const std::string& name, const std::vector<double>& samples, const std::string& unit);

}  // namespace rnntlab::benchmarks
