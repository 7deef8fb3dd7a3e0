#include "benchmarks/timed_run.hpp"

#include <algorithm>
#include <numeric>

#include "api/phase.hpp"
#include "benchmarks/sampling.hpp"
#include "benchmarks/stopwatch.hpp"
#include "harness/cases/op.hpp"
#include "harness/checks/causes.hpp"
#include "harness/checks/varied_batch.hpp"
#include "harness/elapsed.hpp"
#include "harness/results/run.hpp"
#include "harness/run/outside_kernels.hpp"

namespace rnntlab::benchmarks {
namespace {

using harness::Failure;
using harness::Gradients;
using harness::Json;
using harness::Judgement;
using harness::Padding;
using harness::Placement;
using harness::Timing;

constexpr int kPhaseSamples = 5;
/// A turn's first sample finds the CPU's caches as another entrant left them. The median should not be such a one.
constexpr int kSamplesInTurn = 5;
/// Asking about the clock takes as long as several shorter samples do.
constexpr double kShortestWatchedSample = 1e-3;
constexpr double kLongestRewarmedSample = 3e-3;
/// The reference solves at least this many samples again, and more for as long as the rest of the checking took.
constexpr int kFewestSolvedSamples = 3;
constexpr double kLeastSecondsForSolving = 0.02;

void count_work(const harness::Batch& batch, const api::Call& call, const harness::Figures& figures, Timing& timing) {
  const harness::Work work = batch.op().work(batch, call);
  timing.live_cells = static_cast<double>(batch.live_cells());
  timing.diagonals = work.steps;
  timing.bytes = work.forward_bytes + (call.wants_gradients() ? work.backward_bytes : 0);
  timing.flops = call.wants_gradients() ? batch.op().flops(batch, figures) : 0;
  // Where there are products, no one phase reads the inputs or writes the gradients.
  if (timing.phases.empty() || timing.flops > 0 || !call.wants_gradients()) return;
  timing.phases[timing.phases.front().name == core::kOffsetsPhase ? 1 : 0].bytes = work.forward_bytes;
  timing.phases.back().bytes = work.backward_bytes;
}

Padding padding_for(harness::Traits traits) {
  return traits == 0 ? Padding::kAsGiven : traits == harness::kNanPadding ? Padding::kNanScores : Padding::kWildLabels;
}

class TimedRun final : public harness::Task {
 public:
  TimedRun(const api::Kernel& backend, const harness::Oracle& oracle, const harness::RunOptions& run_options,
           const BenchOptions& options)
      : backend_(backend),
        options_(options),
        where_(options.mode.forward_only ? Gradients::kNotAsked : Gradients::kInTheirBuffers),
        padding_traits_(harness::traits_of_padding(oracle.batch().spec)),
        varied_(oracle, backend.info(), where_),
        placement_(backend, batch(), harness::Room::kGuarded),
        stopwatch_(backend, placement_.device(), placement_.call_with(where_), options.mode.wall_clock,
                   run_options.timeout_seconds),
        sampling_(options.repetitions) {
    timing_.copy_bandwidth = placement_.device().copy_bandwidth();
    const harness::Elapsed uploading;
    placement_.upload(batch(), padding_for(padding_traits_));
    checking_seconds_ = uploading();
    placement_.workspace().fill(harness::kPoisonByte);
    placement_.device().throttle_reasons();  // The first look is slow, and must not fall between two samples.
    stopwatch_.sample();                     // Loads the kernels.
    // Nothing mends the guards or the inputs between calls, so a look at the end covers every call. This first look is
    // for a change that a second call would undo.
    harness::judge_surroundings(varied_.plain(), placement_, where_, first_call_);
    const double warm_seconds = stopwatch_.warm_up(options.warmup_seconds);
    is_short_ = warm_seconds < kLongestRewarmedSample;
    if (!options.mode.wall_clock)
      timing_.phases = stopwatch_.phases(Sampling::is_brief(warm_seconds) ? kPhaseSamples : 1);
  }

  bool take_turn() override {
    for (int i = 0; i < kSamplesInTurn && sampling_.wants_more(); ++i) take_sample();
    return sampling_.wants_more();
  }

  Json finish(harness::Result& result) override {
    harness::apply(judgement(), result);
    if (is_failure(result.outcome) && !result.is_imprecise()) return {};
    const api::Call call = placement_.call_with(where_);
    timing_.samples = sampling_.kept();
    timing_.throttled = sampling_.throttle_reasons();
    timing_.method = harness::kVariedSamples;
    timing_.host_seconds = stopwatch_.host_seconds();
    count_work(batch(), call, result.figures, timing_);
    if (timing_.flops > 0) {
      // After the samples, so that the heat of the product cannot slow them.
      const bool allows_tf32 =
          api::index_named(call.operation().options, "allow_tf32") >= 0 && call.option("allow_tf32") != 0;
      timing_.product_rate = placement_.device().product_rate(call.element_type(), allows_tf32);
    }
    timing_.memory_bytes = Placement::bytes_needed(backend_, batch());
    const auto* adapter = dynamic_cast<const harness::AllocatingKernel*>(&backend_);
    if (adapter != nullptr) timing_.memory_bytes += adapter->peak_bytes(call);
    if (adapter != nullptr || options_.mode.forward_only)
      timing_.memory_bytes -= placement_.gradient_and_report_bytes();
    result.timing = timing_;
    return document_of(harness::benchmark_name(result.spec, result.backend), timing_.samples, options_.time_unit);
  }

 private:
  const harness::Batch& batch() const { return varied_.plain().batch(); }

  /// So that what is judged can only have come from this call.
  double clean_call() {
    // Odd bytes from 0x41 up are numbers of many sizes, and at the end NaN.
    constexpr int kFirstByte = 0x41;
    placement_.workspace().fill(static_cast<std::uint8_t>(kFirstByte + 2 * calls_++ % (256 - kFirstByte + 1)));
    placement_.poison_outputs();
    return stopwatch_.sample();
  }

  void take_sample() {
    const harness::Elapsed elapsed;
    // Taking an excerpt cools the host's caches, which would slow a call that has the host's time in it.
    if (is_short_) stopwatch_.sample();
    harness::VariedBatch::Sample sample = varied_.vary(placement_, padding_for(padding_traits_));
    const double seconds = clean_call();
    // At once, before a thread that the call left running can finish its work.
    sample.excerpt.cost_type = placement_.collect_outputs(where_);
    const auto throttled =
        seconds >= kShortestWatchedSample ? placement_.device().throttle_reasons() : std::vector<std::string>{};
    varied_.take_excerpt(placement_, sample);
    samples_.emplace_back(seconds, std::move(sample));
    sampling_.add(seconds, elapsed(), throttled);
  }

  Judgement judgement() {
    varied_.restore(placement_, padding_for(padding_traits_));
    clean_call();
    const harness::Elapsed judging;
    Judgement judgement = harness::judge(varied_.plain(), backend_.info(), placement_, where_);
    for (const Failure& failure : first_call_.failures) judgement.record(failure.check, failure);
    harness::judge_surroundings(varied_.plain(), placement_, where_, judgement);
    checking_seconds_ += judging();
    if (std::ranges::all_of(judgement.failures, &Failure::imprecise)) {
      judgement.record(harness::check::kTimedCalls, fault_in_samples());
    }
    for (Failure& failure : judgement.failures) failure = harness::with_traits(failure, padding_traits_);
    return judgement;
  }

  /// The reference may not have time for all the samples. A shortcut pays only if the median took it, and shows first
  /// in the quickest. So the median goes first, and then the others from the quickest on.
  std::optional<Failure> fault_in_samples() {
    std::ranges::sort(samples_, {}, [](const auto& sample) { return sample.first; });
    const auto median = samples_.begin() + (std::ssize(samples_) - 1) / 2;
    std::rotate(samples_.begin(), median, median + 1);
    const harness::Elapsed solving;
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      const bool solves = i < kFewestSolvedSamples || solving() < std::max(checking_seconds_, kLeastSecondsForSolving);
      if (std::optional<Failure> fault = varied_.fault_in(samples_[i].second, placement_, solves)) {
        fault->check = harness::check::kTimedCalls;
        fault->symptom = "stale or unfinished";
        fault->message.insert(0, "in a timed call, with new values in one frame: ");
        return fault;
      }
    }
    return std::nullopt;
  }

  const api::Kernel& backend_;
  const BenchOptions& options_;
  Gradients where_;
  harness::Traits padding_traits_;
  harness::VariedBatch varied_;
  Placement placement_;
  Stopwatch stopwatch_;
  Sampling sampling_;
  Timing timing_;
  Judgement first_call_;
  std::vector<std::pair<double, harness::VariedBatch::Sample>> samples_;
  double checking_seconds_ = 0;
  bool is_short_ = false;
  int calls_ = 0;
};

}  // namespace

std::unique_ptr<harness::Task> start_timing(const api::Kernel& backend, const harness::Oracle& oracle,
                                            const harness::RunOptions& run_options, const BenchOptions& options) {
  return std::make_unique<TimedRun>(backend, oracle, run_options, options);
}

}  // namespace rnntlab::benchmarks
