#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "harness/results/result.hpp"
#include "harness/run/placement.hpp"

namespace rnntlab::benchmarks {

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
  double host_seconds() const { return host_seconds_; }

 private:
  using Mark = std::function<void()>;

  std::vector<double> time(const std::function<void(const Mark&)>& work) const;

  const api::Kernel& backend_;
  harness::Device& device_;
  api::Call call_;
  bool by_wall_clock_;
  unsigned timeout_seconds_;
  double host_seconds_ = 0;
};

}  // namespace rnntlab::benchmarks
