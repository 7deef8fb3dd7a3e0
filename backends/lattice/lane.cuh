#pragma once

#include <cassert>

#include "gpu/ptx/memory.cuh"
#include "gpu/reduce.cuh"
#include "lattice/scaled.hpp"
#include "lattice/schedule.hpp"

// What a thread knows of its place in the wavefront: see wavefront.cuh.
namespace rnntlab::cuda {

using core::kChunkSteps;
using core::PerStep;
using core::Scaled;

/// One thread's part in a wavefront. Its "ticks" count the steps that its warp takes, from 0.
template <int kDirection>
struct Lane {
  int column;
  int first_column;  ///< Of its warp,
  int last_column;   ///< up to the lattice's edge.
  ChunkRange chunks;

  __device__ bool is_live() const { return column <= last_column; }
  /// Threads past the lattice's edge keep the last column's time, and so take the same branches as their warp. That
  /// column's label arcs are zero, so nothing crosses to them or back.
  __device__ int nearest_column() const { return min(column, last_column); }
  __device__ int chunk(int ordinal) const { return nth<kDirection>(chunks, ordinal); }

  /// The frame at which a column stands at a tick.
  __device__ int frame(int tick, int of_column) const {
    return (kDirection > 0 ? chunks.begin * kChunkSteps + tick : chunks.end * kChunkSteps - 1 - tick) - of_column;
  }

  /// The first tick at which a column stands inside a lattice of so many frames. It stays for as many ticks.
  __device__ int entry(int of_column, int frames) const {
    return kDirection > 0 ? -frame(0, of_column) : frame(0, of_column) - frames + 1;
  }

  /// The column of the warp that reaches any one frame last.
  __device__ int trailer() const { return kDirection > 0 ? last_column : first_column; }

  /// Where the i-th step of a chunk is kept in a PerStep.
  __device__ static constexpr int slot(int i) { return kDirection > 0 ? i : kChunkSteps - 1 - i; }
};

/// A warp's chunks in shared memory, by their ordinals.
template <class Arcs, int kChunks>
struct ChunkRing {
  Arcs rows[kChunks][kChunkSteps][kWarpSize];

  /// A column's first step. The next is kWarpSize further on.
  __device__ Arcs* chunk(int ordinal, int column = threadIdx.x % kWarpSize) {
    return &rows[static_cast<unsigned>(ordinal) % kChunks][0][column];
  }
};

/// Puts idle arcs in the rows of a chunk that lie outside [entry, entry + frames). Only a column's first and last
/// chunks have any.
template <class Arcs>
__device__ __forceinline__ void fill_idle_steps(Arcs* rows, int entry, int frames, const Arcs& idle) {
  if (entry <= 0 && entry + frames >= kChunkSteps) return;
#pragma unroll
  for (int i = 0; i < kChunkSteps; ++i) {
    if (!is_below(i - entry, frames)) store_whole(rows + i * kWarpSize, idle);
  }
}

/// Carries values between neighbouring columns for one chunk.
template <int kDirection, class Value>
struct Link {
  bool is_receiver;
  PerStep<Value> from_neighbour_warp;
  PerStep<Value> sent;

  /// Gives `value` to the next column and returns what the previous one gave.
  __device__ __forceinline__ Value pass(int i, Value value) {
    sent.at[i] = value;
    const Value received = shuffle(value);
    return is_receiver ? from_neighbour_warp.at[i] : received;
  }

 private:
  __device__ __forceinline__ static Value shuffle(Value value) {
    struct Words {
      int at[sizeof(Value) / sizeof(int)];
    };
    auto words = core::same_bits<Words>(value);
#pragma unroll
    for (int& word : words.at)
      word = kDirection > 0 ? __shfl_up_sync(kAllLanes, word, 1) : __shfl_down_sync(kAllLanes, word, 1);
    return core::same_bits<Value>(words);
  }
};

/// The rounds of one strip, for the `threads` that have a part in it. One more barrier comes before the first.
struct Rounds {
  int count;
  int threads;

  /// Not __syncthreads, because each kind of warp meets the others from a loop of its own.
  __device__ __forceinline__ void meet() const { __barrier_sync_count(1, threads); }

  /// Calls `work(ordinal)` in each of a warp's turns, and sits out the other rounds. Every warp thus arrives at the
  /// barrier count + 1 times. One arrival more or fewer would hang the block, or let a warp read a halo too early.
  template <class Work>
  __device__ __forceinline__ void take(Turns turns, const Work& work) const {
    assert(turns.lie_within(count));
#pragma unroll 1
    for (int round = 0; round <= turns.first_round; ++round) meet();
#pragma unroll 1
    for (int ordinal = 0; ordinal < turns.count; ++ordinal) {
      work(ordinal);
      meet();
    }
#pragma unroll 1
    for (int round = turns.first_round + turns.count; round < count; ++round) meet();
  }
};

/// Starts the copies of a producer's first kAhead chunks. Each call of `fetch` must end one copy group.
template <int kAhead, class Fetch>
__device__ __forceinline__ void fetch_first_chunks(const Fetch& fetch) {
#pragma unroll 1
  for (int ordinal = 0; ordinal < kAhead; ++ordinal) fetch(ordinal);
}

}  // namespace rnntlab::cuda
