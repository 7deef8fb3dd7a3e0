#pragma once

#include <cstdint>

#include "api/arena.hpp"
#include "gpu/grid.hpp"
#include "gpu/piece.hpp"
#include "gpu/tuning/constants.hpp"
#include "rnntlab/types.hpp"

// How the operands of a product lie in a GPU's memory.
//
// Our own kernels write every operand, so each is stored exactly as the tensor cores want it in shared memory. A matrix
// is padded with zeros, and cut into *panels* of 64 by 64 elements, which follow each other in row-major order. A panel
// is contiguous, so one bulk copy fetches it, with no tensor map and no edge cases for odd sizes.
//
// Within a panel, each row's eight pieces of eight elements are swizzled: piece p of row r is stored in place
// p ^ (r % 8). Eight rows of one piece then fall in different banks. This is wgmma's 128-byte
// swizzle, and both wgmma and ldmatrix can read such a panel transposed as well.
//
// Every stored element has 16 bits. A float32 matrix is stored as three bfloat16 *parts*, which add up to it exactly:
// each holds what the ones before it rounded away. Part i is about 2^(-8i) of the whole, so the six products of parts i
// and j with i + j < 3 give the product to float32's precision. Float16 would need only two parts, but also a scale
// for each row, and a wide range of values would then silently lose bits.
namespace rnntlab::gemm {

using core::kPieceSize;
using core::Piece;
using cuda::ceil_div;
using cuda::kAllLanes;
using cuda::kWarpSize;

constexpr int kPanelSide = 64;
constexpr int kPanelElements = kPanelSide * kPanelSide;

/// A product is computed in *tiles* of 128 by 128 results. Each *step* of a tile adds 64 terms to every result, from
/// two panels of each operand.
constexpr int kTileSide = 128;
constexpr int kTileWarps = 4;
constexpr int kTileThreads = kTileWarps * kWarpSize;

/// Adjacent lanes take the pieces of one row of a panel, so that their accesses fill whole cache lines.
constexpr int kRowLanes = kPanelSide / kPieceSize;
constexpr int kRowsAcrossWarp = kWarpSize / kRowLanes;

constexpr int kFloat32Parts = 3;
/// Two parts hold 16 bits, which is more than TF32 does.
constexpr int kTf32Parts = 2;

RNNTLAB_HOST_DEVICE constexpr int panel_offset(int row, int column) {
  return row * kPanelSide + (column ^ ((row & 7) << 3));
}

struct Matrix {
  std::uint16_t* data;
  std::int64_t part_stride;  ///< Elements from each part to the next.
  int width;                 ///< A whole number of tiles.

  RNNTLAB_HOST_DEVICE std::uint16_t* panel(unsigned down, unsigned across) const {
    return data + (std::int64_t{down} * (static_cast<unsigned>(width) / kPanelSide) + across) * kPanelElements;
  }
  RNNTLAB_HOST_DEVICE std::uint16_t* at(unsigned row, unsigned column) const {
    return panel(row / kPanelSide, column / kPanelSide) +
           panel_offset(static_cast<int>(row % kPanelSide), static_cast<int>(column % kPanelSide));
  }
  /// `row` must start a tile.
  RNNTLAB_HOST_DEVICE Matrix from_row(int row) const { return {data + std::int64_t{row} * width, part_stride, width}; }
};

inline int most_parts(ElementType type) { return type == ElementType::kFloat32 ? kFloat32Parts : 1; }

inline Matrix take_matrix(ElementType type, const core::Count& rows, int width, core::Arena& arena) {
  return {arena.take<std::uint16_t>(rows * width * most_parts(type)), rows.value() * width, width};
}

/// Where a row of a product's right operand is stored. Tensor cores give a thread columns 0, 1, 8, 9, 16, 17, 24 and 25
/// of each 32. Storing rows 0 to 7 in those places gives it eight adjacent results, which it can write as one vector.
RNNTLAB_HOST_DEVICE constexpr int interleaved(int row) {
  return (row & ~0x1E) | ((row & 0x06) << 2) | ((row & 0x18) >> 2);
}

}  // namespace rnntlab::gemm
