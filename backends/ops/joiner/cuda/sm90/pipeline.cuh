#pragma once

#include "ops/joiner/cuda/sm90/wgmma.cuh"

// How operands reach a wgmma kernel's shared memory.
//
// A block has three warpgroups. The first is the *producer*: single threads of it start bulk copies into *stages*, each
// of one or more slots. The other two are *consumers*, and multiply. A stage has two barriers. `full` completes when
// its copies have landed, and `empty` when its consumer warps have released it.
//
// A barrier only remembers the parity of how often it has completed. So a thread may wait for a stage's next use, but
// never for the use after that, which would look like the last one.
namespace rnntlab::joiner::cuda {

constexpr int kConsumers = 2;
constexpr int kPipelineThreads = (1 + kConsumers) * kTileThreads;
constexpr int kPipelineSharedBytes = kSharedSlots * kSlotBytes + kSwizzleBytes;

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ std::uint32_t slot_address(int slot) {
  return rounded_up(shared_address(dynamic_shared<std::byte>()), kSwizzleBytes) + slot * kSlotBytes;
}

class StageBarriers {
 public:
  /// For one thread, before a block-wide barrier.
  __device__ void initialise(int releasing_warps) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(&full_)) : "memory");
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(&empty_)), "r"(releasing_warps)
                 : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  /// Waits until the stage's previous use is over, and announces how many slots will be loaded.
  __device__ __forceinline__ void acquire(int parity, int slots) {
    await(empty_, parity ^ 1);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&full_)),
                 "r"(slots * kSlotBytes)
                 : "memory");
  }

  template <class Element>
  __device__ __forceinline__ void load(int slot, const Operand<Element>& operand, int tile, int step) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                       slot_address(slot) + half * kPanelBytes),
                   "l"(operand.panel(tile, half, step)), "n"(kPanelBytes), "r"(shared_address(&full_))
                   : "memory");
    }
  }

  __device__ __forceinline__ void await_full(int parity) { await(full_, parity); }

  /// For a whole warp, which counts as this many warps.
  __device__ __forceinline__ void release(int warps = 1) {
    if (lane() != 0 || warps == 0) return;
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&empty_)), "r"(warps) : "memory");
  }

 private:
  __device__ __forceinline__ static void await(std::uint64_t& barrier, int parity) {
    asm volatile(
        "{\n"
        ".reg .pred done;\n"
        "retry:\n"
        "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra retry;\n"
        "}" ::"r"(shared_address(&barrier)),
        "r"(parity)
        : "memory");
  }

  std::uint64_t full_;
  std::uint64_t empty_;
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

/// -1 in the producer. The shuffle shows the compiler that a warp agrees on it, so descriptors stay in uniform
/// registers.
__device__ __forceinline__ int consumer_index() {
  return __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x) / kTileThreads, 0) - 1;
}

// The producer hands most of its registers to the consumers, each of which holds a whole tile.
__device__ __forceinline__ void become_producer() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
}
__device__ __forceinline__ void become_consumer() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kConsumerRegisters));
}

}  // namespace rnntlab::joiner::cuda
