#pragma once

#include "api/layout.hpp"

namespace rnntlab::core {

/// For each frame, the `width` columns of the lattice that are kept. With a width of 0, all are kept.
struct Ranges {
  IndexArray columns;  ///< (N, T, width)
  int width;

  /// `frame` counts through the whole padded batch. A legal range is consecutive, and lies within the padded lattice.
  RNNTLAB_HOST_DEVICE bool is_legal(std::int64_t frame, int lattice_columns) const {
    const std::int64_t first = columns[frame * width];
    if (first < 0 || first > lattice_columns - width) return false;
    bool is_consecutive = true;
    for (int j = 1; j < width; ++j) is_consecutive &= columns[frame * width + j] == first + j;
    return is_consecutive;
  }
};

}  // namespace rnntlab::core
