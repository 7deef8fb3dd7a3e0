#pragma once

#include "gpu/ptx/memory.cuh"
#include "lattice/lane.cuh"

namespace rnntlab::cuda {

/// Turns values made along diagonals into coalesced row stores: each column's values wait in shared memory until the
/// warp's trailing column has reached the same frame. One warp may `put` a chunk while another flushes the one before.
template <int kDirection, class Value, class Cell = Value>
class RowWriter {
  static constexpr int kRingRows = kWarpSize + 2 * kChunkSteps;

 public:
  struct Memory {
    /// The first chunk is repeated after the last, so that no run of eight rows wraps round.
    Value ring[kRingRows + kChunkSteps][kWarpSize];

    __device__ __forceinline__ void put(int ordinal, const Value (&made)[kChunkSteps]) {
      const int row = static_cast<unsigned>(ordinal) % (kRingRows / kChunkSteps) * kChunkSteps;
#pragma unroll
      for (int i = 0; i < kChunkSteps; ++i) store_whole(&ring[row + i][threadIdx.x % kWarpSize], made[i]);
      if (row != 0) return;
#pragma unroll
      for (int i = 0; i < kChunkSteps; ++i) store_whole(&ring[kRingRows + i][threadIdx.x % kWarpSize], made[i]);
    }
  };

  /// `cells` has a Cell for each cell, and need not be aligned for it: only `store` touches it.
  __device__ RowWriter(const Utterance& utterance, const Lane<kDirection>& lane, Memory& memory, Cell* cells)
      : ring_(&memory.ring[0][threadIdx.x % kWarpSize]),
        stride_(kDirection * utterance.row_stride),
        next_(cells + utterance.cell(lane.frame(-kChunkSteps, lane.trailer()), lane.column)) {
    const int delay = abs(lane.trailer() - lane.nearest_column());
    row_ = kRingRows - kChunkSteps - delay;
    // A row is stored once the trailing column is inside the lattice and this thread has made the value.
    const int entry = lane.entry(lane.trailer(), utterance.frames);
    const int first_tick = max(entry, delay);
    ticks_ = lane.is_live() && lane.chunks.size() > 0 ? max(entry + utterance.frames - first_tick, 0) : 0;
    tick_ = -kChunkSteps - first_tick;
  }

  __device__ void store_nothing() { ticks_ = 0; }

  /// Calls `store(address, value, wanted)` for the rows that the chunk before completed. Once for each chunk, the first
  /// too, and once at the end.
  template <class Store>
  __device__ __forceinline__ void flush(const Store& store) {
    Value due[kChunkSteps];
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) due[i] = load_whole<Value>(ring_ + (row_ + i) * kWarpSize);
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i, next_ += stride_) store(next_, due[i], is_below(tick_ + i, ticks_));
    tick_ += kChunkSteps;
    row_ += row_ + kChunkSteps < kRingRows ? kChunkSteps : kChunkSteps - kRingRows;
  }

 private:
  const Value* ring_;
  int stride_;
  Cell* next_;
  int row_;    ///< The ring's row at which the next flush starts to read.
  int tick_;   ///< Steps from this thread's first stored value to the next flush's first value. It starts negative.
  int ticks_;  ///< How many values this thread stores in all.
};

}  // namespace rnntlab::cuda
