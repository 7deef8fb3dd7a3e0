#pragma once

#include "gpu/ptx/memory.cuh"
#include "lattice/arcs.hpp"
#include "lattice/chunk_cells.cuh"
#include "ops/rnnt/workspace.hpp"

// Two producers for a recursion. Each keeps the next chunk's arcs ready in shared memory, at `Memory::chunk`.
namespace rnntlab::cuda {

/// Arcs that an earlier pass converted and stored along the diagonals.
template <int kDirection, class ArcValue = Scaled>
class StoredArcLoader {
  using Arcs = core::ArcPair<ArcValue>;

 public:
  using Value = ArcValue;
  using Source = core::Workspace;
  using Memory = ChunkRing<Arcs, kArcChunksAhead + 1>;

  /// The pass before has left them in L2.
  __device__ static void prefetch(const Source&, const Utterance&, bool) {}

  __device__ StoredArcLoader(const Source& workspace, const Utterance& utterance, const Lane<kDirection>& lane,
                             Memory& memory)
      : ring_(memory),
        entry_(lane.entry(lane.nearest_column(), utterance.frames)),
        frames_(utterance.frames),
        stride_(kDirection * utterance.columns),
        next_(workspace.arcs_at<Value>(utterance, lane.frame(0, lane.nearest_column()), lane.nearest_column())) {
    if (lane.chunks.size() == 0) return;
    fetch_first_chunks<kArcChunksAhead>([&](int ordinal) { fetch(ordinal); });
    ready(0);
  }

  __device__ __forceinline__ void advance(int ordinal) {
    fetch(ordinal + kArcChunksAhead);
    ready(ordinal + 1);
  }

 private:
  __device__ __forceinline__ void fetch(int ordinal) {
    Arcs* rows = ring_.chunk(ordinal);
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i, next_ += stride_) {
      copy_async<sizeof(Arcs)>(rows + i * kWarpSize, next_, is_below(ordinal * kChunkSteps - entry_ + i, frames_));
    }
    end_copy_group();
  }

  __device__ __forceinline__ void ready(int ordinal) {
    wait_for_copies<kArcChunksAhead - 1>();
    fill_idle_steps(ring_.chunk(ordinal), entry_ - ordinal * kChunkSteps, frames_, core::idle_arcs<Value>());
  }

  Memory& ring_;
  int entry_;
  int frames_;
  int stride_;
  const Arcs* next_;
};

/// Gathered log-probs, straight from the caller's tensor.
template <int kDirection, class Element, bool kAligned>
class GatheredArcLoader {
  using Pair = core::ArcPair<Element>;

 public:
  using Value = Scaled;
  using Source = const Element*;
  struct Memory : ChunkRing<core::Arcs, 2> {
    ChunkRing<Pair, kArcChunksAhead> scores;
  };

  /// Sends for the corner where a recursion starts, which then arrives while the block sets itself up.
  __device__ static void prefetch(Source scores, const Utterance& utterance, bool from_start) {
    constexpr int kCellsPerSector = 32 / sizeof(Pair);
    const int t = threadIdx.x / 4;
    const int u = threadIdx.x % 4 * kCellsPerSector;
    if (t >= min(utterance.frames, 2 * kChunkSteps) || u >= utterance.columns) return;
    prefetch_to_l2(scores + 2 * (from_start ? utterance.cell(t, u)
                                            : utterance.cell(utterance.frames - 1 - t, utterance.columns - 1 - u)));
  }

  __device__ GatheredArcLoader(Source scores, const Utterance& utterance, const Lane<kDirection>& lane, Memory& memory)
      : memory_(memory),
        cells_(scores, utterance, lane),
        entry_(lane.entry(lane.nearest_column(), utterance.frames)),
        frames_(utterance.frames),
        has_label_(utterance.label_frames(lane.column) > 0) {
    if (lane.chunks.size() == 0) return;
    fetch_first_chunks<kArcChunksAhead>([&](int ordinal) { fetch(ordinal); });
    advance(-1);
  }

  __device__ __forceinline__ void advance(int consumed) {
    const int ordinal = consumed + 1;
    wait_for_copies<kArcChunksAhead - 1>();
    __syncwarp();
    Pair* rows = memory_.scores.chunk(ordinal);
    const int entry = entry_ - ordinal * kChunkSteps;
    fill_idle_steps(rows, entry, frames_, idle());
    // The blank out of the last frame leaves the lattice, unless it ends the path.
    const int last_frame = kDirection > 0 ? entry + frames_ - 1 : entry;
    if (has_label_ && is_below(last_frame, kChunkSteps)) rows[last_frame * kWarpSize].blank = idle().blank;
    Pair pairs[kChunkSteps];
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) pairs[i] = load_whole<Pair>(rows + i * kWarpSize);
    __syncwarp();
    fetch(ordinal + kArcChunksAhead);
    core::Arcs* arcs = memory_.chunk(ordinal);
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      store_whole(arcs + i * kWarpSize,
                  core::Arcs{core::from_log(static_cast<float>(pairs[i].blank)),
                             core::from_log(has_label_ ? static_cast<float>(pairs[i].label) : -INFINITY)});
    }
  }

 private:
  /// Columns past the lattice's edge get zeros, since a stale NaN there would cross into it.
  __device__ __forceinline__ void fetch(int ordinal) {
    Pair* rows = memory_.scores.chunk(ordinal, 0);
    cells_.next([=](int place, const void* cell, bool live) {
      if constexpr (kAligned) {
        copy_or_zero(rows + place, static_cast<const Pair*>(cell), live);
      } else {
        const auto* pair = static_cast<const Element*>(cell);
        rows[place] = live ? Pair{pair[0], pair[1]} : idle();
      }
    });
    end_copy_group();
  }

  __device__ static Pair idle() { return {static_cast<Element>(0.0F), static_cast<Element>(-INFINITY)}; }

  Memory& memory_;
  ChunkCells<kDirection, sizeof(Pair)> cells_;
  int entry_;
  int frames_;
  bool has_label_;
};

}  // namespace rnntlab::cuda
