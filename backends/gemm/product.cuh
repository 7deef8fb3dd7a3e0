#pragma once

#include "gemm/parts.cuh"

// A *product* says what its operands are, how many tiles it has, and what becomes of a finished tile, which is its
// *epilogue*. A *mainloop* brings the operands to the tensor cores. They meet in `Accumulators`: every mainloop leaves
// a tile's results in the registers of 128 threads in the same way.
//
// A product has these members:
//     kTransposed        whether the sum runs down the stored rows of both operands, and not along them
//     left(), right()    the operands that give the result its rows and its columns
//     tiling()
//     prefetch(tile)     what `finish` needs from memory; a mainloop may ask for it before it multiplies
//     finish(tile, prefetched, accumulators)
namespace rnntlab::gemm {

struct Tile {
  int row;  ///< In tiles, as is the column.
  int column;
  int split;
  int first_step;
  int end_step;
};

struct NothingPrefetched {};

/// A block takes an *item* at a time, which is `kStack` tiles in a column, or one split of their sum. Adjacent items
/// share their left operand, so blocks that run together find it in the L2 cache.
struct Tiling {
  int rows = 0;  ///< In tiles, as are the columns.
  int columns = 0;
  int steps = 0;
  int parts = 1;  ///< Of each operand.
  int splits = 1;

  template <int kStack>
  __device__ int items() const {
    return ceil_div(rows, kStack) * columns * splits;
  }

  /// The top tile of an item. A split may have no steps.
  template <int kStack>
  __device__ Tile tile(int item) const {
    const int stacks = ceil_div(rows, kStack);
    const int split = item / columns / stacks;
    return {item / columns % stacks * kStack, item % columns, split, steps * split / splits,
            steps * (split + 1) / splits};
  }
};

/// One of a tile's steps. With parts, the tile makes all its steps for each pair of them. The smallest pairs come
/// first, since tensor cores round each addition toward zero, at the scale of the sum so far.
struct Step {
  int index;
  int left_part;
  int right_part = 0;

  __device__ Step(const Tile& tile, int parts) : index(tile.first_step), left_part(parts - 1) {}
  __device__ static int count(const Tile& tile, int parts) {
    return (tile.end_step - tile.first_step) * (parts * (parts + 1) / 2);
  }

  __device__ __forceinline__ void advance(const Tile& tile) {
    if (++index < tile.end_step) return;
    index = tile.first_step;
    const bool ends_order = left_part == 0;
    left_part = ends_order ? right_part - 1 : left_part - 1;
    right_part = ends_order ? 0 : right_part + 1;
  }
};

/// One of the two panels that an operand gives to a step. `side` is the tile's row or its column.
template <bool kTransposed>
__device__ __forceinline__ const std::uint16_t* panel_of(const Matrix& operand, int side, int half, int step,
                                                         int part) {
  return (kTransposed ? operand.panel(step, 2 * side + half) : operand.panel(2 * side + half, step)) +
         part * operand.part_stride;
}

/// A thread's 128 results. They lie in four rows of the tile, and lanes 4i to 4i + 3 share the same four rows.
///
/// Each half of the tile's rows has the layout of one wgmma. In a half, warp w has rows 16w to 16w + 15. In each eight
/// columns of those, it has the layout of one mma: lane 4i + j holds columns 2j and 2j + 1 of row i, and then those of
/// row i + 8.
struct Accumulators {
  static constexpr int kRows = 4;
  static constexpr int kPieces = 4;
  static constexpr int kRowLanes = 4;
  static constexpr int kPieceStride = kRowLanes * kPieceSize;

  float halves[2][64] = {};

  __device__ static int warp() { return threadIdx.x % kTileThreads / kWarpSize; }

  /// The row of the whole result that is this thread's row r.
  __device__ static int row(const Tile& tile, int r) {
    return tile.row * kTileSide + warp() * 16 + lane() / kRowLanes + row_distance(r);
  }
  /// From its row 0.
  __device__ static int row_distance(int r) { return r / 2 * kPanelSide + r % 2 * 8; }

  /// Result e, 0 or 1, of row r in the tile's columns 8 * block to 8 * block + 7.
  __device__ __forceinline__ float& at(int r, int block, int e) { return halves[r / 2][4 * block + 2 * (r % 2) + e]; }

  /// If the right operand's rows are not interleaved, the results come in pairs. This calls `visit(place, pair)` with
  /// each one's place in a row-major result.
  template <class Visit>
  __device__ __forceinline__ void for_each_pair(const Tile& tile, float* result, int stride, Visit visit) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      float* first = result + std::int64_t{row(tile, r)} * stride + tile.column * kTileSide + lane() % kRowLanes * 2;
#pragma unroll
      for (int block = 0; block < kTileSide / 8; ++block)
        visit(first + 8 * block, float2{at(r, block, 0), at(r, block, 1)});
    }
  }

  /// Or the four lanes of a row can exchange their pairs, for the piece that interleaving would have given. This
  /// transposes four pairs by four lanes, one bit of the lane's number at a time.
  __device__ __forceinline__ Piece exchanged_piece(int r, int p) {
    Piece own = piece(r, p);
#pragma unroll
    for (int bit = 1; bit < kRowLanes; bit *= 2) {
      const bool is_upper = (lane() & bit) != 0;
#pragma unroll
      for (int i = 0; i < kPieceSize; ++i) {
        if ((i / 2 & bit) != 0) continue;
        const float got = __shfl_xor_sync(kAllLanes, is_upper ? own.at[i] : own.at[i + 2 * bit], bit);
        own.at[i] = is_upper ? got : own.at[i];
        own.at[i + 2 * bit] = is_upper ? own.at[i + 2 * bit] : got;
      }
    }
    return own;
  }

  // If the right operand's rows are interleaved, each row holds four pieces of adjacent columns.

  __device__ static int first_column(const Tile& tile, int piece) {
    return tile.column * kTileSide + piece * kPieceStride + lane() % kRowLanes * kPieceSize;
  }

  /// Where such a piece lies in a matrix. All 16 are at fixed distances from four places.
  __device__ __forceinline__ static std::uint16_t* place(const Matrix& matrix, const Tile& tile, int r, int p) {
    return matrix.at(row(tile, r & 2), first_column(tile, p % 2)) + r % 2 * 8 * kPanelSide + p / 2 * kPanelElements;
  }

  __device__ __forceinline__ void add(int r, int p, const Piece& terms) {
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) at(r, 4 * p + i / 2, i % 2) += terms.at[i];
  }

  __device__ __forceinline__ Piece piece(int r, int p) {
    Piece result;
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) result.at[i] = at(r, 4 * p + i / 2, i % 2);
    return result;
  }
};

}  // namespace rnntlab::gemm
