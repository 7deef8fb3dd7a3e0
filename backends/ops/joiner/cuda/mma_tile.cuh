#pragma once

#include "ops/joiner/cuda/mma.cuh"
#include "ops/joiner/cuda/product.cuh"

// One tile of a 16-bit product on mma.sync, by a block of four warps. Each warp computes 32 rows by 128 columns.
//
// A *stage* of shared memory holds the four panels of one step, which is 32 KiB. From sm_80 on, one stage is copied in
// the background while the other is multiplied. sm_75 has no such copies and only 64 KiB, so there a block has one
// stage, and the two blocks of an SM cover each other's loads.
namespace rnntlab::joiner::cuda {

template <class Element>
class MmaTile {
  static constexpr int kPanelBytes = kPanelElements * sizeof(Element);

 public:
  static constexpr int kStageBytes = 4 * kPanelBytes;

  template <class Product>
  __device__ __forceinline__ static void multiply(const Product& product, const Tile& tile, bool has_two_stages,
                                                  Accumulators& results) {
    const auto memory = static_cast<std::uint32_t>(__cvta_generic_to_shared(dynamic_shared<std::byte>()));
    const auto stage_of = [&](int step) { return memory + (has_two_stages ? step % 2 * kStageBytes : 0); };
    for (int step = tile.first_step; step < tile.end_step; ++step) {
      if (!has_two_stages || step == tile.first_step) {
        __syncthreads();  // Other warps may still be reading the stage.
        load_stage(product, tile, step, stage_of(step));
      }
#if __CUDA_ARCH__ >= 800
      asm volatile("cp.async.wait_all;" ::: "memory");
#endif
      __syncthreads();
      if (has_two_stages && step + 1 < tile.end_step) load_stage(product, tile, step + 1, stage_of(step + 1));
      multiply_stage<Product::kTransposed>(stage_of(step), results);
    }
  }

 private:
  __device__ __forceinline__ static void load_panel(const Element* panel, std::uint32_t target) {
    constexpr int kVectors = kPanelBytes / sizeof(uint4) / kTileThreads;
    const uint4* source = reinterpret_cast<const uint4*>(panel) + threadIdx.x;
    target += threadIdx.x * sizeof(uint4);
#if __CUDA_ARCH__ >= 800
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target + i * kTileThreads * 16),
                   "l"(source + i * kTileThreads)
                   : "memory");
    }
#else
    uint4 vectors[kVectors];
#pragma unroll
    for (int i = 0; i < kVectors; ++i) vectors[i] = source[i * kTileThreads];
#pragma unroll
    for (int i = 0; i < kVectors; ++i)
      static_cast<uint4*>(__cvta_shared_to_generic(target))[i * kTileThreads] = vectors[i];
#endif
  }

  template <class Product>
  __device__ __forceinline__ static void load_stage(const Product& product, const Tile& tile, int step,
                                                    std::uint32_t stage) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      load_panel(product.left().panel(tile.row, half, step), stage + half * kPanelBytes);
      load_panel(product.right().panel(tile.column, half, step), stage + (2 + half) * kPanelBytes);
    }
  }

  /// Loads four blocks of 8 by 8. Each eight lanes name a block by where it starts: `side` counts the result's rows or
  /// columns within the panel, and `term` counts along the sum.
  template <bool kTransposed>
  __device__ __forceinline__ static Fragments load_fragments(std::uint32_t panel, int side, int term) {
    Fragments f;
    if constexpr (kTransposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                   : "r"(panel + 2 * panel_offset(term + lane() % 8, side))
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                   : "r"(panel + 2 * panel_offset(side + lane() % 8, term))
                   : "memory");
    }
    return f;
  }

  template <bool kTransposed>
  __device__ __forceinline__ static void multiply_stage(std::uint32_t stage, Accumulators& results) {
    // The left operand's four blocks go down and then along the sum. The right operand's go along the sum first.
    const int inner = lane() / 8 % 2 * 8;
    const int outer = lane() / 16 * 8;
#pragma unroll
    for (int term = 0; term < kPanelSide; term += 16) {
      Fragments left[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        left[half] =
            load_fragments<kTransposed>(stage + half * kPanelBytes, Accumulators::warp() * 16 + inner, term + outer);
      }
#pragma unroll
      for (int column = 0; column < kTileSide; column += 16) {
        const Fragments right = load_fragments<kTransposed>(stage + (2 + column / kPanelSide) * kPanelBytes,
                                                            column % kPanelSide + outer, term + inner);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          mma<Element>(&results.at(2 * half, column / 8, 0), left[half], &right.at[0]);
          mma<Element>(&results.at(2 * half, column / 8 + 1, 0), left[half], &right.at[2]);
        }
      }
    }
  }
};

}  // namespace rnntlab::joiner::cuda
