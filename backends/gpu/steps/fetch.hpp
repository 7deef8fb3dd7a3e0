#pragma once

#include "gpu/steps/unroll.hpp"
#include "rnntlab/export.h"

namespace rnntlab::core {

/// Calls `use(i, fetch(i))` for each of this lane's elements below `count`. A lane of a warp does several fetches
/// before it uses any, since it would otherwise wait for memory once for each. So no use may change what a later fetch
/// reads.
template <class Lanes, class Fetch, class Use>
RNNTLAB_HOST_DEVICE void for_each_fetched(const Lanes& lanes, int count, const Fetch& fetch, const Use& use) {
  constexpr int kAtOnce = Lanes::kCount == 1 ? 1 : 8;
  for (int first = lanes.index; first < count; first += kAtOnce * Lanes::kCount) {
    decltype(fetch(0)) fetched[kAtOnce];
    RNNTLAB_UNROLL
    for (int j = 0; j < kAtOnce; ++j)
      fetched[j] = fetch(first + j * Lanes::kCount < count ? first + j * Lanes::kCount : first);
    RNNTLAB_UNROLL
    for (int j = 0; j < kAtOnce; ++j) {
      if (first + j * Lanes::kCount < count) use(first + j * Lanes::kCount, fetched[j]);
    }
  }
}

}  // namespace rnntlab::core
