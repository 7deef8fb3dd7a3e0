#pragma once

#include <algorithm>

#include "core/diagonals.hpp"
#include "core/workspace.hpp"
#include "cuda/launch.cuh"
#include "cuda/memory.cuh"
#include "cuda/reduce.cuh"

// Walks a block over the diagonals of one lattice. A thread owns a column and takes its neighbour's value by shuffle.
// Each warp runs one chunk behind the warp that feeds it, so one barrier a chunk is all that orders them. Lattices
// wider than the block go strip by strip. No block waits for another.
namespace rnntlab::cuda {

using core::ChunkRange;
using core::kChunkSteps;
using core::PerStep;
using core::Scaled;
using core::Utterance;

/// Which way the steps run, and so which way values cross between columns.
constexpr int kTowardEnd = 1;
constexpr int kTowardStart = -1;

/// One thread's part in a walk. Its "ticks" count the steps that its warp takes, from 0.
template <int kDirection>
struct Lane {
  int column;
  int first_column;  ///< Of its warp,
  int last_column;   ///< up to the lattice's edge.
  ChunkRange chunks;

  __device__ bool is_live() const { return column <= last_column; }
  /// Threads past the lattice's edge read the last column's arcs, and so take the same branches as their warp. That
  /// column's label arcs are zero, so nothing crosses to them or back.
  __device__ int nearest_column() const { return min(column, last_column); }
  __device__ int chunk(int ordinal) const { return kDirection > 0 ? chunks.begin + ordinal : chunks.end - 1 - ordinal; }

  /// The frame at which a column stands at a tick.
  __device__ int frame(int tick, int of_column) const {
    return (kDirection > 0 ? chunks.begin * kChunkSteps + tick : chunks.end * kChunkSteps - 1 - tick) - of_column;
  }

  /// The first tick at which a column stands inside a lattice of so many frames. It stays for as many ticks.
  __device__ int entry(int of_column, int frames) const {
    return kDirection > 0 ? -frame(0, of_column) : frame(0, of_column) - frames + 1;
  }

  /// The columns of the warp that reach any one frame first and last.
  __device__ int leader() const { return kDirection > 0 ? first_column : last_column; }
  __device__ int trailer() const { return kDirection > 0 ? last_column : first_column; }

  /// Where the i-th step of a chunk's walk is kept in a PerStep.
  __device__ static constexpr int slot(int i) { return kDirection > 0 ? i : kChunkSteps - 1 - i; }
};

__device__ __forceinline__ bool is_below(int index, int count) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(count);
}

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

/// When each column is at work. In an RNN-T lattice that is while the diagonals cross it,
struct DiagonalSchedule {
  const Utterance& utterance;
  ChunkRange range;

  __device__ int columns() const { return utterance.columns; }
  __device__ ChunkRange chunks(int first, int last) const {
    return core::chunks_of_columns(utterance, first, last).within(range);
  }
};

/// and in a CTC lattice, at every frame.
struct FrameSchedule {
  int column_count;
  ChunkRange range;

  __device__ int columns() const { return column_count; }
  __device__ ChunkRange chunks(int /*first*/, int /*last*/) const { return range; }
};

template <class Walker>
struct WarpMemory {
  typename Walker::Memory walker;
  PerStep<typename Walker::Value> from_strip;
  PerStep<typename Walker::Value> nothing;  ///< What an idle neighbour sends.
  PerStep<typename Walker::Value>
      edges[2];  ///< By the chunk's parity: the neighbour reads one as this warp writes the other.
};

/// By the whole warp.
template <class Value>
__device__ void copy_edge(PerStep<Value>& to, const PerStep<Value>& from) {
  __syncwarp();
  if (threadIdx.x % kWarpSize < kChunkSteps) to.at[threadIdx.x % kWarpSize] = from.at[threadIdx.x % kWarpSize];
  __syncwarp();
}

/// A Walker is built for each strip from `(job, lane, its warp's shared memory)`, told to `advance(ordinal, link)` over
/// each chunk of its warp, and then to `finish()`. `strip_edges` is global scratch with an entry for each chunk.
///
/// A walker should keep `advance` free of branches: its loads and stores then fill the waits for its shuffles.
template <class Walker, class Job, class Schedule>
__device__ void walk(const Job& job, const Schedule& schedule, void* strip_edges) {
  constexpr int kDirection = Walker::kDirection;
  using Edge = PerStep<typename Walker::Value>;
  const int warps = static_cast<int>(blockDim.x) / kWarpSize;
  // Through a shuffle, so that the compiler knows that it is the same across the warp.
  const int warp = __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x) / kWarpSize, 0);
  const int width = static_cast<int>(blockDim.x);
  const int columns = schedule.columns();
  const int strips = ceil_div(columns, width);

  WarpMemory<Walker>* memory = pinned_to_register(dynamic_shared<WarpMemory<Walker>>() + warp);

  if (threadIdx.x % kWarpSize < kChunkSteps) memory->nothing.at[threadIdx.x % kWarpSize] = Walker::nothing();
  __syncwarp();

  const auto chunks_from = [&](int first, int count) {
    if (!is_below(first, columns)) return ChunkRange{0, 0};
    return schedule.chunks(first, min(first + count, columns) - 1);
  };

  for (int pass = 0; pass < strips; ++pass) {
    const int strip_start = (kDirection > 0 ? pass : strips - 1 - pass) * width;
    const int live_warps = min(warps, ceil_div(columns - strip_start, kWarpSize));
    const int first = strip_start + warp * kWarpSize;
    const Lane<kDirection> lane{strip_start + static_cast<int>(threadIdx.x), first, min(first + kWarpSize, columns) - 1,
                                chunks_from(first, kWarpSize)};
    const ChunkRange strip = chunks_from(strip_start, width);
    const ChunkRange fed = chunks_from(first - kDirection * kWarpSize, kWarpSize);
    const int rank = kDirection > 0 ? warp : live_warps - 1 - warp;
    const int wait = rank + (kDirection > 0 ? lane.chunks.begin - strip.begin : strip.end - lane.chunks.end);
    const bool feeds_strip = rank == live_warps - 1 && pass + 1 < strips;
    const bool is_sender = lane.column - first == (kDirection > 0 ? kWarpSize - 1 : 0);

    Walker walker(job, lane, memory->walker);
    const int rounds = strip.size() == 0 ? 0 : strip.size() + live_warps - 1;
    for (int ordinal = -wait; ordinal < rounds - wait; ++ordinal) {
      if (is_below(ordinal, lane.chunks.size())) {
        const int chunk = lane.chunk(ordinal);
        Link<kDirection, typename Walker::Value> link;
        link.is_receiver = lane.column - first == (kDirection > 0 ? 0 : kWarpSize - 1);

        const Edge* incoming = fed.contains(chunk) ? &memory[-kDirection].edges[chunk & 1] : &memory->nothing;
        if (rank == 0 && fed.contains(chunk)) {
          copy_edge(memory->from_strip, static_cast<const Edge*>(strip_edges)[chunk]);
          incoming = &memory->from_strip;
        }
        link.from_neighbour_warp = *incoming;
        walker.advance(ordinal, link);
        if (is_sender) memory->edges[chunk & 1] = link.sent;
        if (feeds_strip) copy_edge(static_cast<Edge*>(strip_edges)[chunk], memory->edges[chunk & 1]);
      }
      __syncthreads();
    }
    walker.finish();
  }
}

/// A block for `walk`, with strips of even width that fit the device's shared memory.
template <class Walker>
Grid walk_grid(std::int64_t blocks, std::int64_t columns) {
  constexpr int kWarpBytes = sizeof(WarpMemory<Walker>);
  const int most_warps = std::min(kMaxLatticeWarps, shared_memory_budget() / kWarpBytes);
  const int all_warps = ceil_div(static_cast<int>(columns), kWarpSize);
  const int warps = ceil_div(all_warps, ceil_div(all_warps, most_warps));
  return {blocks, warps * kWarpSize, static_cast<std::size_t>(warps) * kWarpBytes};
}

}  // namespace rnntlab::cuda
