// The commands that run many cases in a worker: list, verify, bench, and the tour that does all three.
#include <fmt/format.h>

#include <algorithm>

#include "benchmarks/timed_run.hpp"
#include "harness/checks/verifier.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/progress.hpp"
#include "harness/files.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/sweeps/service.hpp"
#include "harness/usage_error.hpp"
#include "reports/report.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::cli {
namespace {

using harness::Json;
using harness::Outcome;
using harness::PreparedCase;
using harness::Result;
using harness::Run;

bool is_isolated(const Options& options) { return !options.in_process && !options.for_sanitizer; }

harness::RunOptions run_options(const Options& options) {
  return {is_isolated(options) ? options.timeout_seconds : 0, options.for_sanitizer};
}

harness::Worker make_worker(const Options& options, const harness::Job& job) {
  return {[&options, job] { return std::make_unique<harness::Service>(make_catalogue(options), job); },
          is_isolated(options)};
}

/// A missing GPU is a failed check, not bad usage.
void require_gpu(const Run& run) {
  const std::string& reason = run.card("cuda-dense").unavailable;
  if (!reason.empty()) throw std::runtime_error("--require-gpu: " + reason);
}

Run sweep(const Options& options, const std::string& kind, const harness::Job& job, harness::SweepPlan plan) {
  const bool is_bench = kind == "bench";
  plan.cases = chosen_cases(options, is_bench ? "quick" : "ci");
  plan.shard = chosen_shard(options);
  plan.out = options.out;
  plan.resume = options.resume;
  for (const std::string& path : {options.out, options.junit}) {
    if (!path.empty()) harness::OutputFile{path}.close();
  }

  if (const std::string type = std::filesystem::path(options.out).extension();
      type == ".html" || type == ".md" || type == ".csv") {
    fmt::print(stderr, "warning: --out writes JSON, whatever its name; `rnntlab report` turns that into {}\n", type);
  }

  const harness::InterruptGuard interrupts;
  harness::Worker worker = make_worker(options, job);
  Run run = harness::start_run(worker, kind);
  plan.backends = chosen_backends(options, run.backends, is_bench);
  if (!options.baseline.empty()) {
    for (const auto& card : harness::select(run.backends, {options.baseline})) {
      const auto is_it = [&](const harness::BackendCard& chosen) { return chosen.name == card.name; };
      if (std::none_of(plan.backends.begin(), plan.backends.end(), is_it)) plan.backends.push_back(card);
      if (!card.unavailable.empty())
        fmt::print(stderr, "warning: no speed-ups over {}: {}\n", card.name, card.unavailable);
    }
  }
  if (options.require_gpu) require_gpu(run);

  const Progress progress;
  plan.on_progress = [&](std::size_t done, std::size_t total) { progress.show(done, total); };
  harness::run_sweep(worker, plan, run);
  // Shrinking runs the failing kernels again, so the results are put out of harm's way first.
  if (!options.out.empty()) harness::write_run(run, options.out);
  progress.say("shrinking failures");
  harness::diagnose(worker, is_bench ? harness::DiagnosisOptions{} : options.diagnosis, run);
  if (!options.out.empty() && !run.findings.empty()) harness::write_run(run, options.out);
  if (!options.junit.empty()) harness::write_text(options.junit, reports::as_junit(run));
  return run;
}

int show(const Run& run, const Options& options) {
  if (options.embedding.take_run) {
    options.embedding.take_run(run);
    return status_of(run);
  }

  fmt::print("{}\n\n{}", reports::machine_line(run), reports::as_text(run, options.baseline, options.verbose));
  const int status = status_of(run);
  if (status == kCheckFailed && run.findings.empty()) fmt::print("nothing ran to a verdict\n");
  return status;
}

}  // namespace

int status_of(const Run& run) {
  if (!run.complete) return kInterrupted;
  const bool any_ran = std::any_of(run.results.begin(), run.results.end(), [](const Result& result) {
    return result.outcome == Outcome::kPassed || !result.timing.samples.empty();
  });
  return any_ran && run.findings.empty() ? kAllPassed : kCheckFailed;
}

Run verify_sweep(const Options& options) {
  const auto job = [&](const Backend& backend, PreparedCase& prepared, Result& result) {
    harness::verify(backend, prepared.oracle(), run_options(options), result);
    return Json();
  };
  return sweep(options, "verify", job, {});
}

Run bench_sweep(const Options& options) {
  const benchmarks::BenchOptions bench = benchmarks::read_benchmark_flags(options.benchmark_flags);
  const auto job = [&](const Backend& backend, PreparedCase& prepared, Result& result) {
    return benchmarks::time_backend(backend, prepared.oracle(), run_options(options), bench, result);
  };
  harness::SweepPlan plan;
  plan.wanted = [&](const harness::CaseSpec& spec, const std::string& backend) {
    return benchmarks::passes_filter(bench, harness::benchmark_name(spec, backend));
  };
  return sweep(options, "bench", job, plan);
}

int verify_command(const Options& options) { return show(verify_sweep(options), options); }

int bench_command(const Options& options) { return show(bench_sweep(options), options); }

int list_command(const Options& options) {
  harness::Worker worker = make_worker(options, {});
  const Run run = harness::start_run(worker, "list");
  const auto cards = options.backends.empty() ? run.backends : chosen_backends(options, run.backends, true);
  reports::Table features{{"backend", "features and claims"}, {}};
  for (const auto& card : cards) features.rows.push_back({card.name, fmt::format("{}", fmt::join(card.features, " "))});
  fmt::print("{}\n\n{}\n{}", reports::machine_line(run), as_text(reports::backend_table(cards)), as_text(features));
  return kAllPassed;
}

int tour_command(const Options& options) {
  constexpr const char* kReport = "rnntlab-report.html";
  Options tour = options;
  tour.suite = "smoke";
  std::vector<Run> runs{verify_sweep(tour)};
  int status = show(runs.back(), tour);
  if (status == kInterrupted) return status;
  tour.suite = "quick";
  runs.push_back(bench_sweep(tour));
  fmt::print("\n{}", reports::as_text(runs.back(), "cuda-baseline", false));
  status = std::max(status, status_of(runs.back()));
  reports::write_report(reports::merge(std::move(runs)), kReport);
  fmt::print("\nreport: {}\n", std::filesystem::absolute(kReport).string());
  return status;
}

}  // namespace rnntlab::cli
