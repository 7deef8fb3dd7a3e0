#pragma once

#include "ops/joiner/cuda/product.cuh"

// Hopper's asynchronous tensor-core instruction. A *warpgroup* of four warps issues it, and it reads both operands
// straight from shared memory. Only code compiled for sm_90a may include this file.
namespace rnntlab::joiner::cuda {

constexpr int kPanelBytes = kPanelElements * 2;
/// A *slot* of shared memory holds the two panels that one operand gives to one step of a tile.
constexpr int kSlotBytes = 2 * kPanelBytes;
/// The swizzle is a function of the address, and repeats after eight rows of a panel. Slots must be aligned to that.
constexpr int kSwizzleBytes = 8 * kPanelSide * 2;

/// Tells wgmma where an operand starts, how far apart its panels and its groups of eight rows are, and its swizzle.
__device__ __forceinline__ std::uint64_t operand_descriptor(std::uint32_t address) {
  constexpr std::uint64_t kSwizzle128 = 1;
  constexpr std::uint64_t kLayout =
      std::uint64_t{kPanelBytes / 16} << 16U | std::uint64_t{kSwizzleBytes / 16} << 32U | kSwizzle128 << 62U;
  return kLayout | (address & 0x3FFFFU) / 16;
}

#define RNNTLAB_FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define RNNTLAB_SIXTEEN(i) RNNTLAB_FOUR(i), RNNTLAB_FOUR(i + 4), RNNTLAB_FOUR(i + 8), RNNTLAB_FOUR(i + 12)
#define RNNTLAB_WGMMA(type)                                                                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type                        \
               " "                                                                                 \
               "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "           \
               "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "  \
               "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "  \
               "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, " \
               "%64, %65, 1, 1, 1, %66, %66;"                                                      \
               : RNNTLAB_SIXTEEN(0), RNNTLAB_SIXTEEN(16), RNNTLAB_SIXTEEN(32), RNNTLAB_SIXTEEN(48) \
               : "l"(left), "l"(right), "n"(kTransposed ? 1 : 0))

/// Starts to add 16 terms to 64 rows by 128 columns.
template <class Element, bool kTransposed>
__device__ __forceinline__ void wgmma(float (&d)[64], std::uint64_t left, std::uint64_t right) {
  if constexpr (kIsBFloat16<Element>) {
    RNNTLAB_WGMMA("bf16");
  } else {
    RNNTLAB_WGMMA("f16");
  }
}

#undef RNNTLAB_WGMMA
#undef RNNTLAB_SIXTEEN
#undef RNNTLAB_FOUR

/// Keeps the compiler from moving a use of the accumulators across this point, since it cannot see wgmma write them.
__device__ __forceinline__ void pin(Accumulators& results) {
#pragma unroll
  for (auto& half : results.halves) {
#pragma unroll
    for (float& value : half) asm volatile("" : "+f"(value)::"memory");
  }
}

/// Starts one step of a tile. Its slots must stay untouched until `await_steps` has seen it finish.
template <class Element, bool kTransposed>
__device__ __forceinline__ void start_step(Accumulators& results, std::uint32_t left_slot, std::uint32_t right_slot) {
  // In the descriptors' units of 16 bytes. Sixteen terms are part of a stored row, or sixteen whole rows if transposed.
  constexpr int kTermsAdvance = (kTransposed ? 2 * kSwizzleBytes : 32) / 16;
  const std::uint64_t left = operand_descriptor(left_slot);
  const std::uint64_t right = operand_descriptor(right_slot);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int i = 0; i < kPanelSide / 16; ++i) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      wgmma<Element, kTransposed>(results.halves[half], left + half * (kPanelBytes / 16) + i * kTermsAdvance,
                                  right + i * kTermsAdvance);
    }
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until no more than `kRunning` of the steps that this warp started are unfinished.
template <int kRunning>
__device__ __forceinline__ void await_steps() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
}

}  // namespace rnntlab::joiner::cuda
