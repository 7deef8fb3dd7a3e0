#pragma once

#include <algorithm>

#include "harness/cases/row_order.hpp"
#include "harness/parallel.hpp"
#include "harness/run/buffer.hpp"

// Moves a tensor of any size to or from a device, through a small piece of host memory.
namespace rnntlab::harness {

enum class Direction { kToDevice, kFromDevice };

/// Cuts `part` of a buffer of `rows` rows into pieces that fit the staging memory. Calls `work(first row, rows, staged
/// bytes)` for runs of each piece's rows on several threads, before the piece is uploaded or after it is downloaded.
/// `row_cost` is about how many elements `work` handles for one row.
template <class Work>
void through_staging(Device& device, const Buffer& buffer, Direction direction, std::int64_t rows, RowSpan part,
                     std::int64_t row_cost, const Work& work) {
  constexpr std::int64_t kElementsPerTask = 1 << 14;
  if (buffer.bytes() == 0) return;
  const std::size_t row_bytes = buffer.bytes() / rows;
  const std::span<std::byte> staging = device.staging(row_bytes);
  const auto rows_per_piece = static_cast<std::int64_t>(staging.size() / row_bytes);
  const std::int64_t rows_per_task = std::max<std::int64_t>(1, kElementsPerTask / row_cost);
  for (std::int64_t first = part.first; first < part.first + part.count; first += rows_per_piece) {
    const std::int64_t count = std::min(rows_per_piece, part.first + part.count - first);
    std::byte* const remote = buffer.data() + first * row_bytes;
    if (direction == Direction::kFromDevice) device.copy(staging.data(), remote, count * row_bytes);
    parallel_for((count + rows_per_task - 1) / rows_per_task, count > rows_per_task, [&](std::int64_t task) {
      const std::int64_t offset = task * rows_per_task;
      work(first + offset, std::min(rows_per_task, count - offset), staging.data() + offset * row_bytes);
    });
    if (direction == Direction::kToDevice) device.copy(remote, staging.data(), count * row_bytes);
  }
}

}  // namespace rnntlab::harness
