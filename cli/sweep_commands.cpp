// The commands that run many cases in a worker: verify, bench, and the tour, which does both and writes a report.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "benchmarks/timed_run.hpp"
#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/sweep_outputs.hpp"
#include "harness/cases/op.hpp"
#include "harness/checks/verifier.hpp"
#include "harness/sweeps/identity.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/sweeps/load_meter.hpp"
#include "harness/sweeps/service.hpp"
#include "harness/text.hpp"
#include "reports/coverage.hpp"
#include "reports/report.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::cli {
namespace {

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

using NamedBackends = std::map<std::string, std::vector<harness::BackendCard>>;

std::set<std::string> operations_of(const NamedBackends& named) {
  std::set<std::string> operations;
  for (const auto& [name, cards] : named) {
    for (const harness::BackendCard& card : cards) operations.insert(card.operation);
  }
  return operations;
}

/// It is no fault of a loaded backend's that this machine lacks its package or its device. Nor is it one of a built-in
/// that --op leaves it out.
bool is_excused(const harness::BackendCard& card, const Options& options) {
  if (!card.load_flag.empty()) return !card.unavailable.empty();
  const std::vector<std::string> operations = items_of(options.axes.at("op"));
  const auto is_its_own = [&](const std::string& name) { return harness::read_op(name).name() == card.operation; };
  return !operations.empty() && std::ranges::none_of(operations, is_its_own);
}

void add_idle_backends(const NamedBackends& named, const Options& options, Run& run) {
  for (const auto& [name, cards] : named) {
    if (std::ranges::all_of(cards, [&](const harness::BackendCard& card) { return is_excused(card, options); }))
      continue;
    const bool has_run = std::ranges::any_of(run.results, [&cards = cards](const Result& result) {
      return result.outcome != harness::Outcome::kSkipped &&
             std::ranges::count(cards, result.backend, &harness::BackendCard::name) > 0;
    });
    if (!has_run)
      run.shortfalls.push_back(
          fmt::format("Asked for, but ran no case: {}.", cards.size() == 1 ? cards[0].name : name));
  }
}

Run sweep(const Options& options, const std::string& kind, const harness::Job& job, harness::SweepPlan plan) {
  const bool is_bench = kind == "bench";
  plan.shard = chosen_shard(options);
  plan.out = options.out;
  plan.resume = options.resume;
  const std::vector<std::string> requirements = items_of(options.requirements);
  for (const std::string& requirement : requirements) reports::check_requirement(requirement);
  // Before the worker loads them: if a library is rebuilt in between, --resume then refuses.
  auto inputs = options.out.empty() ? decltype(Run::inputs){} : harness::file_digests(library_paths(options));

  const harness::InterruptGuard interrupts;
  const harness::LoadMeter load;
  harness::Worker worker = make_worker(options, job);
  std::vector<std::string> code_files;
  Run run = harness::start_run(worker, kind, &code_files);
  plan.backends = chosen_backends(options, run.backends, is_bench);
  const NamedBackends named = named_backends(options, plan.backends);
  plan.cases = chosen_cases(options, is_bench ? "quick" : "ci", operations_of(named));
  if (!options.out.empty()) inputs.merge(harness::case_digests(plan.cases));
  const SweepOutputs outputs(options, plan.cases);
  for (const std::string& file : harness::own_code_files()) code_files.push_back(file);
  outputs.refuse_to_replace(code_files);
  if (!options.out.empty()) run.code = harness::code_digest(code_files);
  run.inputs = inputs;
  run.fail_on = run_options(options).fail_on;
  run.baseline = options.baseline;
  run.mode = options.mode;
  add_baseline_to(plan.backends, run);
  if (options.require_gpu) require_gpu(run);

  Progress progress;
  plan.on_progress = [&](std::size_t done, std::size_t total) { progress.show(done, total); };
  harness::run_sweep(worker, plan, run);
  if (run.complete) {
    run.shortfalls = reports::unmet_requirements(run, requirements);
    // One shard may rightly have no case for a backend.
    if (plan.shard.count == 1) add_idle_backends(named, options, run);
  }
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

  fmt::print("{}\n\n{}", reports::machine_line(run), reports::as_text(run, options.verbose));
  if (run.complete && !reports::has_any_verdict(run)) fmt::print("nothing ran to a verdict\n");
  return status_of(run);
}

Run verify_sweep(const Options& options) {
  const auto job = [&](const api::Kernel& backend, PreparedCase& prepared) {
    return std::make_unique<harness::PlainTask>(
        [&](Result& result) { harness::verify(backend, prepared.oracle(), run_options(options), result); });
  };
  return sweep(options, "verify", job, {});
}

Run bench_sweep(const Options& options) {
  benchmarks::BenchOptions bench = benchmarks::read_benchmark_flags(options.benchmark_flags);
  bench.mode = options.mode;
  const auto job = [&](const api::Kernel& backend, PreparedCase& prepared) {
    return benchmarks::start_timing(backend, prepared.oracle(), run_options(options), bench);
  };
  harness::SweepPlan plan;
  plan.takes_turns = true;
  plan.wanted = [&](const harness::CaseSpec& spec, const std::string& backend) {
    return benchmarks::passes_filter(bench, harness::benchmark_name(spec, backend));
  };
  return sweep(options, "bench", job, plan);
}

}  // namespace

int status_of(const Run& run) {
  if (!run.complete) return kInterrupted;
  return reports::has_any_verdict(run) && !reports::has_failed(run) ? kAllPassed : kCheckFailed;
}

int verify_command(const Options& options) { return show(verify_sweep(options), options); }

int bench_command(const Options& options) { return show(bench_sweep(options), options); }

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
  fmt::print("\n{}", reports::as_text(runs.back(), false));
  status = std::max(status, status_of(runs.back()));
  reports::write_report(reports::merge(std::move(runs)), kReport);
  fmt::print("\nreport: {}\n", std::filesystem::absolute(kReport).string());
  return status;
}

}  // namespace rnntlab::cli
