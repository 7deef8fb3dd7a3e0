#include "api/nvtx_range.hpp"
#include "cli/commands.hpp"
#include "harness/run/trial.hpp"
#include "harness/sweeps/service.hpp"
#include "harness/usage_error.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::cli {
namespace {

/// Holds the one run of each case that a profiler should see.
constexpr const char* kRange = "measured";

void run_once(const api::Kernel& backend, const harness::PreparedCase& prepared) {
  harness::Placement placement(backend, prepared.batch(), harness::Room::kExact);
  placement.upload(prepared.batch(), harness::Padding::kZero);
  const auto run = [&] {
    harness::require(backend.run(placement.call()));
    placement.device().synchronise();
  };
  run();
  const core::NvtxRange range(kRange);
  run();
}

std::unique_ptr<harness::Task> profiling(const api::Kernel& backend, harness::PreparedCase& prepared) {
  return std::make_unique<harness::PlainTask>([&](harness::Result& /*result*/) { run_once(backend, prepared); });
}

}  // namespace

int profile_command(const Options& options) {
  harness::SweepPlan plan;
  plan.cases = chosen_cases(options, "quick");
  harness::Worker worker([&] { return std::make_unique<harness::Service>(make_catalogue(options), profiling); }, false);
  harness::Run run = harness::start_run(worker, "profile");
  plan.backends = chosen_backends(options, run.backends, false);
  harness::run_sweep(worker, plan, run);

  reports::Table table{{"case", "backend", "outcome"}, {}};
  bool any_failed = false;
  for (const harness::Result& result : run.results) {
    if (result.outcome == harness::Outcome::kSkipped) continue;
    const bool failed = is_failure(result.outcome);
    any_failed = any_failed || failed;
    table.rows.push_back({case_title(result.spec), result.backend, failed ? result.failures.front().message : "ran"});
  }
  for (const reports::Table& shown : {table, reports::skip_table(run)}) {
    if (!shown.rows.empty()) fmt::print("{}\n", as_text(shown));
  }
  if (!core::kHasNvtx)
    fmt::print(stderr, "warning: this build has no NVTX ranges, so these lines will capture nothing\n");
  fmt::print(
      "To capture these runs and nothing else:\n"
      "  ncu --nvtx --nvtx-include {0}/ --set full -o rnntlab {1}\n"
      "  nsys profile --trace=cuda,nvtx --capture-range=nvtx --nvtx-capture={0} --capture-range-end=repeat "
      "--env-var=NSYS_NVTX_PROFILER_REGISTER_ONLY=0 -o rnntlab {1}\n",
      kRange, options.command_line);
  return any_failed || table.rows.empty() ? kCheckFailed : kAllPassed;
}

}  // namespace rnntlab::cli
