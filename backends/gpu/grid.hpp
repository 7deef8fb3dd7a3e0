#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "rnntlab/export.h"

namespace rnntlab::cuda {

/// What one launch asks of the GPU.
struct Grid {
  std::int64_t blocks;
  int threads;
  std::size_t shared_bytes = 0;  ///< Dynamic shared memory.
  int cluster_blocks = 1;        ///< Along y.
  bool overlaps_previous = false;
  /// Whether its blocks wait for one another. They must then all be on the GPU at once, so it may get fewer.
  bool is_cooperative = false;

  /// Lets the launch proceed while the kernel before it ends, where the GPU can do that. The kernel must call
  /// `await_previous_kernel` before it touches what that one writes or reads.
  Grid overlapping(bool wanted = true) const {
    return {blocks, threads, shared_bytes, cluster_blocks, wanted, is_cooperative};
  }
};

template <class Integer>
RNNTLAB_HOST_DEVICE constexpr Integer ceil_div(Integer count, std::type_identity_t<Integer> size) {
  return (count + size - 1) / size;
}

template <class Integer>
RNNTLAB_HOST_DEVICE constexpr Integer rounded_up(Integer count, int size) {
  return ceil_div(count, size) * size;
}

}  // namespace rnntlab::cuda
