#pragma once

#include "gemm/product.cuh"
#include "ops/linear_ctc/cuda/plan.hpp"

namespace rnntlab::linear_ctc::cuda {

using gemm::Accumulators;
using gemm::Tile;
using gemm::Tiling;

/// Exponentials of at most 1 are stored times this, so that float16 keeps the small ones.
template <class Element>
constexpr float kStoredScale = std::is_same_v<Element, __half> ? 0x1p15F : 1.0F;

template <class Element>
__device__ __forceinline__ int parts_of(const Plan& plan) {
  return std::is_same_v<Element, float> ? plan.state->float32_parts : 1;
}

/// Only float16 has a gradient scale other than 1.
template <class Element>
__device__ __forceinline__ Piece unscaled(const Piece& sums, float gradient_scale) {
  const float factor = std::is_same_v<Element, __half> ? __frcp_rn(gradient_scale) : 1.0F;
  return mapped(sums, [&](float sum) { return sum * factor; });
}

__device__ __forceinline__ float* own_gradients_of(const Plan& plan, int row) {
  return plan.own_gradients + std::int64_t{row} * plan.lattice.width;
}

/// The low eight `bits` say which classes of a piece are own ones, and `gradients` starts with the first of those.
__device__ __forceinline__ void replace_own(const float* gradients, unsigned bits, Piece& piece) {
#pragma unroll
  for (int i = 0; i < kPieceSize; ++i) {
    if ((bits >> i & 1) != 0) piece.at[i] = __ldg(gradients + __popc(bits & ((1U << i) - 1)));
  }
}

struct Slab {
  int block;
  int first_row;
  int rows;       ///< Without those that fill up the last tile.
  int slot_tile;  ///< The tile of rows at which its slot starts.
  bool ends_block;

  __device__ int row_tiles() const { return ceil_div(rows, kTileSide); }
  __device__ int first_class(const Plan& plan) const { return block * plan.block_classes(); }
  __device__ int class_tiles(const Plan& plan) const {
    return min(plan.cuts.block_tiles, plan.class_tiles() - block * plan.cuts.block_tiles);
  }

  /// The exponentials, and later the gradients of the logits.
  __device__ Matrix values(const Plan& plan) const { return plan.slabs.from_row(slot_tile * kTileSide); }

  // Rows and tiles count within the slab, in these two.
  __device__ TileNotes& notes(const Plan& plan, int row_tile, int class_tile) const {
    return plan.notes[std::int64_t{slot_tile + row_tile} * plan.cuts.block_tiles + class_tile];
  }
  __device__ RowSum& row_sum(const Plan& plan, unsigned row, int class_tile) const {
    return notes(plan, row / kTileSide, class_tile).kept.row_sums[row % kTileSide];
  }

  __device__ Matrix transposed_weight(const Plan& plan) const {
    return plan.transposed_weight.from_row(block % 2 * plan.padded_hidden_size);
  }
  __device__ float* weight_sums(const Plan& plan, int split) const {
    return plan.weight_sums + (block % 2 * plan.cuts.weight_splits + split) * plan.block_elements();
  }
};

/// The frames of a thread's rows in a tile.
struct TileFrames {
  Frame at[Accumulators::kRows];

  __device__ __forceinline__ TileFrames(const Plan& plan, const Slab& slab, const Tile& tile) {
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) at[r] = plan.frames[slab.first_row + Accumulators::row(tile, r)];
  }
};

/// The slabs of the live rows, block by block. Slab s has slot s modulo the slots. Fewer live rows make smaller slabs,
/// and so more slots.
class Slabs {
 public:
  __device__ explicit Slabs(const Plan& plan)
      : rows_(uniform(max(plan.state->rows, 1))),
        chunks_(ceil_div(rows_, plan.cuts.chunk_tiles * kTileSide)),
        chunk_tiles_(min(ceil_div(rows_, kTileSide), plan.cuts.chunk_tiles)),
        count_(chunks_ * plan.cuts.blocks),
        slots_(min(plan.cuts.slots * plan.cuts.chunk_tiles / chunk_tiles_, count_)) {}

  __device__ int count() const { return count_; }
  __device__ int slots() const { return slots_; }
  __device__ bool has(int s) const { return s >= 0 && s < count_; }

  /// Every split has some of the first chunk's rows, and so begins its sums.
  __device__ int weight_splits(const Plan& plan) const { return min(plan.cuts.weight_splits, chunk_tiles_); }

  __device__ Slab operator[](int s) const {
    const int chunk = s % chunks_;
    const int first_row = chunk * chunk_tiles_ * kTileSide;
    return {s / chunks_, first_row, min(rows_ - first_row, chunk_tiles_ * kTileSide), s % slots_ * chunk_tiles_,
            chunk + 1 == chunks_};
  }

 private:
  int rows_;
  int chunks_;
  int chunk_tiles_;
  int count_;
  int slots_;
};

}  // namespace rnntlab::linear_ctc::cuda
