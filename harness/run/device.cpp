#include "harness/run/device.hpp"

#include <algorithm>

#include "api/registry.hpp"

namespace rnntlab::harness {

Status availability_of(DeviceKind kind) {
  // The library's own kernels can run wherever their device can.
  const auto runs_there = [kind](const api::Kernel* kernel) { return kernel->info().device == kind; };
  return (*std::ranges::find_if(api::kernels(), runs_there))->availability();
}

double Device::median_seconds(int runs, const std::function<void()>& work) {
  const auto one_run = [&](const std::function<void()>& mark) {
    mark();
    work();
    mark();
  };
  std::vector<double> seconds(runs);
  std::ranges::generate(seconds, [&] { return time(one_run, 0).front(); });
  std::ranges::sort(seconds);
  return seconds[runs / 2];
}

double Device::copy_bandwidth() {
  constexpr double kMostBytes = 1 << 30;
  constexpr int kCopies = 5;
  if (copy_bandwidth_ > 0) return copy_bandwidth_;
  const auto bytes = static_cast<std::size_t>(std::min(kMostBytes, free_bytes() / 8));
  const Memory from = allocate(bytes);
  const Memory to = allocate(bytes);
  fill(from.get(), 0x5A, bytes, nullptr);
  const double seconds = median_seconds(kCopies, [&] { copy(to.get(), from.get(), bytes); });
  return copy_bandwidth_ = 2 * static_cast<double>(bytes) / seconds;
}

}  // namespace rnntlab::harness
