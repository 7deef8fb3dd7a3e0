#include "benchmarks/timed_run.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <regex>
#include <sstream>

#include "api/phase.hpp"
#include "harness/cases/op.hpp"
#include "harness/checks/causes.hpp"
#include "harness/checks/judge.hpp"
#include "harness/results/run.hpp"
#include "harness/run/outside_kernels.hpp"
#include "harness/run/watchdog.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::benchmarks {
namespace {

using harness::Json;
using harness::Placement;
using harness::Timing;
using harness::UsageError;
using Mark = std::function<void()>;

constexpr int kUsualSamples = 15;
constexpr int kFewestSamples = 3;
constexpr int kMostSamples = 100'000;
constexpr double kSecondsForSamples = 1.5;
constexpr int kPhaseSamples = 5;
/// Asking about the clock leaves the GPU idle for a moment, which would disturb the next of several shorter samples.
constexpr double kShortestWatchedSample = 1e-3;

class Stopwatch {
 public:
  Stopwatch(const api::Kernel& backend, const Placement& placement, unsigned timeout_seconds)
      : backend_(backend), placement_(placement), timeout_seconds_(timeout_seconds) {}

  /// Calls once, and again until `seconds` have passed by the wall clock. Returns the last call's time.
  double warm_up(double seconds) {
    const auto start = std::chrono::steady_clock::now();
    double last = sample();
    while (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() < seconds) last = sample();
    return last;
  }

  double host_seconds() const { return host_seconds_; }

  double sample() {
    const auto intervals = time([&](const Mark& mark) {
      mark();
      const auto start = std::chrono::steady_clock::now();
      harness::require(backend_.run(placement_.call()));
      host_seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      mark();
    });
    return intervals.front();
  }

  /// From runs of their own: an event between two kernels adds a little to each.
  std::vector<harness::PhaseTime> phases(int samples) {
    struct Observer : PhaseObserver {
      const Mark* mark = nullptr;
      std::vector<std::string> names;
      void begin_phase(const char* name) override {
        names.emplace_back(name);
        (*mark)();
      }
    } observer;
    api::Call call = placement_.call();
    call.observer = &observer;
    std::vector<std::vector<double>> seconds;
    for (int i = 0; i < samples && (i == 0 || !seconds.empty()); ++i) {
      observer.names.clear();
      const std::vector<double> intervals = time([&](const Mark& mark) {
        observer.mark = &mark;
        harness::require(backend_.run(call));
        mark();
      });
      seconds.resize(intervals.size());
      for (std::size_t phase = 0; phase < intervals.size(); ++phase) seconds[phase].push_back(intervals[phase]);
    }
    std::vector<harness::PhaseTime> phases;
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      // A phase comes again for each round and each chunk.
      if (api::index_named(phases, observer.names[i]) < 0) phases.push_back({observer.names[i]});
      phases[api::index_named(phases, observer.names[i])].seconds += harness::quantile(seconds[i], 0.5);
    }
    return phases;
  }

 private:
  std::vector<double> time(const std::function<void(const Mark&)>& work) const {
    const harness::Watchdog watchdog(timeout_seconds_);
    return placement_.device().time(work, host_seconds_);
  }

  const api::Kernel& backend_;
  const Placement& placement_;
  unsigned timeout_seconds_;
  double host_seconds_ = 0;
};

void count_work(const harness::Batch& batch, const api::Call& call, const harness::Figures& figures, Timing& timing) {
  const harness::Work work = batch.op().work(batch, call);
  timing.live_cells = static_cast<double>(batch.live_cells());
  timing.diagonals = work.steps;
  timing.bytes = work.forward_bytes + work.backward_bytes;
  timing.flops = batch.op().flops(batch, figures);
  // Where there are products, no one phase reads the inputs or writes the gradients.
  if (timing.phases.empty() || timing.flops > 0) return;
  timing.phases[timing.phases.front().name == core::kOffsetsPhase ? 1 : 0].bytes = work.forward_bytes;
  timing.phases.back().bytes = work.backward_bytes;
}

const std::map<std::string, benchmark::TimeUnit>& time_units() {
  static const std::map<std::string, benchmark::TimeUnit> units{{"ns", benchmark::kNanosecond},
                                                                {"us", benchmark::kMicrosecond},
                                                                {"ms", benchmark::kMillisecond},
                                                                {"s", benchmark::kSecond}};
  return units;
}

void pass_to_google_benchmark(std::string flag) {
  static std::string program = "rnntlab";  // Google Benchmark keeps the pointer.
  static std::string current_flag;
  current_flag = flag;
  std::array arguments{program.data(), flag.data()};
  int count = arguments.size();
  // On a value that it does not take, it calls this to print its usage, and would then exit with status 0.
  const auto refuse = [] { throw UsageError("{}: is not a value that Google Benchmark takes", current_flag); };
  benchmark::Initialize(&count, arguments.data(), refuse);
  if (count > 1) throw UsageError("unknown flag or argument '{}'; see rnntlab bench --help", flag);
}

/// One iteration to a repetition, so that every sample is kept. Left to choose, Google Benchmark would count only the
/// kernel's time toward its minimum, and ask a 10 us kernel for 50,000 cache flushes.
Json run_repetitions(const std::string& name, int repetitions, const std::string& unit,
                     const std::function<double()>& sample) {
  benchmark::ClearRegisteredBenchmarks();
  std::exception_ptr failure;
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunning()) {
      try {
        state.SetIterationTime(failure ? 0 : sample());
      } catch (...) {
        failure = std::current_exception();
      }
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), body)  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it owns them.
      ->UseManualTime()
      ->Iterations(1)
      ->Repetitions(repetitions)
      ->Unit(time_units().at(unit));
  std::ostringstream text;
  benchmark::JSONReporter reporter;
  reporter.SetOutputStream(&text);
  benchmark::RunSpecifiedBenchmarks(&reporter, ".");
  benchmark::ClearRegisteredBenchmarks();
  if (failure) std::rethrow_exception(failure);

  Json document = Json::parse(text.str());
  // Result files get published, and these two name the user's machine and folders.
  document["context"].erase("host_name");
  document["context"].erase("executable");
  return document;
}

std::string printable(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return name;
}

}  // namespace

BenchOptions read_benchmark_flags(const std::vector<std::string>& flags) {
  BenchOptions options;
  for (const std::string& flag : flags) {
    const std::size_t equals = flag.find('=');
    const std::string name = flag.substr(0, equals);
    const std::string value = equals == std::string::npos ? "" : flag.substr(equals + 1);
    if (name == "--benchmark_repetitions") {
      options.repetitions = harness::parse_number<int>(value).value_or(0);
      if (options.repetitions < 1 || options.repetitions > kMostSamples) {
        throw UsageError("{}: expected =COUNT, from 1 to {}", flag, kMostSamples);
      }
    } else if (name == "--benchmark_filter") {
      options.filter = value;
      passes_filter(options, "");
    } else if (name == "--benchmark_out") {
      throw UsageError("{}: use --out, whose file is in Google Benchmark's format too", flag);
    } else if (name == "--benchmark_min_time" || name == "--benchmark_list_tests" || name == "--benchmark_format") {
      throw UsageError("{}: has no meaning here; --benchmark_repetitions=COUNT sets how long a case is timed", flag);
    } else if (name == "--benchmark_time_unit") {
      if (!time_units().contains(value)) throw UsageError("{}: expected =ns, =us, =ms or =s", flag);
      options.time_unit = value;
    } else if (name == "--benchmark_min_warmup_time") {
      // Google Benchmark would warm up by calling the timed body, whose every call is a sample.
      options.warmup_seconds = harness::parse_number<double>(value).value_or(-1);
      if (options.warmup_seconds < 0 || !std::isfinite(options.warmup_seconds))
        throw UsageError("{}: expected =SECONDS, 0 or more", flag);
    } else {
      pass_to_google_benchmark(flag);
    }
  }
  return options;
}

bool passes_filter(const BenchOptions& options, const std::string& name) {
  if (options.filter.empty() || options.filter == "all") return true;
  const bool negated = options.filter.starts_with('-');
  try {
    return std::regex_search(name, std::regex(options.filter.substr(negated ? 1 : 0), std::regex::extended)) != negated;
  } catch (const std::regex_error& error) {
    throw UsageError("--benchmark_filter={}: {}", options.filter, error.what());
  }
}

Json time_backend(const api::Kernel& backend, const harness::Oracle& oracle, const harness::RunOptions& run_options,
                  const BenchOptions& options, harness::Result& result) {
  Timing timing;
  timing.copy_bandwidth = harness::device_for(backend).copy_bandwidth();
  timing.memory_bytes = Placement::bytes_needed(backend, oracle.batch());
  Placement placement(backend, oracle.batch(), harness::Room::kGuarded);
  const harness::Traits padding_traits = harness::traits_of_padding(oracle.batch().spec);
  placement.upload(oracle.batch(), padding_traits == 0                      ? harness::Padding::kAsGiven
                                   : padding_traits == harness::kNanPadding ? harness::Padding::kNanScores
                                                                            : harness::Padding::kWildLabels);
  placement.workspace().fill(harness::kPoisonByte);
  harness::Device& device = placement.device();
  device.throttle_reasons();  // The first look is slow, and must not fall between two samples.
  Stopwatch stopwatch(backend, placement, run_options.timeout_seconds);
  stopwatch.sample();  // Loads the kernels.
  // Nothing mends the guards or the inputs between calls, so a look at the end covers every call. This first look is
  // for a change that a second call would undo. A look between samples would disturb them.
  harness::Judgement first_call;
  harness::judge_surroundings(oracle, placement, harness::Gradients::kInTheirBuffers, first_call);
  const double warm_seconds = stopwatch.warm_up(options.warmup_seconds);
  const auto affordable = static_cast<int>(std::min<double>(kSecondsForSamples / warm_seconds, kUsualSamples));
  timing.phases = stopwatch.phases(affordable == kUsualSamples ? kPhaseSamples : 1);

  const auto note_throttling = [&] {
    for (std::string& reason : device.throttle_reasons()) timing.throttled.insert(std::move(reason));
  };
  const auto take_sample = [&] {
    if (timing.samples.emplace_back(stopwatch.sample()) >= kShortestWatchedSample) note_throttling();
    return timing.samples.back();
  };
  // So that what is judged can only have come from the timed runs.
  placement.poison_outputs();
  Json document = run_repetitions(printable(harness::benchmark_name(result.spec, result.backend)),
                                  options.repetitions > 0 ? options.repetitions : std::max(affordable, kFewestSamples),
                                  options.time_unit, take_sample);
  note_throttling();
  harness::Judgement judgement = harness::judge(oracle, backend.info(), placement);
  for (const harness::Failure& failure : first_call.failures) judgement.record(failure.check, failure);
  harness::judge_surroundings(oracle, placement, harness::Gradients::kInTheirBuffers, judgement);
  for (harness::Failure& failure : judgement.failures) failure = harness::with_traits(failure, padding_traits);
  harness::apply(judgement, result);
  if (is_failure(result.outcome) && !result.is_imprecise()) return {};
  count_work(oracle.batch(), placement.call(), result.figures, timing);
  if (timing.flops > 0) {
    // After the samples, so that the heat of the product cannot slow them.
    const api::Call& call = placement.call();
    const bool allows_tf32 =
        api::index_named(call.operation().options, "allow_tf32") >= 0 && call.option("allow_tf32") != 0;
    timing.product_rate = device.product_rate(call.element_type(), allows_tf32);
  }
  timing.host_seconds = stopwatch.host_seconds();
  if (const auto* adapter = dynamic_cast<const harness::AllocatingKernel*>(&backend)) {
    timing.memory_bytes += adapter->peak_bytes(placement.call()) - placement.gradient_and_report_bytes();
  }
  result.timing = timing;
  return document;
}

}  // namespace rnntlab::benchmarks
