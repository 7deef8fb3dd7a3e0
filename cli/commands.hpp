#pragma once

#include "cli/options.hpp"

// Each returns the exit status, and throws UsageError for status 2.
namespace rnntlab::cli {

constexpr int kAllPassed = 0;
constexpr int kCheckFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kInterrupted = 130;

int list_command(const Options& options);
int verify_command(const Options& options);
int bench_command(const Options& options);
int tour_command(const Options& options);
int profile_command(const Options& options);
int loss_command(const Options& options);
int align_command(const Options& options);
int report_command(const Options& options);
int compare_command(const Options& options);

/// The exit status that a run deserves.
int status_of(const harness::Run& run);

}  // namespace rnntlab::cli
