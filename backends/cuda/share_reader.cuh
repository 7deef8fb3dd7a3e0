#pragma once

#include "cuda/memory.cuh"
#include "cuda/wavefront.cuh"

namespace rnntlab::cuda {

/// Feeds a flow with one thread's shares, a chunk at a time, copied kAhead chunks early into a ring.
template <class Shares, int kAhead>
class ShareReader {
  using Piece = Vector<std::uint32_t>;
  static constexpr int kPieces = sizeof(Shares) / sizeof(Piece);

 public:
  struct Memory {
    Piece ring[kAhead + 1][kPieces][kWarpSize];
  };

  /// Chunk `ordinal` is at `first + ordinal * stride` if `stored` contains that ordinal. The warp reads `count` chunks.
  __device__ ShareReader(Memory& memory, const Shares* first, int stride, ChunkRange stored, int count)
      : ring_(&memory.ring[0][0][threadIdx.x % kWarpSize]), next_(first), stride_(stride), stored_(stored) {
    if (count == 0) return;
#pragma unroll 1
    for (int ordinal = 0; ordinal < kAhead; ++ordinal) fetch(ordinal);
  }

  __device__ __forceinline__ Shares read(int ordinal) {
    wait_for_copies<kAhead - 1>();
    // After the slot that is filled next comes the one that has waited longest.
    const int oldest = head_ == kAhead ? 0 : head_ + 1;
    Vector<Piece, kPieces> pieces;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) pieces.at[i] = load_whole<Piece>(slot(oldest, i));
    fetch(ordinal + kAhead);
    return core::same_bits<Shares>(pieces);
  }

 private:
  __device__ Piece* slot(int chunk, int piece) const { return ring_ + (chunk * kPieces + piece) * kWarpSize; }

  __device__ __forceinline__ void fetch(int ordinal) {
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      // Where no share is stored the occupancy is 0, but 0 times a stale NaN is not.
      copy_or_zero(slot(head_, i), reinterpret_cast<const Piece*>(next_) + i, stored_.contains(ordinal));
    }
    end_copy_group();
    next_ += stride_;
    head_ = head_ == kAhead ? 0 : head_ + 1;
  }

  Piece* ring_;
  const Shares* next_;
  int stride_;
  ChunkRange stored_;
  int head_ = 0;
};

}  // namespace rnntlab::cuda
