#pragma once

#include "ops/joiner/cuda/pieces.cuh"
#include "ops/joiner/cuda/threads.cuh"

// What the kernels that multiply have in common with the products that they compute.
//
// A *product* says what its operands are, how many tiles it has, and what becomes of a finished tile. A kernel says how
// the operands reach the tensor cores. There are four products and three kernels, and they meet in `Accumulators`:
// every kernel leaves a tile's results in the registers of 128 threads in the same way.
//
// A product has these members:
//     kTransposed        whether the sum runs down the stored rows of both operands, and not along them
//     left(), right()    the operands that give the result its rows and its columns
//     tiling()
//     prefetch(tile)     what `finish` needs from memory; a kernel may ask for it before it multiplies
//     finish(tile, prefetched, accumulators)
namespace rnntlab::joiner::cuda {

template <class Element>
struct Operand {
  const Element* data;
  std::int64_t side_stride;  ///< Elements between panels that are adjacent along the result's rows or columns.
  std::int64_t step_stride;  ///< Elements between panels that are adjacent along the sum.

  /// For a matrix with `width` elements in each stored row.
  template <bool kTransposed>
  __device__ static Operand of(const void* matrix, int width) {
    const std::int64_t down = std::int64_t{width} * kPanelSide;
    return {static_cast<const Element*>(matrix), kTransposed ? kPanelElements : down,
            kTransposed ? down : kPanelElements};
  }

  /// One of the two panels that a tile needs in a step.
  __device__ const Element* panel(int tile, int half, int step) const {
    return data + (2 * tile + half) * side_stride + step * step_stride;
  }
};

struct Tile {
  int row;  ///< In tiles, as is the column.
  int column;
  int split;
  int first_step;
  int end_step;
};

/// A block takes an *item* at a time, which is `kStack` tiles in a column, or one split of their sum. Adjacent items
/// share their left operand, so blocks that run together find it in the L2 cache.
struct Tiling {
  int rows = 0;  ///< In tiles, as are the columns.
  int columns = 0;
  int steps = 0;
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
    return tile.row * kTileSide + r / 2 * kPanelSide + warp() * 16 + r % 2 * 8 + lane() / kRowLanes;
  }

  /// Result e, 0 or 1, of row r in the tile's columns 8 * block to 8 * block + 7.
  __device__ __forceinline__ float& at(int r, int block, int e) { return halves[r / 2][4 * block + 2 * (r % 2) + e]; }

  // If the right operand's rows are interleaved, each row holds four pieces of adjacent columns.

  __device__ static int first_column(const Tile& tile, int piece) {
    return tile.column * kTileSide + piece * kPieceStride + lane() % kRowLanes * kPieceSize;
  }

  __device__ __forceinline__ Piece piece(int r, int p) {
    Piece result;
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) result.at[i] = at(r, 4 * p + i / 2, i % 2);
    return result;
  }
};

/// Stands in for the second product of a kernel that has only one.
struct NoProduct {};

/// Calls `visit(product, tile)` for each of this block's items of one or two products.
///
/// The first product's items are few and long, and are dealt in turn. That may leave some blocks an item short. Those
/// blocks first take enough of the second product's short items to catch up, and the rest are dealt to all in turn.
template <int kStack, class First, class Second, class Visit>
__device__ __forceinline__ void for_each_item(const Plan& plan, int rows, Visit visit) {
  const int blocks = gridDim.x;
  const int block = blockIdx.x;
  const First first{plan, rows};
  const Tiling long_work = first.tiling();
  for (int item = block; item < long_work.items<kStack>(); item += blocks) {
    const Tile tile = long_work.tile<kStack>(item);
    if (tile.first_step < tile.end_step) visit(first, tile);
  }
  if constexpr (!std::is_same_v<Second, NoProduct>) {
    const Second second{plan, rows};
    const Tiling short_work = second.tiling();
    const int items = short_work.items<kStack>();
    const int busier = long_work.items<kStack>() % blocks;
    const int idler = blocks - busier;
    const int short_cost = short_work.steps + kTileOverheadSteps;
    const int lag = (long_work.steps / long_work.splits + kTileOverheadSteps + short_cost / 2) / short_cost;
    const int catching_up = busier == 0 ? 0 : min(items, idler * lag);
    const int first_shared = catching_up + blocks - 1 - block;
    int item = block >= busier && block - busier < catching_up ? block - busier : first_shared;
    while (item < items) {
      visit(second, short_work.tile<kStack>(item));
      item = item >= catching_up ? item + blocks : item + idler < catching_up ? item + idler : first_shared;
    }
  }
}

}  // namespace rnntlab::joiner::cuda
