#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "harness/results/result.hpp"
#include "harness/run/placement.hpp"

namespace rnntlab::benchmarks {

/// How long a backend's calls have taken to return.
class HostTimes {
 public:
  void add(double seconds) {
    if (last_) longest_after_first_ = std::max(longest_after_first_, seconds);
    last_ = seconds;
  }

  double last() const { return last_.value_or(0); }

  /// What the next call may take. The last call is a poor guide, since warm calls take turns with cold ones that are
  /// several times slower. The first call loads the kernels, and so counts only for the second.
  double expected() const { return std::max(last(), longest_after_first_); }

 private:
  std::optional<double> last_;
  double longest_after_first_ = 0;
};

/// Times single calls of one backend on one placement.
class Stopwatch {
 public:
  Stopwatch(const api::Kernel& backend, harness::Device& device, const api::Call& call, bool by_wall_clock,
            unsigned timeout_seconds)
      : backend_(backend),
        device_(device),
        call_(call),
        by_wall_clock_(by_wall_clock),
        timeout_seconds_(timeout_seconds) {}

  double sample();

  /// Calls once, and again until `seconds` have passed by the wall clock. Returns the last call's time.
  double warm_up(double seconds);

  /// From runs of their own: an event between two kernels adds a little to each.
  std::vector<harness::PhaseTime> phases(int samples);

  /// How long the last call took to return.
  double host_seconds() const { return host_times_.last(); }

 private:
  using Mark = std::function<void()>;

  std::vector<double> time(const std::function<void(const Mark&)>& work) const;

  const api::Kernel& backend_;
  harness::Device& device_;
  api::Call call_;
  bool by_wall_clock_;
  unsigned timeout_seconds_;
  HostTimes host_times_;
};

}  // namespace rnntlab::benchmarks
