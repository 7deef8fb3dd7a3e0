#pragma once

#include "core/arcs.hpp"
#include "cuda/memory.cuh"
#include "cuda/wavefront.cuh"

// Two ways to feed a sweep. Both copy ahead into a ring in shared memory, and a thread reads only what it copied
// itself, so neither needs a barrier. `fetch(ordinal)` starts a chunk's copies; `read` needs them to have landed.
namespace rnntlab::cuda {

using core::Arcs;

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
      : memory_(memory),
        first_frame_(lane.frame(0, lane.column)),
        frames_(lane.is_live() ? utterance.frames : 0),
        stride_(kDirection * utterance.columns),
        next_(workspace.arcs_at<Value>(utterance, first_frame_, lane.column)) {}

  __device__ __forceinline__ void fetch(int ordinal) {
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      const bool live = is_below(first_frame_ + kDirection * (ordinal * kChunkSteps + i), frames_);
      copy_or_set(&slot(ordinal, i), next_, live, core::idle_arcs<Value>());
      next_ += stride_;
    }
  }

  __device__ __forceinline__ Arcs read(int ordinal, int i) const { return slot(ordinal, i); }

 private:
  __device__ Arcs& slot(int ordinal, int i) const {
    return memory_.ring[static_cast<unsigned>(ordinal) % (kArcChunksAhead + 1)][i][threadIdx.x % kWarpSize];
  }

  Memory& memory_;
  int first_frame_;
  int frames_;
  int stride_;
  const Arcs* next_;
};

/// Gathered log-probs, straight from the caller's tensor. A warp copies whole rows, so that its loads coalesce, and
/// each thread takes its cell as many ticks later as it stands behind the leading column.
template <int kDirection, class Element>
class GatheredArcReader {
  using Pair = core::ArcPair<Element>;
  static constexpr unsigned kRingRows = kWarpSize + (kArcChunksAhead + 1) * kChunkSteps;

 public:
  using Value = Scaled;
  using Source = const Element*;
  struct Memory {
    Pair ring[kRingRows][kWarpSize];
  };

  __device__ GatheredArcReader(Source scores, const Utterance& utterance, const Lane<kDirection>& lane, Memory& memory)
      : ring_(&memory.ring[0][threadIdx.x % kWarpSize]),
        first_row_(lane.frame(0, lane.leader())),
        delay_(abs(lane.column - lane.leader())),
        frames_(lane.is_live() ? utterance.frames : 0),
        blank_frames_(utterance.blank_frames(lane.column)),
        label_frames_(utterance.label_frames(lane.column)),
        stride_(2 * kDirection * utterance.row_stride),
        next_(scores + 2 * utterance.cell(first_row_, lane.column)),
        aligned_(misalignment<2>(scores) == 0) {}

  __device__ __forceinline__ void fetch(int ordinal) {
    Pair* rows = ring_ + static_cast<unsigned>(ordinal) * kChunkSteps % kRingRows * kWarpSize;
    const int row = first_row_ + kDirection * ordinal * kChunkSteps;
    if (aligned_) {
#pragma unroll
      for (int i = 0; i < kChunkSteps; ++i, next_ += stride_) {
        copy_async<sizeof(Pair)>(rows + i * kWarpSize, next_, is_below(row + kDirection * i, frames_));
      }
    } else {
#pragma unroll 1
      for (int i = 0; i < kChunkSteps; ++i, next_ += stride_) {
        if (is_below(row + kDirection * i, frames_)) rows[i * kWarpSize] = {next_[0], next_[1]};
      }
    }
  }

  __device__ __forceinline__ Arcs read(int ordinal, int i) const {
    const int tick = ordinal * kChunkSteps + i - delay_;
    const int frame = first_row_ + kDirection * tick;
    const Pair pair = load_whole<Pair>(ring_ + static_cast<unsigned>(tick) % kRingRows * kWarpSize);
    return {core::from_log(is_below(frame, blank_frames_) ? static_cast<float>(pair.blank) : 0.0F),
            core::from_log(is_below(frame, label_frames_) ? static_cast<float>(pair.label) : -INFINITY)};
  }

 private:
  Pair* ring_;
  int first_row_;
  int delay_;
  int frames_;
  int blank_frames_;
  int label_frames_;
  int stride_;
  const Element* next_;
  bool aligned_;
};

}  // namespace rnntlab::cuda
