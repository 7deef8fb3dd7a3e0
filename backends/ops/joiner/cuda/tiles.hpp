#pragma once

#include <cstdint>

#include "gpu/grid.hpp"
#include "gpu/tuning/constants.hpp"
#include "rnntlab/export.h"

// How the operands of the products lie in the workspace.
//
// Our own kernels write every operand, so each is stored exactly as the tensor cores want it in shared memory. A matrix
// is padded with zeros, and cut into *panels* of 64 by 64 elements, which follow each other in row-major order. A panel
// is contiguous, so one bulk copy fetches it, with no tensor map and no edge cases for odd H or V.
//
// Within a panel, each row's eight pieces of eight elements are swizzled: piece p of row r is stored in place
// p ^ (r % 8). Eight rows of one piece then fall in different banks. For 16-bit elements this is wgmma's 128-byte
// swizzle, and both wgmma and ldmatrix can read such a panel transposed as well.
namespace rnntlab::joiner::cuda {

using rnntlab::cuda::ceil_div;
using rnntlab::cuda::kAllLanes;
using rnntlab::cuda::kWarpSize;

constexpr int kPanelSide = 64;
constexpr int kPanelElements = kPanelSide * kPanelSide;

/// A product is computed in *tiles* of 128 by 128 results. Each *step* of a tile adds 64 terms to every result, from
/// two panels of each operand.
constexpr int kTileSide = 128;
constexpr int kTileWarps = 4;
constexpr int kTileThreads = kTileWarps * kWarpSize;

template <class Integer>
RNNTLAB_HOST_DEVICE constexpr Integer rounded_up(Integer count, int size) {
  return ceil_div(count, size) * size;
}

RNNTLAB_HOST_DEVICE constexpr int panel_offset(int row, int column) {
  return row * kPanelSide + (column ^ ((row & 7) << 3));
}

/// The place of an element in a matrix of panels, whose padded rows hold `width` elements.
RNNTLAB_HOST_DEVICE constexpr std::int64_t matrix_offset(unsigned row, unsigned column, unsigned width) {
  const std::int64_t panel = std::int64_t{row / kPanelSide} * (width / kPanelSide) + column / kPanelSide;
  return panel * kPanelElements +
         panel_offset(static_cast<int>(row % kPanelSide), static_cast<int>(column % kPanelSide));
}

/// Where a row of a product's right operand is stored. Tensor cores give a thread columns 0, 1, 8, 9, 16, 17, 24 and 25
/// of each 32. Storing rows 0 to 7 in those places gives it eight adjacent results, which it can write as one vector.
RNNTLAB_HOST_DEVICE constexpr int interleaved(int row) {
  return (row & ~0x1E) | ((row & 0x06) << 2) | ((row & 0x18) >> 2);
}

}  // namespace rnntlab::joiner::cuda
