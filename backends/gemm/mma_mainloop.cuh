#pragma once

#include "gemm/product.cuh"
#include "gpu/launch.cuh"
#include "gpu/ptx/mma.cuh"

// One tile of a product on mma.sync, by a block of four warps. Each warp computes 32 rows by 128 columns.
//
// A *stage* of shared memory holds the four panels of one step, which is 32 KiB. From sm_80 on, one stage is copied in
// the background while the other is multiplied. sm_75 has no such copies and only 64 KiB, so there a block has one
// stage, and the two blocks of an SM cover each other's loads.
namespace rnntlab::gemm {

template <class Element>
class MmaMainloop {
  static constexpr int kPanelBytes = kPanelElements * sizeof(Element);

 public:
  static constexpr int kStageBytes = 4 * kPanelBytes;

  template <class Product>
  __device__ __forceinline__ static void multiply(const Product& product, const Tile& tile, bool has_two_stages,
                                                  Accumulators& results) {
    const auto stage_of = [&](int i) {
      return cuda::dynamic_shared<std::byte>() + (has_two_stages ? i % 2 * kStageBytes : 0);
    };
    const int steps = Step::count(tile, product.tiling().parts);
    Step next(tile, product.tiling().parts);
    for (int i = 0; i < steps; ++i) {
      if (!has_two_stages || i == 0) {
        __syncthreads();  // Other warps may still be reading the stage.
        load_stage(product, tile, next, stage_of(i));
      }
      cuda::wait_for_copies<0>();
      __syncthreads();
      if (has_two_stages && i + 1 < steps) load_stage(product, tile, next, stage_of(i + 1));
      multiply_stage<Product::kTransposed>(cuda::shared_address(stage_of(i)), results);
    }
  }

 private:
  __device__ __forceinline__ static void load_panel(const void* panel, void* target) {
    constexpr int kVectors = kPanelBytes / sizeof(uint4) / kTileThreads;
    const uint4* from = static_cast<const uint4*>(panel) + threadIdx.x;
    uint4* to = static_cast<uint4*>(target) + threadIdx.x;
    if constexpr (cuda::kTuning.product_stages > 1) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i)
        cuda::copy_async<sizeof(uint4)>(to + i * kTileThreads, from + i * kTileThreads, true);
    } else {
      uint4 vectors[kVectors];
#pragma unroll
      for (int i = 0; i < kVectors; ++i) vectors[i] = from[i * kTileThreads];
#pragma unroll
      for (int i = 0; i < kVectors; ++i) to[i * kTileThreads] = vectors[i];
    }
  }

  /// Loads a step, and moves on to the next.
  template <class Product>
  __device__ __forceinline__ static void load_stage(const Product& product, const Tile& tile, Step& step,
                                                    std::byte* stage) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      load_panel(panel_of<Product::kTransposed>(product.left(), tile.row, half, step.index, step.left_part),
                 stage + half * kPanelBytes);
      load_panel(panel_of<Product::kTransposed>(product.right(), tile.column, half, step.index, step.right_part),
                 stage + (2 + half) * kPanelBytes);
    }
    cuda::end_copy_group();
    step.advance(tile);
  }

  /// Loads four blocks of 8 by 8. Each eight lanes name a block by where it starts: `side` counts the result's rows or
  /// columns within the panel, and `term` counts along the sum.
  template <bool kTransposed>
  __device__ __forceinline__ static cuda::Fragments load_fragments(std::uint32_t panel, int side, int term) {
    return cuda::load_fragments<kTransposed>(
        panel + 2 * (kTransposed ? panel_offset(term + lane() % 8, side) : panel_offset(side + lane() % 8, term)));
  }

  template <bool kTransposed>
  __device__ __forceinline__ static void multiply_stage(std::uint32_t stage, Accumulators& results) {
    // The left operand's four blocks go down and then along the sum. The right operand's go along the sum first.
    const int inner = lane() / 8 % 2 * 8;
    const int outer = lane() / 16 * 8;
#pragma unroll
    for (int term = 0; term < kPanelSide; term += 16) {
      cuda::Fragments left[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        left[half] =
            load_fragments<kTransposed>(stage + half * kPanelBytes, Accumulators::warp() * 16 + inner, term + outer);
      }
#pragma unroll
      for (int column = 0; column < kTileSide; column += 16) {
        const cuda::Fragments right = load_fragments<kTransposed>(stage + (2 + column / kPanelSide) * kPanelBytes,
                                                                  column % kPanelSide + outer, term + inner);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          cuda::mma<Element>(&results.at(2 * half, column / 8, 0), left[half], &right.at[0]);
          cuda::mma<Element>(&results.at(2 * half, column / 8 + 1, 0), left[half], &right.at[2]);
        }
      }
    }
  }
};

}  // namespace rnntlab::gemm
