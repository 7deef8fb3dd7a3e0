#pragma once

#include <cooperative_groups.h>

#include "gemm/schedule.cuh"
#include "gpu/launch.cuh"

// A *job* is products, and the work before and after them, in one launch.
//
// A loss that stores no logits goes through its rows in chunks. Each chunk's operand must be built before its product,
// and its results summed afterwards. That work only moves memory, and the tensor cores would idle meanwhile. So a job
// is cut into *phases*, and each phase has the tiles of one chunk and the *chores* of its neighbours:
//
//     phase       0          1          2          3
//     tiles                  chunk 0    chunk 1
//     chores      build 0    build 1    sum 0      sum 1
//
// A chore is work for one warp. Nothing in a phase depends on anything else in it, and all the blocks wait for one
// another between phases. The number of phases is found on the device, so the host need not know how many rows there
// are. Which warp does a chore varies from run to run, so a chore's results must not depend on that.
//
// A job has these members:
//     Element, Arguments             the type of its operands, and what the launch passes to its constructor
//     has_phase(phase)               phases count from 0
//     multiply(phase, mainloops)     may make one call of `mainloops.one(product)` or `mainloops.two(a, b)`
//     do_chores(phase, chores)       calls `chores.for_each` for each kind of chore
namespace rnntlab::gemm {

/// Hands a warp its chores. `claim()` gives the number of its next one, counted through all of the phase's lists.
template <class Claim>
class Chores {
 public:
  __device__ explicit Chores(Claim claim) : claim_(claim), next_(claim_()) {}

  /// Calls `chore(i)` in the whole warp, for its share of the numbers below `count`.
  template <class Chore>
  __device__ __forceinline__ void for_each(std::int64_t count, Chore chore) {
#pragma unroll 1
    for (; next_ - passed_ < count; next_ = claim_()) chore(next_ - passed_);
    passed_ += count;
  }

 private:
  Claim claim_;
  std::int64_t next_;
  std::int64_t passed_ = 0;
};

/// For chores that are few, long and unequal. A warp of any block takes the next, so that no block is left with more
/// than the others. `claimed` must be 0 when the phase begins.
template <class Chore>
__device__ __forceinline__ void for_each_in_grid(unsigned long long* claimed, std::int64_t count, Chore chore) {
#pragma unroll 1
  while (true) {
    const auto next = static_cast<std::int64_t>(cuda::uniform(lane() == 0 ? atomicAdd(claimed, 1) : 0));
    if (next >= count) return;
    chore(next);
  }
}

/// For every thread of the grid.
__device__ __forceinline__ void end_phase() { cooperative_groups::this_grid().sync(); }

}  // namespace rnntlab::gemm
