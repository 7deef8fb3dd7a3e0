#pragma once

#include "core/arcs.hpp"
#include "cuda/memory.cuh"
#include "cuda/wavefront.cuh"

// Two ways to feed a sweep. Both copy ahead into a ring in shared memory, and a thread reads only what it copied
// itself, so neither needs a barrier. `fetch(ordinal)` starts a chunk's copies; `read` needs them to have landed.
namespace rnntlab::cuda {

/// Arcs that an earlier pass converted and stored along the diagonals.
template <int kDirection, class ArcValue = Scaled>
class StoredArcReader {
  using Arcs = core::ArcPair<ArcValue>;

 public:
  using Value = ArcValue;
  using Source = core::Workspace;
  struct Memory {
    Arcs ring[kArcChunksAhead + 1][kChunkSteps][kWarpSize];
  };

  __device__ StoredArcReader(const Source& workspace, const Utterance& utterance, const Lane<kDirection>& lane,
                             Memory& memory)
      : ring_(&memory.ring[0][0][threadIdx.x % kWarpSize]),
        entry_(lane.entry(lane.nearest_column(), utterance.frames)),
        frames_(utterance.frames),
        stride_(kDirection * utterance.columns),
        next_(workspace.arcs_at<Value>(utterance, lane.frame(0, lane.nearest_column()), lane.nearest_column())) {}

  __device__ __forceinline__ void fetch(int ordinal) {
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i, next_ += stride_) {
      copy_async<sizeof(Arcs)>(slot(ordinal, i), next_, is_below(ordinal * kChunkSteps - entry_ + i, frames_));
    }
  }

  __device__ __forceinline__ void read(int ordinal, Arcs (&arcs)[kChunkSteps]) const {
    fill_idle_steps(slot(ordinal, 0), entry_ - ordinal * kChunkSteps, frames_, core::idle_arcs<Value>());
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) arcs[i] = *slot(ordinal, i);
  }

 private:
  __device__ Arcs* slot(int ordinal, int i) const {
    return ring_ + (static_cast<unsigned>(ordinal) % (kArcChunksAhead + 1) * kChunkSteps + i) * kWarpSize;
  }

  Arcs* ring_;
  int entry_;
  int frames_;
  int stride_;
  const Arcs* next_;
};

/// Gathered log-probs, straight from the caller's tensor. A warp copies whole rows, so that its loads coalesce, and
/// each thread puts its cell as many ticks ahead as it stands behind the leading column.
template <int kDirection, class Element, bool kAligned>
class GatheredArcReader {
  using Pair = core::ArcPair<Element>;
  static constexpr unsigned kRingRows = kWarpSize + (kArcChunksAhead + 1) * kChunkSteps;

 public:
  using Value = Scaled;
  using Source = const Element*;
  struct Memory {
    /// A chunk that runs off the end of the ring spills into the extra rows, and is moved round before it is read.
    Pair ring[kRingRows + kChunkSteps][kWarpSize];
  };

  __device__ GatheredArcReader(Source scores, const Utterance& utterance, const Lane<kDirection>& lane, Memory& memory)
      : ring_(&memory.ring[0][threadIdx.x % kWarpSize]),
        row_entry_(lane.entry(lane.leader(), utterance.frames)),
        delay_(abs(lane.nearest_column() - lane.leader())),
        frames_(utterance.frames),
        has_label_(utterance.label_frames(lane.column) > 0),
        stride_(2 * kDirection * utterance.row_stride),
        next_(scores + 2 * utterance.cell(lane.frame(0, lane.leader()), lane.nearest_column())) {}

  __device__ __forceinline__ void fetch(int ordinal) {
    const int entry = row_entry_ - ordinal * kChunkSteps;
    Pair* rows = row(ordinal * kChunkSteps + delay_);
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i, next_ += stride_) {
      const bool live = is_below(i - entry, frames_);
      if constexpr (kAligned) {
        copy_async<sizeof(Pair)>(rows + i * kWarpSize, next_, live);
      } else if (live) {
        rows[i * kWarpSize] = {next_[0], next_[1]};
      }
    }
  }

  __device__ __forceinline__ void read(int ordinal, core::Arcs (&arcs)[kChunkSteps]) const {
    Pair* rows = row(ordinal * kChunkSteps);
    if (ordinal % (kRingRows / kChunkSteps) == 0 && ordinal > 0) {
#pragma unroll
      for (int i = 0; i + 1 < kChunkSteps; ++i) {
        if (i < (delay_ & (kChunkSteps - 1)))
          store_whole(rows + i * kWarpSize, load_whole<Pair>(rows + (kRingRows + i) * kWarpSize));
      }
    }
    const int entry = row_entry_ + delay_ - ordinal * kChunkSteps;
    fill_idle_steps(rows, entry, frames_, idle());
    // The blank out of the last frame leaves the lattice, unless it ends the path.
    const int last_frame = kDirection > 0 ? entry + frames_ - 1 : entry;
    if (has_label_ && is_below(last_frame, kChunkSteps)) rows[last_frame * kWarpSize].blank = idle().blank;
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      const Pair pair = load_whole<Pair>(rows + i * kWarpSize);
      arcs[i] = {core::from_log(static_cast<float>(pair.blank)),
                 core::from_log(has_label_ ? static_cast<float>(pair.label) : -INFINITY)};
    }
  }

 private:
  __device__ Pair* row(int tick) const { return ring_ + static_cast<unsigned>(tick) % kRingRows * kWarpSize; }
  __device__ static Pair idle() { return {static_cast<Element>(0.0F), static_cast<Element>(-INFINITY)}; }

  Pair* ring_;
  int row_entry_;
  int delay_;
  int frames_;
  bool has_label_;
  int stride_;
  const Element* next_;
};

}  // namespace rnntlab::cuda
