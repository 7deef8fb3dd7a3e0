#pragma once

#include <cstdint>

#include "gpu/launch.cuh"
#include "gpu/ptx/barriers.cuh"
#include "gpu/tuning/constants.hpp"

namespace rnntlab::cuda {

/// A queue of messages from each block of a cluster to the next, in the receiver's shared memory. The blocks of a
/// cluster run at the same time, so one may wait for another. A message is one word from each of a warp's first kWords
/// threads, and messages are numbered from 0.
#if RNNTLAB_HAS_CLUSTERS
template <int kWords>
class Channel {
 public:
  /// By every thread of the cluster, before anything else.
  __device__ void open() {
    if (threadIdx.x < kChannelSlots) {
      MemoryBarrier{shared_address(&filled_[threadIdx.x])}.initialise(1);
      MemoryBarrier{shared_address(&emptied_[threadIdx.x])}.initialise(1);
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  }

  class Sender {
   public:
    __device__ explicit Sender(Channel& channel)
        : emptied_(shared_address(channel.emptied_)),
          filled_(in_block(blockIdx.y + 1, channel.filled_)),
          words_(in_block(blockIdx.y + 1, &channel.words_[0][threadIdx.x % kWords])),
          has_word_(threadIdx.x % kWarpSize < kWords) {}

    __device__ __forceinline__ void send(unsigned number, std::uint32_t word) const {
      const unsigned slot = number % kChannelSlots;
      // A new barrier counts as having passed the phase before its first.
      MemoryBarrier{emptied_ + 8 * slot}.await((number / kChannelSlots + 1) % 2);
      if (!has_word_) return;
      // An ordinary store would need a fence, which takes longer than a chunk.
      asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
                       words_ + 4 * kWords * slot),
                   "r"(word), "r"(filled_ + 8 * slot)
                   : "memory");
    }

   private:
    unsigned emptied_;
    unsigned filled_;
    unsigned words_;
    bool has_word_;
  };

  class Receiver {
   public:
    /// The previous block must send exactly `count` messages.
    __device__ Receiver(Channel& channel, unsigned count)
        : channel_(channel),
          emptied_(in_block(blockIdx.y - 1, channel.emptied_)),
          count_(count),
          lane_(threadIdx.x % kWarpSize) {}

    __device__ __forceinline__ void receive(unsigned number, std::uint32_t& word) const {
      const unsigned slot = number % kChannelSlots;
      const unsigned filled = shared_address(&channel_.filled_[slot]);
      if (lane_ == 0) {
        MemoryBarrier{filled}.arrive_expecting(4 * kWords);
      }
      MemoryBarrier{filled}.await(number / kChannelSlots % 2);
      if (lane_ < kWords) word = channel_.words_[slot][lane_];
      __syncwarp();
      // Only if the sender will wait for it: otherwise its block, and its shared memory, may be gone.
      if (lane_ == 0 && number + kChannelSlots < count_) {
        asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(emptied_ + 8 * slot) : "memory");
      }
    }

   private:
    Channel& channel_;
    unsigned emptied_;
    unsigned count_;
    unsigned lane_;
  };

 private:
  /// The first block has none before it and the last none after, but neither uses that address.
  __device__ static unsigned in_block(unsigned block, const void* shared) {
    unsigned address;
    asm volatile("mapa.shared::cluster.u32 %0, %1, %2;"
                 : "=r"(address)
                 : "r"(shared_address(shared)), "r"(min(block, gridDim.y - 1)));
    return address;
  }

  std::uint64_t filled_[kChannelSlots];   ///< The receiver's barriers,
  std::uint64_t emptied_[kChannelSlots];  ///< and the sender's.
  std::uint32_t words_[kChannelSlots][kWords];
};
#else
/// Without clusters nothing calls it. The host sizes shared memory by this one, so it is as large as the real one.
template <int kWords>
struct Channel {
  struct Sender {
    __device__ explicit Sender(Channel&) {}
    __device__ void send(unsigned, std::uint32_t) const {}
  };
  struct Receiver {
    __device__ Receiver(Channel&, unsigned) {}
    __device__ void receive(unsigned, std::uint32_t&) const {}
  };
  __device__ void open() {}

  std::uint64_t barriers[2 * kChannelSlots];
  std::uint32_t words[kChannelSlots][kWords];
};
#endif

}  // namespace rnntlab::cuda
