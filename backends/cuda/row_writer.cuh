#pragma once

#include "cuda/memory.cuh"
#include "cuda/wavefront.cuh"

namespace rnntlab::cuda {

/// Turns values made along diagonals into coalesced row stores: each thread holds its values in shared memory until
/// the warp's trailing column has reached the same frame.
template <int kDirection, class Value>
class RowWriter {
  static constexpr int kRingRows = kWarpSize + kChunkSteps;

 public:
  struct Memory {
    /// The first chunk is repeated after the last, so that no run of eight rows wraps round.
    Value ring[kRingRows + kChunkSteps][kWarpSize];
  };

  /// `cells` has a Value for each cell, and need not be aligned for it: only `store` touches it.
  __device__ RowWriter(const Utterance& utterance, const Lane<kDirection>& lane, Memory& memory, void* cells)
      : ring_(&memory.ring[0][threadIdx.x % kWarpSize]),
        delay_(abs(lane.trailer() - lane.nearest_column())),
        stride_(kDirection * utterance.row_stride),
        next_(static_cast<Value*>(cells) + utterance.cell(lane.frame(-kChunkSteps, lane.trailer()), lane.column)) {
    // A row is stored once the trailing column is inside the lattice and this thread has made the value.
    const int entry = lane.entry(lane.trailer(), utterance.frames);
    const int first_tick = max(entry, delay_);
    ticks_ = lane.is_live() && lane.chunks.size() > 0 ? max(entry + utterance.frames - first_tick, 0) : 0;
    tick_ = -kChunkSteps - first_tick;
  }

  /// Calls `store(address, value, wanted)` for the rows that the last `put` completed. Once before each `put`, where
  /// its waits overlap the next chunk's work, and once at the end.
  template <class Store>
  __device__ __forceinline__ void flush(const Store& store) {
    const Value* oldest = ring_ + (head_ - delay_ + (head_ < delay_ ? kRingRows : 0)) * kWarpSize;
    Value due[kChunkSteps];
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) due[i] = load_whole<Value>(oldest + i * kWarpSize);
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i, next_ += stride_) store(next_, due[i], is_below(tick_ + i, ticks_));
    tick_ += kChunkSteps;
  }

  __device__ __forceinline__ void put(const Value (&made)[kChunkSteps]) {
    head_ = head_ + kChunkSteps == kRingRows ? 0 : head_ + kChunkSteps;
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      store_whole(ring_ + (head_ + i) * kWarpSize, made[i]);
      if (head_ == 0) store_whole(ring_ + (kRingRows + i) * kWarpSize, made[i]);
    }
  }

 private:
  Value* ring_;
  int delay_;
  int stride_;
  Value* next_;
  int tick_;  ///< Of the next flush, from the first that stores.
  int ticks_;
  int head_ = 0;
};

}  // namespace rnntlab::cuda
