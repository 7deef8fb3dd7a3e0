#pragma once

#include "ops/joiner/cuda/product.cuh"

// One tile of a product in float32, by a block of four warps. It serves float32 elements, and bfloat16 on sm_75, whose
// tensor cores lack that type. It uses tensor cores only where the caller allows TF32.
//
// Half a step of each operand at a time is widened into shared memory, with one row for each term of the sum.
namespace rnntlab::joiner::cuda {

template <class Element>
class FloatTile {
  static constexpr int kTerms = kPanelSide / 2;
  /// The padding puts four adjacent terms in different banks.
  using Slab = float[kTerms][kTileSide + 8];

 public:
  static constexpr int kSharedBytes = 2 * sizeof(Slab);

  template <class Product>
  __device__ __forceinline__ static void multiply(const Product& product, const Tile& tile, bool allows_tf32,
                                                  Accumulators& results) {
    Slab* slabs = dynamic_shared<Slab>();
#pragma unroll 1
    for (int part = 2 * tile.first_step; part < 2 * tile.end_step; ++part) {
      __syncthreads();
      load<Product::kTransposed>(product.left(), tile.row, part, slabs[0]);
      load<Product::kTransposed>(product.right(), tile.column, part, slabs[1]);
      __syncthreads();
#if __CUDA_ARCH__ >= 800
      if (allows_tf32) {
        multiply_tf32(slabs[0], slabs[1], results);
        continue;
      }
#endif
      multiply_floats(slabs[0], slabs[1], results);
    }
  }

 private:
  template <bool kTransposed>
  __device__ __forceinline__ static void load(const Operand<Element>& operand, int tile, int part, Slab& slab) {
    constexpr int kSidePieces = kTileSide / kPieceSize;
    const int first_term = part % 2 * kTerms;
#pragma unroll
    for (int i = 0; i < kTerms / kPieceSize; ++i) {
      const int side = kTransposed ? threadIdx.x % kSidePieces * kPieceSize : threadIdx.x;
      const int term = i * kPieceSize + (kTransposed ? threadIdx.x / kSidePieces : 0);
      const int offset = kTransposed ? panel_offset(first_term + term, side % kPanelSide)
                                     : panel_offset(side % kPanelSide, first_term + term);
      const Piece piece = Stored<Element>::load(operand.panel(tile, side / kPanelSide, part / 2) + offset).widened();
      if constexpr (kTransposed) {
        Stored<float>::rounded(piece).store(&slab[term][side]);
      } else {
#pragma unroll
        for (int j = 0; j < kPieceSize; ++j) slab[term + j][side] = piece.at[j];
      }
    }
  }

  __device__ static int tile_row(int r) { return Accumulators::row(Tile{}, r); }

  __device__ __forceinline__ static void multiply_floats(const Slab& left, const Slab& right, Accumulators& results) {
#pragma unroll 2
    for (int term = 0; term < kTerms; ++term) {
      float factors[Accumulators::kRows];
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) factors[r] = left[term][tile_row(r)];
#pragma unroll
      for (int block = 0; block < kTileSide / 8; ++block) {
        const auto pair = reinterpret_cast<const float2*>(&right[term][8 * block])[lane() % Accumulators::kRowLanes];
#pragma unroll
        for (int r = 0; r < Accumulators::kRows; ++r) {
          results.at(r, block, 0) += factors[r] * pair.x;
          results.at(r, block, 1) += factors[r] * pair.y;
        }
      }
    }
  }

#if __CUDA_ARCH__ >= 800
  __device__ __forceinline__ static std::uint32_t tf32(float value) {
    std::uint32_t result;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(result) : "f"(value));
    return result;
  }

  __device__ __forceinline__ static void multiply_tf32(const Slab& left, const Slab& right, Accumulators& results) {
#pragma unroll 1
    for (int term = lane() % 4; term < kTerms; term += 8) {
      std::uint32_t a[Accumulators::kRows][2];
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
        a[r][0] = tf32(left[term][tile_row(r)]);
        a[r][1] = tf32(left[term + 4][tile_row(r)]);
      }
#pragma unroll
      for (int block = 0; block < kTileSide / 8; ++block) {
        const int column = 8 * block + lane() / 4;
        const std::uint32_t b[2] = {tf32(right[term][column]), tf32(right[term + 4][column])};
#pragma unroll
        for (int r = 0; r < Accumulators::kRows; r += 2) {
          float* d = &results.at(r, block, 0);
          asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
              "{%0, %1, %2, %3};"
              : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
              : "r"(a[r][0]), "r"(a[r + 1][0]), "r"(a[r][1]), "r"(a[r + 1][1]), "r"(b[0]), "r"(b[1]));
        }
      }
    }
  }
#endif
};

}  // namespace rnntlab::joiner::cuda
