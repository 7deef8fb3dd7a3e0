#include "harness/sweeps/runner.hpp"

#include <fmt/chrono.h>

#include <chrono>
#include <map>
#include <set>

#include "harness/cases/random.hpp"
#include "harness/checks/check_names.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"
#include "rnntlab/rnntlab.h"

namespace rnntlab::harness {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kSaveInterval{30};

struct Pair {
  const CaseSpec* spec;
  const BackendCard* backend;
};

std::vector<Pair> plan_pairs(const SweepPlan& plan) {
  std::vector<Pair> pairs;
  for (std::size_t i = plan.shard.index - 1; i < plan.cases.size(); i += plan.shard.count) {
    const CaseSpec& spec = plan.cases[i];
    for (const BackendCard& backend : plan.backends) {
      if (backend.operation != name_of(spec.operation)) continue;
      if (!plan.wanted || plan.wanted(spec, backend.name)) pairs.push_back({&spec, &backend});
    }
  }
  return pairs;
}

std::string digest(const SweepPlan& plan) {
  Random state(0);
  const auto absorb = [&](const std::string& text) {
    for (const unsigned char letter : text) state = state.at(letter);
  };
  for (const CaseSpec& spec : plan.cases) absorb(case_flags(spec));
  for (const BackendCard& backend : plan.backends) absorb(backend.name + backend.grade);
  return fmt::format("{:08x}", state.below(std::int64_t{1} << 32));
}

void take_earlier_results(const SweepPlan& plan, Run& run) {
  Run earlier = read_run(plan.out);
  if (earlier.kind != run.kind || earlier.shard.sweep != run.shard.sweep || earlier.shard.index != run.shard.index ||
      earlier.shard.count != run.shard.count) {
    throw UsageError("--resume: {} is from a run with other cases, backends or shard", plan.out);
  }
  if (earlier.commit != run.commit) {
    throw UsageError("--resume: {} is from commit {}, and this is {}", plan.out, earlier.commit, run.commit);
  }
  if (earlier.machine != run.machine) {
    throw UsageError("--resume: {} is from another machine: {}", plan.out, to_text(earlier.machine));
  }
  run.results = std::move(earlier.results);
  run.benchmark_context = std::move(earlier.benchmark_context);
  run.benchmarks = std::move(earlier.benchmarks);
}

}  // namespace

std::string backend_flags(const BackendCard& backend) {
  return (backend.load_flag.empty() ? "" : backend.load_flag + " ") + "--backend " + shell_quoted(backend.name);
}

Run start_run(Worker& worker, const std::string& kind) {
  Json reply;
  try {
    reply = worker.call({{"describe", true}});
  } catch (const WorkerDied& death) {
    throw UsageError("a backend {} as it was loaded", death.what());
  }
  Run run;
  run.kind = kind;
  run.version = rnntlab_version();
  run.commit = build_commit();
  run.date = fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)));
  run.machine = reply["machine"];
  reply["backends"].get_to(run.backends);
  return run;
}

Result run_one(Worker& worker, const CaseSpec& spec, const BackendCard& backend, const std::optional<Crop>& crop,
               Json* benchmark) {
  Json request{{"case", spec}, {"backend", backend.name}};
  if (crop) request["crop"] = *crop;
  Result result;
  try {
    Json reply = worker.call(request);
    result = reply["result"];
    if (benchmark != nullptr) *benchmark = std::move(reply["benchmark"]);
    if (reply["spoiled"]) worker.retire();
  } catch (const WorkerDied& death) {
    result.spec = crop ? cropped(spec, *crop) : spec;
    result.backend = backend.name;
    result.outcome = death.timed_out ? Outcome::kTimedOut : Outcome::kCrashed;
    result.failures = {{check::kRuns, death.cause, death.what()}};
  }
  if (is_failure(result.outcome)) {
    result.command = fmt::format("rnntlab verify {} {}", case_flags(spec), backend_flags(backend));
  }
  return result;
}

void run_sweep(Worker& worker, const SweepPlan& plan, Run& run) {
  run.backends = plan.backends;
  run.shard = {plan.shard.index, plan.shard.count, digest(plan)};
  if (plan.resume && std::filesystem::exists(plan.out)) take_earlier_results(plan, run);
  std::set<std::string> done;
  for (const Result& result : run.results) done.insert(result_key(result.spec, result.backend));

  const std::vector<Pair> pairs = plan_pairs(plan);
  auto last_save = Clock::now();
  try {
    for (const auto [spec, backend] : pairs) {
      if (done.contains(result_key(*spec, backend->name))) continue;
      if (plan.on_progress) plan.on_progress(run.results.size(), pairs.size());
      Json benchmark;
      run.results.push_back(run_one(worker, *spec, *backend, std::nullopt, &benchmark));
      if (!benchmark.is_null()) {
        run.benchmark_context = benchmark["context"];
        run.benchmarks.insert(run.benchmarks.end(), benchmark["benchmarks"].begin(), benchmark["benchmarks"].end());
      }
      if (!plan.out.empty() && Clock::now() - last_save > kSaveInterval) {
        write_run(run, plan.out);
        last_save = Clock::now();
      }
    }
    run.complete = true;
  } catch (const Interrupted&) {
    run.complete = false;
  }
}

}  // namespace rnntlab::harness
