#pragma once

#include "cuda/memory.cuh"
#include "cuda/wavefront.cuh"

namespace rnntlab::cuda {

/// Turns values made along diagonals into coalesced row stores: each thread holds its values in shared memory until
/// the warp's trailing column has reached the same frame.
template <int kDirection, class Value>
class RowWriter {
  static constexpr unsigned kRingRows = kWarpSize + kChunkSteps;

 public:
  struct Memory {
    Value ring[kRingRows][kWarpSize];
  };

  __device__ RowWriter(const Utterance& utterance, const Lane<kDirection>& lane, Memory& memory)
      : ring_(&memory.ring[0][threadIdx.x % kWarpSize]),
        delay_(lane.is_live() ? abs(lane.trailer() - lane.column) : 0),
        stride_(kDirection * utterance.row_stride),
        first_cell_(utterance.cell(lane.frame(0, lane.trailer()), lane.column)) {
    // The ticks at which the trailing column is inside the lattice and this thread has made the value.
    const int first_row = lane.frame(0, lane.trailer());
    const int entry = kDirection > 0 ? -first_row : first_row - utterance.frames + 1;
    first_tick_ = max(entry, delay_);
    ticks_ = lane.is_live() ? max(entry + utterance.frames - first_tick_, 0) : 0;
  }

  __device__ __forceinline__ void put(int i, Value value) { store_whole(ring_ + (head_ + i) * kWarpSize, value); }

  /// After a chunk's puts: calls `store(cell, value)` for the rows that it completed.
  template <class Store>
  __device__ __forceinline__ void flush(int ordinal, const Store& store) {
    Value values[kChunkSteps];
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      // Of the two candidates, the one outside the ring is the larger as an unsigned number.
      const unsigned offset = (head_ + i - delay_) * kWarpSize;
      values[i] = load_whole<Value>(ring_ + min(offset, offset + kRingRows * kWarpSize));
    }
    const std::int64_t cell = first_cell_ + std::int64_t{ordinal * kChunkSteps} * stride_;
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      if (is_below(ordinal * kChunkSteps + i - first_tick_, ticks_)) store(cell + i * stride_, values[i]);
    }
    head_ = head_ + kChunkSteps == kRingRows ? 0 : head_ + kChunkSteps;
  }

 private:
  Value* ring_;
  int delay_;
  int stride_;
  std::int64_t first_cell_;
  int first_tick_;
  int ticks_;
  unsigned head_ = 0;
};

}  // namespace rnntlab::cuda
