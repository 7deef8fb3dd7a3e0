#pragma once

#include "gemm/product.cuh"
#include "gpu/launch.cuh"

// One tile of a product without tensor cores, by a block of four warps. It serves a GPU whose tensor cores lack
// bfloat16.
//
// Half a step of each operand at a time is widened into shared memory, with one row for each term of the sum.
namespace rnntlab::gemm {

template <class Element>
class FloatMainloop {
  static constexpr int kTerms = kPanelSide / 2;
  /// The padding puts four adjacent terms in different banks.
  using Slab = float[kTerms][kTileSide + 8];

 public:
  static constexpr int kSharedBytes = 2 * sizeof(Slab);

  template <class Product>
  __device__ __forceinline__ static void multiply(const Product& product, const Tile& tile, Accumulators& results) {
    Slab* slabs = cuda::dynamic_shared<Slab>();
#pragma unroll 1
    for (int half_step = 2 * tile.first_step; half_step < 2 * tile.end_step; ++half_step) {
      __syncthreads();
      load<Product::kTransposed>(product.left(), tile.row, half_step, product.tiling().parts, slabs[0]);
      load<Product::kTransposed>(product.right(), tile.column, half_step, product.tiling().parts, slabs[1]);
      __syncthreads();
      multiply_floats(slabs[0], slabs[1], results);
    }
  }

 private:
  template <bool kTransposed>
  __device__ __forceinline__ static void load(const Matrix& operand, int tile, int half_step, int parts, Slab& slab) {
    constexpr int kSidePieces = kTileSide / kPieceSize;
    const int first_term = half_step % 2 * kTerms;
#pragma unroll
    for (int i = 0; i < kTerms / kPieceSize; ++i) {
      const int side = kTransposed ? threadIdx.x % kSidePieces * kPieceSize : threadIdx.x;
      const int term = i * kPieceSize + (kTransposed ? threadIdx.x / kSidePieces : 0);
      const int offset = kTransposed ? panel_offset(first_term + term, side % kPanelSide)
                                     : panel_offset(side % kPanelSide, first_term + term);
      const Piece piece =
          load_parts<Element>(operand,
                              panel_of<kTransposed>(operand, tile, side / kPanelSide, half_step / 2, 0) + offset, parts)
              .widened();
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
};

}  // namespace rnntlab::gemm
