#pragma once

#include "gpu/ptx/channel.cuh"
#include "lattice/lane.cuh"

namespace rnntlab::cuda {

/// A warp that carries halos, the values that cross from one warp of columns to the next, over one side of a strip.
/// They go between the blocks of a cluster or, where one block takes the strips in turn, through global memory.
template <int kDirection, class Halo>
class HaloCarrier {
  static constexpr int kWords = sizeof(Halo) / sizeof(std::uint32_t);
  // A thread finds its word as threadIdx.x % kWords. That is its place in its warp only if kWords divides the warp's
  // size. With a 12-byte value, for example, the words of a message would arrive permuted.
  static_assert(kWarpSize % kWords == 0, "A value must be 4, 8 or 16 bytes long.");

 public:
  using Queue = Channel<kWords>;

  /// `own` is the strip's pair of halos on that side, and `chunks` are those in which something crosses it.
  __device__ HaloCarrier(Halo* own, void* stored, ChunkRange chunks)
      : own_(reinterpret_cast<std::uint32_t*>(own) + threadIdx.x % kWords),
        stored_(static_cast<std::uint32_t*>(stored) + threadIdx.x % kWords),
        is_needed_(threadIdx.x % kWarpSize < kWords),
        chunks_(chunks) {}

  __device__ __forceinline__ void bring(const Rounds& rounds, Turns turns, Queue& queue) const {
    if (gridDim.y == 1) {
      return rounds.take(turns, [&](int ordinal) {
        if (is_needed_) own(ordinal) = stored(ordinal);
      });
    }
    const typename Queue::Receiver receiver(queue, chunks_.size());
    rounds.take(turns, [&](int ordinal) { receiver.receive(ordinal, own(ordinal)); });
  }

  __device__ __forceinline__ void take_away(const Rounds& rounds, Turns turns, Queue& queue) const {
    if (gridDim.y == 1) {
      return rounds.take(turns, [&](int ordinal) {
        if (is_needed_) stored(ordinal) = own(ordinal);
      });
    }
    const typename Queue::Sender sender(queue);
    rounds.take(turns, [&](int ordinal) { sender.send(ordinal, own(ordinal)); });
  }

 private:
  __device__ std::uint32_t& own(int ordinal) const { return own_[(nth<kDirection>(chunks_, ordinal) & 1) * kWords]; }
  __device__ std::uint32_t& stored(int ordinal) const {
    return stored_[std::int64_t{nth<kDirection>(chunks_, ordinal)} * kWords];
  }

  std::uint32_t* own_;
  std::uint32_t* stored_;
  bool is_needed_;
  ChunkRange chunks_;
};

}  // namespace rnntlab::cuda
