#include "harness/cases/random.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

namespace rnntlab::harness {

double Random::normal() const {
  return std::sqrt(-2 * std::log(at(0).uniform())) * std::cos(2 * std::numbers::pi * at(1).uniform());
}

void fill_normal(Random random, float* values, std::int64_t count) {
  constexpr std::int64_t kStarts = 1 << 17;
  constexpr std::int64_t kWindow = 1 << 10;
  static const std::vector<float> table = [] {
    std::vector<float> numbers(kStarts + kWindow);
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(Random(0).at(i).normal());
    return numbers;
  }();
  for (std::int64_t done = 0; done < count; done += kWindow) {
    std::copy_n(table.begin() + random.at(done).below(kStarts), std::min(kWindow, count - done), values + done);
  }
}

}  // namespace rnntlab::harness
