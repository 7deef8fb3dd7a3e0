#pragma once

#include "gpu/ptx/memory.cuh"
#include "lattice/lane.cuh"

namespace rnntlab::cuda {

/// A producer for a flow. It keeps each column's next chunk of shares ready in a ring, copied kAhead chunks early.
template <class Shares, int kAhead>
class ShareLoader {
  using Piece = Vector<std::uint32_t>;
  static constexpr int kPieces = sizeof(Shares) / sizeof(Piece);

 public:
  struct Memory {
    Piece ring[kAhead + 1][kPieces][kWarpSize];

    __device__ Piece* chunk(int ordinal) {
      return &ring[static_cast<unsigned>(ordinal) % (kAhead + 1)][0][threadIdx.x % kWarpSize];
    }
  };

  __device__ __forceinline__ static Shares read(const void* chunk) {
    Vector<Piece, kPieces> pieces;
#pragma unroll
    for (int i = 0; i < kPieces; ++i)
      pieces.at[i] = load_whole<Piece>(static_cast<const Piece*>(chunk) + i * kWarpSize);
    return core::same_bits<Shares>(pieces);
  }

  /// Chunk `ordinal` is at `first + ordinal * stride` if `stored` contains that ordinal.
  __device__ ShareLoader(Memory& memory, const Shares* first, int stride, ChunkRange stored)
      : memory_(memory), next_(first), stride_(stride), stored_(stored) {}

  /// Once the recursion has ended. Chunk 0 is there after `ready`.
  __device__ void start() {
    fetch_first_chunks<kAhead>([&](int ordinal) { fetch(ordinal); });
  }

  __device__ __forceinline__ void ready() { wait_for_copies<kAhead - 1>(); }

  __device__ __forceinline__ void advance(int ordinal) {
    fetch(ordinal + kAhead);
    ready();
  }

  __device__ void finish() { wait_for_copies<0>(); }

 private:
  __device__ __forceinline__ void fetch(int ordinal) {
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      // Where no share is stored the occupancy is 0, but 0 times a stale NaN is not.
      copy_or_zero(memory_.chunk(ordinal) + i * kWarpSize, reinterpret_cast<const Piece*>(next_) + i,
                   stored_.contains(ordinal));
    }
    end_copy_group();
    next_ += stride_;
  }

  Memory& memory_;
  const Shares* next_;
  int stride_;
  ChunkRange stored_;
};

}  // namespace rnntlab::cuda
