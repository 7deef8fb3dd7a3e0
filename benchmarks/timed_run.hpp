#pragma once

#include <memory>

#include "benchmarks/google_benchmark.hpp"
#include "harness/checks/oracle.hpp"
#include "harness/run/task.hpp"
#include "harness/run/trial.hpp"

namespace rnntlab::benchmarks {

/// Warms a backend up on a case. Each turn then takes a few samples. At the end it judges what the timed calls wrote,
/// and gives Google Benchmark's document, or null for a wrong kernel. An imprecise one keeps its time.
std::unique_ptr<harness::Task> start_timing(const api::Kernel& backend, const harness::Oracle& oracle,
                                            const harness::RunOptions& run_options, const BenchOptions& options);

}  // namespace rnntlab::benchmarks
