#pragma once

#include <algorithm>
#include <cstdint>

namespace rnntlab::cpu {

/// Calls `visit(row)` for each of `rows` rows, in tasks of enough work to be worth a thread.
template <class Visit>
void for_each_row(std::int64_t rows, std::int64_t elements_per_row, const Visit& visit) {
  constexpr std::int64_t kElementsPerTask = 1 << 14;
  const std::int64_t rows_per_task = std::max<std::int64_t>(1, kElementsPerTask / elements_per_row);
#pragma omp parallel for schedule(dynamic, rows_per_task) if (rows > rows_per_task)
  for (std::int64_t row = 0; row < rows; ++row) visit(row);
}

}  // namespace rnntlab::cpu
