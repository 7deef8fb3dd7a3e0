// The commands that run many cases in a worker: list, verify, bench, and the tour that does all three.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "benchmarks/timed_run.hpp"
#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/sweep_outputs.hpp"
#include "harness/checks/verifier.hpp"
#include "harness/sweeps/identity.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/sweeps/load_meter.hpp"
#include "harness/sweeps/service.hpp"
#include "reports/report.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::cli {
namespace {

using harness::Json;
using harness::PreparedCase;
using harness::Result;
using harness::Run;

bool is_isolated(const Options& options) { return !options.in_process && !options.for_sanitizer; }

harness::RunOptions run_options(const Options& options) {
  return {is_isolated(options) ? options.timeout_seconds : 0, options.for_sanitizer,
          options.fail_on.value_or(harness::kDefaultFailOn)};
}

harness::Worker make_worker(const Options& options, const harness::Job& job) {
  std::string check_flags = options.for_sanitizer ? " --for-sanitizer" : "";
  if (options.fail_on == harness::CaseKind::kHostile) check_flags += " --fail-on hostile";
  return {[&options, job] { return std::make_unique<harness::Service>(make_catalogue(options), job); },
          is_isolated(options), check_flags};
}

/// A missing GPU is a failed check, not bad usage.
void require_gpu(const Run& run) {
  const std::string& reason = run.card("cuda-dense").unavailable;
  if (!reason.empty()) throw std::runtime_error("--require-gpu: " + reason);
}

void add_baseline_to(std::vector<harness::BackendCard>& chosen, const Run& run) {
  if (run.baseline.empty()) return;
  for (const auto& card : harness::select(run.backends, {run.baseline})) {
    if (std::ranges::count(chosen, card.name, &harness::BackendCard::name) == 0) chosen.push_back(card);
    if (!card.unavailable.empty())
      fmt::print(stderr, "warning: no speed-ups over {}: {}\n", card.name, card.unavailable);
  }
}

Run sweep(const Options& options, const std::string& kind, const harness::Job& job, harness::SweepPlan plan) {
  const bool is_bench = kind == "bench";
  plan.cases = chosen_cases(options, is_bench ? "quick" : "ci");
  plan.shard = chosen_shard(options);
  plan.out = options.out;
  plan.resume = options.resume;
  // Before the worker loads them: if a library is rebuilt in between, --resume then refuses.
  const auto inputs =
      options.out.empty() ? decltype(Run::inputs){} : harness::input_digests(plan.cases, library_paths(options));

  const harness::InterruptGuard interrupts;
  const SweepOutputs outputs(options, plan.cases);
  const harness::LoadMeter load;
  harness::Worker worker = make_worker(options, job);
  std::vector<std::string> code_files;
  Run run = harness::start_run(worker, kind, &code_files);
  for (const std::string& file : harness::own_code_files()) code_files.push_back(file);
  outputs.refuse_to_replace(code_files);
  if (!options.out.empty()) run.code = harness::code_digest(code_files);
  run.inputs = inputs;
  run.fail_on = run_options(options).fail_on;
  run.baseline = options.baseline;
  plan.backends = chosen_backends(options, run.backends, is_bench);
  add_baseline_to(plan.backends, run);
  if (options.require_gpu) require_gpu(run);

  const Progress progress;
  plan.on_progress = [&](std::size_t done, std::size_t total) { progress.show(done, total); };
  harness::run_sweep(worker, plan, run);
  if (is_bench) {
    worker.retire();  // Until it has ended, its time would count as another program's.
    run.other_load = std::max(run.other_load, load.share_of_others());
  }
  // Shrinking runs the failing kernels again, so the results are put out of harm's way first.
  outputs.save(run);
  progress.say("shrinking failures");
  harness::diagnose(worker, is_bench ? harness::DiagnosisOptions{} : options.diagnosis, run);
  if (!run.findings.empty()) outputs.save(run);
  return run;
}

int show(const Run& run, const Options& options) {
  if (options.embedding.take_run) {
    options.embedding.take_run(run);
    return status_of(run);
  }

  fmt::print("{}\n\n{}", reports::machine_line(run), reports::as_text(run, options.baseline, options.verbose));
  if (run.complete && !reports::has_any_verdict(run)) fmt::print("nothing ran to a verdict\n");
  return status_of(run);
}

Run verify_sweep(const Options& options) {
  const auto job = [&](const api::Kernel& backend, PreparedCase& prepared, Result& result) {
    harness::verify(backend, prepared.oracle(), run_options(options), result);
    return Json();
  };
  return sweep(options, "verify", job, {});
}

Run bench_sweep(const Options& options) {
  const benchmarks::BenchOptions bench = benchmarks::read_benchmark_flags(options.benchmark_flags);
  const auto job = [&](const api::Kernel& backend, PreparedCase& prepared, Result& result) {
    return benchmarks::time_backend(backend, prepared.oracle(), run_options(options), bench, result);
  };
  harness::SweepPlan plan;
  plan.wanted = [&](const harness::CaseSpec& spec, const std::string& backend) {
    return benchmarks::passes_filter(bench, harness::benchmark_name(spec, backend));
  };
  return sweep(options, "bench", job, plan);
}

}  // namespace

int status_of(const Run& run) {
  if (!run.complete) return kInterrupted;
  return reports::has_any_verdict(run) && !reports::has_counted_failure(run) ? kAllPassed : kCheckFailed;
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
  runs.back().baseline = "cuda-baseline";
  fmt::print("\n{}", reports::as_text(runs.back(), runs.back().baseline, false));
  status = std::max(status, status_of(runs.back()));
  reports::write_report(reports::merge(std::move(runs)), kReport);
  fmt::print("\nreport: {}\n", std::filesystem::absolute(kReport).string());
  return status;
}

}  // namespace rnntlab::cli
