#pragma once

#include "gemm/product.cuh"
#include "gpu/launch.cuh"
#include "gpu/ptx/barriers.cuh"
#include "gpu/ptx/wgmma.cuh"
#include "gpu/tuning/products.hpp"

// How operands reach wgmma.
//
// One warp of a block is the *producer*. It starts bulk copies into *stages* of shared memory, each of one or more
// slots. Two warpgroups are *consumers*, and multiply. A stage has two barriers. `full` completes when its copies have
// landed, and `empty` when the consumers have released it.
//
// A barrier only remembers the parity of how often it has completed. So a thread may wait for a stage's next use, but
// never for the use after that, which would look like the last one.
namespace rnntlab::gemm {

constexpr int kPanelBytes = kPanelElements * 2;
/// A *slot* of shared memory holds the two panels that one operand gives to one step of a tile.
constexpr int kSlotBytes = 2 * kPanelBytes;
/// The swizzle is a function of the address, and repeats after eight rows of a panel. Slots must be aligned to that.
constexpr int kSwizzleBytes = 8 * kPanelSide * 2;

constexpr int kConsumers = 2;

struct StageBarriers {
  std::uint64_t full;
  std::uint64_t empty;
};

/// The slots and their barriers. Every function is for a whole warp. A step takes only 512 cycles, so what they do
/// for each one is kept to a few instructions.
class Stages {
 public:
  __device__ explicit Stages(StageBarriers* barriers)
      : barriers_(cuda::uniform(cuda::shared_address(barriers))),
        slots_(
            cuda::uniform(cuda::rounded_up(cuda::shared_address(cuda::dynamic_shared<std::byte>()), kSwizzleBytes))) {}

  /// Before a block-wide barrier. A stage is free again after a release from each warp of both consumers.
  __device__ void initialise() const {
    if (lane() >= kSharedSlots) return;
    full(lane()).initialise(1);
    empty(lane()).initialise(kConsumers * kTileWarps);
  }

  /// Waits until the stage's previous use is over. Then one lane announces how many slots it will fill, and calls
  /// `copy`.
  template <class Copy>
  __device__ __forceinline__ void fill(int stage, int parity, int slots, Copy copy) const {
    empty(stage).await(parity ^ 1);
    if (!cuda::is_elected()) return;
    full(stage).arrive_expecting(slots * kSlotBytes);
    copy([&](int slot, const std::uint16_t* panel, std::int64_t to_second_panel) {
      cuda::copy_in_bulk<kPanelBytes>(slots_ + slot * kSlotBytes, panel, full(stage));
      cuda::copy_in_bulk<kPanelBytes>(slots_ + slot * kSlotBytes + kPanelBytes, panel + to_second_panel, full(stage));
    });
  }

  /// In place of a `fill`, this leaves the stage's barriers as if they were new. An odd number of uses gets one more,
  /// with no copies. Initialising them again would do the same, but racecheck then loses the order of the copies.
  __device__ __forceinline__ void rewind(int stage, int parity) const {
    empty(stage).await(parity ^ 1);
    __syncwarp();
    const int uses = lane() == 0 ? parity : 0;
    full(stage).arrive(uses);
    empty(stage).arrive(uses * kConsumers * kTileWarps);
    // PTX requires that some thread sees each phase complete before the next has an arrival.
    full(stage).await(1);
  }

  __device__ __forceinline__ void await_full(int stage, int parity) const { full(stage).await(parity); }
  /// `count` is 0 in all lanes but one.
  __device__ __forceinline__ void release(int stage, int count) const { empty(stage).arrive(count); }

  /// Tells wgmma where an operand starts, how far apart its panels and its groups of eight rows are, and its swizzle.
  /// It counts in units of 16 bytes.
  __device__ __forceinline__ std::uint64_t descriptor(int slot, int offset) const {
    constexpr std::uint32_t kSwizzle128 = 1U << 30U;
    const std::uint32_t first = (slots_ & 0x3FFFFU) / 16 | (kPanelBytes / 16) << 16U;
    return std::uint64_t{kSwizzle128 | kSwizzleBytes / 16} << 32U | (first + slot * (kSlotBytes / 16) + offset / 16);
  }

 private:
  __device__ cuda::MemoryBarrier full(int stage) const {
    return {barriers_ + stage * std::uint32_t{sizeof(StageBarriers)}};
  }
  __device__ cuda::MemoryBarrier empty(int stage) const {
    return {full(stage).address + std::uint32_t{sizeof(std::uint64_t)}};
  }

  std::uint32_t barriers_;
  std::uint32_t slots_;
};

/// A place in a ring of stages, and the parity of the number of times that the ring has gone round.
struct RingPosition {
  int stage = 0;
  int parity = 0;

  __device__ static RingPosition after(int uses, int stages) { return {uses % stages, uses / stages % 2}; }

  __device__ __forceinline__ void advance(int stages) {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }
};

/// The producer ends each mainloop with this, for a ring that starts at stage `first`.
__device__ __forceinline__ void rewind_ring(const Stages& stages, RingPosition ring, int first, int count) {
#pragma unroll 1
  for (int i = 0; i < count; ++i, ring.advance(count)) stages.rewind(first + ring.stage, ring.parity);
}

/// Keeps the compiler from moving a use of the accumulators across this point, since it cannot see wgmma write them.
__device__ __forceinline__ void pin(Accumulators& results) {
#pragma unroll
  for (auto& half : results.halves) {
#pragma unroll
    for (float& value : half) cuda::pin(value);
  }
}

/// Starts one step of a tile. Its slots must stay untouched until `await_wgmma_groups` has seen it finish.
template <class Element, bool kTransposed>
__device__ __forceinline__ void start_step(Accumulators& results, const Stages& stages, int left_slot, int right_slot) {
  // Sixteen terms are part of a stored row, or sixteen whole rows if transposed.
  constexpr int kTermsBytes = kTransposed ? 2 * kSwizzleBytes : 32;
  cuda::begin_wgmma_group();
#pragma unroll
  for (int i = 0; i < kPanelSide / 16; ++i) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      cuda::wgmma<Element, kTransposed>(results.halves[half],
                                        stages.descriptor(left_slot, half * kPanelBytes + i * kTermsBytes),
                                        stages.descriptor(right_slot, i * kTermsBytes));
    }
  }
  cuda::end_wgmma_group();
}

}  // namespace rnntlab::gemm
