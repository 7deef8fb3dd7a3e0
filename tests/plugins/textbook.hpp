#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "rnntlab/plugin.h"
#include "tests/plugins/slips.hpp"

// The textbook float32 losses, each able to make any one of the slips.
namespace rnntlab::tests {

void run_rnnt(const rnntlab_problem& problem, Slip slip);
void run_ctc(const rnntlab_problem& problem, Slip slip);

inline int index_at(rnntlab_indices indices, std::int64_t i) { return static_cast<const int*>(indices.data)[i]; }

inline float log_add(float a, float b) {
  if (a == -INFINITY || b == -INFINITY) return a == -INFINITY ? b : a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

inline float log_sum_exp(const float* row, std::int64_t count, bool subtract_maximum = true) {
  const float maximum = subtract_maximum ? *std::max_element(row, row + count) : 0;
  if (maximum == -INFINITY) return 0;
  float sum = 0;
  for (std::int64_t v = 0; v < count; ++v) sum += std::exp(row[v] - maximum);
  return maximum + std::log(sum);
}

}  // namespace rnntlab::tests
