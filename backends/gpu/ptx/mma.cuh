#pragma once

#include "gpu/ptx/memory.cuh"
#include "gpu/stored.cuh"

// The tensor-core instruction that a single warp issues. Before sm_80 it has only float16.
namespace rnntlab::cuda {

/// A lane's part of four blocks of 8 by 8.
struct Fragments {
  std::uint32_t at[4];
};

/// Adds 16 terms to 16 rows by 8 columns.
template <class Element>
__device__ __forceinline__ void mma(float* d, const Fragments& a, const std::uint32_t* b) {
#if __CUDA_ARCH__ >= 800
#define RNNTLAB_MMA(type)                                    \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "  \
      "{%0, %1, %2, %3};"                                    \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])       \
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kIsBFloat16<Element>) {
    RNNTLAB_MMA("bf16");
  } else {
    RNNTLAB_MMA("f16");
  }
#undef RNNTLAB_MMA
#else
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a.at[2 * i]), "r"(a.at[2 * i + 1]), "r"(b[i]));
  }
#endif
}

/// Loads four blocks of 8 by 8 from shared memory. Each eight lanes give the addresses of one block's rows.
template <bool kTransposed>
__device__ __forceinline__ Fragments load_fragments(std::uint32_t row) {
  Fragments f;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                 : "r"(row)
                 : "memory");
  }
  return f;
}

}  // namespace rnntlab::cuda
