#pragma once

#include "benchmarks/google_benchmark.hpp"
#include "harness/checks/oracle.hpp"
#include "harness/results/result.hpp"
#include "harness/run/trial.hpp"

namespace rnntlab::benchmarks {

/// Times a backend, judges what the timed runs wrote, and returns Google Benchmark's document, or null for a wrong
/// kernel. An imprecise one keeps its time.
harness::Json time_backend(const api::Kernel& backend, const harness::Oracle& oracle,
                           const harness::RunOptions& run_options, const BenchOptions& options,
                           harness::Result& result);

}  // namespace rnntlab::benchmarks
