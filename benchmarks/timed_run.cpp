#include "benchmarks/timed_run.hpp"

#include <algorithm>
#include <chrono>

#include "api/phase.hpp"
#include "harness/cases/op.hpp"
#include "harness/checks/causes.hpp"
#include "harness/checks/judge.hpp"
#include "harness/results/run.hpp"
#include "harness/run/outside_kernels.hpp"
#include "harness/run/watchdog.hpp"

namespace rnntlab::benchmarks {
namespace {

using harness::Json;
using harness::Placement;
using harness::Timing;
using Mark = std::function<void()>;

constexpr int kUsualSamples = 15;
constexpr int kFewestSamples = 3;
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

}  // namespace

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
  Json document = run_repetitions(harness::benchmark_name(result.spec, result.backend),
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
