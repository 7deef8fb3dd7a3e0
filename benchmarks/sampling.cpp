#include "benchmarks/sampling.hpp"

#include <cmath>

#include "harness/results/result.hpp"

namespace rnntlab::benchmarks {
namespace {

constexpr int kFewestSamples = 3;
constexpr int kUsualSamples = 15;
constexpr int kMostChosenSamples = 150;
constexpr double kSecondsForUsualSamples = 1.5;
/// Past the usual samples, by the wall clock.
constexpr double kSecondsForAllSamples = 0.25;
/// The median's standard error, as a share of it.
constexpr double kTargetNoise = 0.005;

double noise_of(const std::vector<double>& samples) {
  harness::Timing timing;
  timing.samples = samples;
  // For normal noise the median's standard error is 0.93 interquartile ranges, over the root of the count.
  return timing.spread() / std::sqrt(static_cast<double>(samples.size()));
}

}  // namespace

void Sampling::add(double seconds, double wall_seconds, const std::vector<std::string>& throttled) {
  all_.push_back(seconds);
  if (throttled.empty()) steady_.push_back(seconds);
  reasons_.insert(throttled.begin(), throttled.end());
  seconds_ += seconds;
  wall_seconds_ += wall_seconds;
}

bool Sampling::wants_more() const {
  if (repetitions_ > 0) return std::ssize(all_) < repetitions_;
  if (std::ssize(all_) < kFewestSamples) return true;
  if (std::ssize(all_) >= kMostChosenSamples) return false;
  if (std::ssize(kept()) < kUsualSamples) return seconds_ + all_.back() <= kSecondsForUsualSamples;
  return wall_seconds_ < kSecondsForAllSamples && noise_of(kept()) > kTargetNoise;
}

bool Sampling::drops_throttled() const { return std::ssize(steady_) >= kFewestSamples; }

bool Sampling::is_brief(double seconds) { return kUsualSamples * seconds <= kSecondsForUsualSamples; }

}  // namespace rnntlab::benchmarks
