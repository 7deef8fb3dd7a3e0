#include "harness/sweeps/runner.hpp"

#include <fmt/chrono.h>

#include <chrono>
#include <map>

#include "harness/cases/op.hpp"
#include "harness/cases/random.hpp"
#include "harness/results/check_names.hpp"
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
      if (backend.operation != spec.op->name()) continue;
      if (!plan.wanted || plan.wanted(spec, backend.name)) pairs.push_back({&spec, &backend});
    }
  }
  return pairs;
}

std::string digest(const SweepPlan& plan, const Worker& worker) {
  Random state(0);
  const auto absorb = [&](const std::string& text) {
    for (const unsigned char letter : text) state = state.at(letter);
  };
  for (const CaseSpec& spec : plan.cases) absorb(case_flags(spec));
  for (const BackendCard& backend : plan.backends) absorb(backend.name + backend.grade);
  absorb(worker.check_flags());
  return fmt::format("{:08x}", state.below(std::int64_t{1} << 32));
}

/// Throws UsageError unless the earlier run's results are the ones that this run would give.
void require_same_sweep(const Run& earlier, const Run& run, const std::string& path) {
  if (earlier.kind != run.kind || earlier.mode != run.mode || earlier.shard.sweep != run.shard.sweep ||
      earlier.shard.index != run.shard.index || earlier.shard.count != run.shard.count) {
    throw UsageError("--resume: {} is from a run with other cases, backends, checks or shard", path);
  }
  if (earlier.commit != run.commit) {
    throw UsageError("--resume: {} is from commit {}, and this is {}", path, earlier.commit, run.commit);
  }
  if (earlier.machine != run.machine) {
    throw UsageError("--resume: {} is from another machine: {}", path, to_text(earlier.machine));
  }
  for (const auto& [file, digest] : run.inputs) {
    if (earlier.inputs.contains(file) && earlier.inputs.at(file) == digest) continue;
    throw UsageError("--resume: {} has changed since {} was written; start again without --resume", file, path);
  }
  if (earlier.code != run.code || to_text(earlier.backends) != to_text(run.backends)) {
    throw UsageError(
        "--resume: rnntlab, a backend, or a library or Python module that one loads has changed since {} was written; "
        "start again without --resume",
        path);
  }
}

/// Returns the pairs that are still to run.
std::vector<Pair> take_earlier_results(const std::string& path, const std::vector<Pair>& pairs, Run& run) {
  Run earlier = read_run(path);
  require_same_sweep(earlier, run, path);
  run.results = std::move(earlier.results);
  run.benchmark_context = std::move(earlier.benchmark_context);
  run.benchmarks = std::move(earlier.benchmarks);
  run.other_load = earlier.other_load;

  std::map<std::string, Result*> done;
  for (Result& result : run.results) done[result_key(result.spec, result.backend)] = &result;
  std::vector<Pair> left;
  for (const Pair& pair : pairs) {
    const auto found = done.find(result_key(*pair.spec, pair.backend->name));
    if (found == done.end()) {
      left.push_back(pair);
    } else {  // The file could not hold a name that is not UTF-8, and shrinking needs the true one.
      found->second->spec = *pair.spec;
      found->second->backend = pair.backend->name;
    }
  }
  return left;
}

void refuse_another_shards_file(const std::string& path, const Run& run) {
  Shard earlier;
  try {
    earlier = read_run(path).shard;
  } catch (const UsageError&) {
    return;  // It holds no results to lose.
  }
  if (earlier.sweep != run.shard.sweep || earlier.count != run.shard.count || earlier.index == run.shard.index) return;
  throw UsageError("--out {}: holds shard {}/{} of this sweep; give each shard a file of its own", path, earlier.index,
                   earlier.count);
}

/// A reply for each backend, or null where one must be run alone. Nothing says which backend made a worker die or
/// harmed its memory, so then they all must.
Json replies_in_turns(Worker& worker, std::span<const Pair> pairs) {
  Json request{{"case", *pairs.front().spec}};
  for (const Pair& pair : pairs) request["backends"].push_back(pair.backend->name);
  try {
    Json reply = worker.call(request);
    if (!reply["spoiled"]) return std::move(reply["replies"]);
    worker.retire();
  } catch (const WorkerDied&) {
    return {};
  }
  return {};
}

Result result_in(Json& reply, const Worker& worker, const CaseSpec& spec, const BackendCard& backend, Json* benchmark) {
  Result result = reply["result"];
  if (benchmark != nullptr) *benchmark = std::move(reply["benchmark"]);
  if (is_failure(result.outcome)) result.command = repeat_command(worker, case_flags(spec), backend);
  return result;
}

/// No check of verify's is a timed call, so only the same kind of bench shows such a failure again.
void repeat_by_timing(Result& result, TimingMode mode) {
  if (result.failures.empty() || result.failures.front().check != check::kTimedCalls) return;
  result.command.replace(result.command.find("verify"), std::string_view("verify").size(), "bench");
  if (mode.forward_only) result.command += " --forward-only";
  if (mode.wall_clock) result.command += " --wall-clock";
}

}  // namespace

std::string repeat_command(const Worker& worker, const std::string& flags, const BackendCard& backend) {
  return fmt::format("rnntlab verify {} {}--backend {}{}", flags,
                     backend.load_flag.empty() ? "" : backend.load_flag + " ", shell_quoted(backend.name),
                     worker.check_flags());
}

Run start_run(Worker& worker, const std::string& kind, std::vector<std::string>* code_files) {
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
  if (code_files != nullptr) reply["code_files"].get_to(*code_files);
  return run;
}

Result run_one(Worker& worker, const CaseSpec& spec, const BackendCard& backend, const std::optional<Crop>& crop,
               Json* benchmark) {
  Json request{{"case", spec}, {"backend", backend.name}};
  if (crop) request["crop"] = *crop;
  Result result;
  try {
    Json reply = worker.call(request);
    if (reply["spoiled"]) worker.retire();
    return result_in(reply, worker, spec, backend, benchmark);
  } catch (const WorkerDied& death) {
    result.spec = crop ? cropped(spec, *crop) : spec;
    result.backend = backend.name;
    result.outcome = death.timed_out ? Outcome::kTimedOut : Outcome::kCrashed;
    const std::string advice = death.timed_out ? "; if it is only slow, give it a longer --timeout" : "";
    result.failures = {{check::kRuns, death.cause, death.what() + advice}};
    result.kind = result.failures.front().kind = kind_of(result.spec);
  }
  result.command = repeat_command(worker, case_flags(spec), backend);
  return result;
}

void run_sweep(Worker& worker, const SweepPlan& plan, Run& run) {
  run.backends = plan.backends;
  run.shard = {plan.shard.index, plan.shard.count, digest(plan, worker)};
  std::vector<Pair> pairs = plan_pairs(plan);
  if (plan.resume && std::filesystem::exists(plan.out)) {
    pairs = take_earlier_results(plan.out, pairs, run);
  } else if (plan.shard.count > 1 && !plan.out.empty()) {
    refuse_another_shards_file(plan.out, run);
  }

  const std::size_t total = run.results.size() + pairs.size();
  auto last_save = Clock::now();
  try {
    Json replies;
    for (auto pair = pairs.begin(), first_of_case = pair; pair != pairs.end(); ++pair) {
      const CaseSpec* spec = pair->spec;
      if (plan.on_progress) plan.on_progress(run.results.size(), total);
      if (pair == pairs.begin() || spec != first_of_case->spec) {
        first_of_case = pair;
        const auto end = std::find_if(pair, pairs.end(), [&](const Pair& other) { return other.spec != spec; });
        replies = plan.takes_turns && end - pair > 1 ? replies_in_turns(worker, {pair, end}) : Json();
      }
      Json& reply = replies[static_cast<std::size_t>(pair - first_of_case)];
      Json benchmark;
      run.results.push_back(reply.is_null() ? run_one(worker, *spec, *pair->backend, std::nullopt, &benchmark)
                                            : result_in(reply, worker, *spec, *pair->backend, &benchmark));
      repeat_by_timing(run.results.back(), run.mode);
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
