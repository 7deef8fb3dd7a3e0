#pragma once

#include "gpu/ptx/memory.cuh"

// The barriers and bulk copies of sm_90. libcu++ wraps them as cuda::ptx, but not in the older toolkits that we build
// on.
namespace rnntlab::cuda {

/// A barrier in shared memory. A *phase* of it completes when the expected threads have arrived and the expected bytes
/// have landed. It remembers only the parity of how often that has happened.
struct MemoryBarrier {
  std::uint32_t address;

  __device__ __forceinline__ void initialise(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  /// Counts as this many arrivals. With 0 it does nothing, and takes no branch.
  __device__ __forceinline__ void arrive(int count) const {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0], %1; }" ::"r"(address),
        "r"(count)
        : "memory");
  }
  __device__ __forceinline__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  /// A new barrier counts as having completed the phase before its first, whose parity is 1.
  __device__ __forceinline__ void await(unsigned parity) const {
    asm volatile(
        "{\n"
        ".reg .pred done;\n"
        "retry:\n"
        "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra retry;\n"
        "}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// Global to shared memory, in the background. The barrier counts the bytes as they land.
template <int kBytes>
__device__ __forceinline__ void copy_in_bulk(std::uint32_t shared, const void* global, MemoryBarrier barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared),
               "l"(global), "n"(kBytes), "r"(barrier.address)
               : "memory");
}

/// True in one lane of the warp. Unlike a test of the lane's number, it leaves the warp's values in uniform registers.
__device__ __forceinline__ bool is_elected() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

/// Bulk copies do not see ordinary stores until the threads that made them have passed this fence.
__device__ __forceinline__ void publish_to_bulk_copies() { asm volatile("fence.proxy.async;" ::: "memory"); }

/// For a barrier of the hardware's own, which kThreads threads share. Number 0 is that of __syncthreads.
template <int kThreads>
__device__ __forceinline__ void await_numbered(int number) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(kThreads) : "memory");
}

template <int kThreads>
__device__ __forceinline__ void arrive_at_numbered(int number) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "n"(kThreads) : "memory");
}

}  // namespace rnntlab::cuda
