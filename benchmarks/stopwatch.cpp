#include "benchmarks/stopwatch.hpp"

#include "api/phase.hpp"
#include "harness/elapsed.hpp"
#include "harness/run/trial.hpp"
#include "harness/run/watchdog.hpp"

namespace rnntlab::benchmarks {

double Stopwatch::sample() {
  const auto call = [&] {
    const harness::Elapsed elapsed;
    harness::require(backend_.run(call_));
    host_times_.add(elapsed());
  };
  if (!by_wall_clock_) {
    const auto between_marks = [&](const Mark& mark) {
      mark();
      call();
      mark();
    };
    return time(between_marks).front();
  }
  const harness::Watchdog watchdog(timeout_seconds_);
  device_.synchronise();
  const harness::Elapsed elapsed;
  call();
  device_.synchronise();
  return elapsed();
}

double Stopwatch::warm_up(double seconds) {
  const harness::Elapsed elapsed;
  double last = sample();
  while (elapsed() < seconds) last = sample();
  return last;
}

std::vector<harness::PhaseTime> Stopwatch::phases(int samples) {
  struct Observer : PhaseObserver {
    const Mark* mark = nullptr;
    std::vector<std::string> names;
    void begin_phase(const char* name) override {
      names.emplace_back(name);
      (*mark)();
    }
  } observer;
  api::Call call = call_;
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

std::vector<double> Stopwatch::time(const std::function<void(const Mark&)>& work) const {
  const harness::Watchdog watchdog(timeout_seconds_);
  return device_.time(work, host_times_.expected());
}

}  // namespace rnntlab::benchmarks
