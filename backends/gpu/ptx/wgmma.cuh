#pragma once

#include "gpu/ptx/memory.cuh"
#include "gpu/stored.cuh"

// Hopper's asynchronous tensor-core instruction. A *warpgroup* of four warps issues it, and it reads both operands
// straight from shared memory. Only code compiled for sm_90a may include this file.
namespace rnntlab::cuda {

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

/// Comes before the first of a group of them.
__device__ __forceinline__ void begin_wgmma_group() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void end_wgmma_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until no more than `kRunning` of the groups that this warp started are unfinished.
template <int kRunning>
__device__ __forceinline__ void await_wgmma_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
}

/// For a whole warpgroup. The second waits until other warpgroups of the block have given up enough.
template <int kRegisters>
__device__ __forceinline__ void lower_registers_to() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void raise_registers_to() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace rnntlab::cuda
