#pragma once

#include "ops/joiner/cuda/sm90/pipeline.cuh"

// The schedule of one block of the alternating kernel.
namespace rnntlab::joiner::cuda {

/// A consumer builds a *slice* of rows at a time.
constexpr int kSliceRows = kTileThreads / kRowLanes;
constexpr int kSlices = kTileSide / kSliceRows;

/// Numbered through the whole chunk.
struct Slices {
  int begin;
  int end;
};

/// A block's tiles, numbered in row-major order.
struct TileRun {
  int begin;
  int end;
  int columns;
  int steps;

  __device__ explicit TileRun(const Tiling& tiling)
      : begin(static_cast<int>(std::int64_t{tiling.items<1>()} * blockIdx.x / gridDim.x)),
        end(static_cast<int>(std::int64_t{tiling.items<1>()} * (blockIdx.x + 1) / gridDim.x)),
        columns(tiling.columns),
        steps(tiling.steps) {}

  __device__ int first_in_row(int tile) const { return max(begin, tile - tile % columns); }
  __device__ int end_of_row(int tile) const { return min(end, tile - tile % columns + columns); }
  __device__ int ring_stages() const { return kSharedSlots - steps; }
  __device__ int row_parity(int row) const { return (row - begin / columns) % 2; }

  /// How many tiles' worth of releases this tile gives its rows. They need two, which a lone tile gives by itself.
  __device__ int row_releases(int tile) const {
    const int last = end_of_row(tile) - 1;
    return first_in_row(tile) == last ? 2 : tile >= last - 1 ? 1 : 0;
  }

  /// The slices that are built before a tile is multiplied. The tiles of one row share out those of the next. The
  /// run's first rows are shared out between two imaginary tiles before its beginning.
  __device__ Slices slices_before(int tile) const {
    const auto share = [](int row, int ordinal, int count) {
      return Slices{row * kSlices + kSlices * ordinal / count, row * kSlices + kSlices * (ordinal + 1) / count};
    };
    if (tile < begin) return share(begin / columns, begin - 1 - tile, kConsumers);
    if (end_of_row(tile) == end) return {0, 0};
    return share(tile / columns + 1, tile - first_in_row(tile), end_of_row(tile) - first_in_row(tile));
  }
};

}  // namespace rnntlab::joiner::cuda
