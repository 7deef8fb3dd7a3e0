#pragma once

#include "ops/joiner/cuda/threads.cuh"

namespace rnntlab::joiner::cuda {

/// A rectangle of live cells, which one warp works on.
struct Patch {
  Cell first;
  int frames;
  int columns;

  /// A place past the patch's edge gives the cell on that edge, so that no padding is read.
  __device__ Cell cell(int frame, int column) const {
    return {first.n, first.t + min(frame, frames - 1), first.u + min(column, columns - 1)};
  }
};

/// Calls `visit(patch)` in each whole warp, for its patches of the utterances that `frame_counts` does not skip. The
/// warps of a block mostly have the same frames, whose encoder rows they then share in the L1 cache.
template <int kFrames, int kColumns, class Visit>
__device__ __forceinline__ void for_each_patch(const Lattice& lattice, const int* frame_counts, Visit visit) {
  const int across = ceil_div(lattice.columns, kColumns);
  const std::int64_t patches = std::int64_t{ceil_div(lattice.frames, kFrames)} * across;
  for (std::int64_t item = grid_thread() / kWarpSize; item < lattice.utterances * patches;
       item += grid_threads() / kWarpSize) {
    const int n = static_cast<int>(item / patches);
    if (frame_counts[n] == kSkipped) continue;
    const std::int64_t patch = item % patches;
    const Cell first{n, static_cast<int>(patch / across) * kFrames, static_cast<int>(patch % across) * kColumns};
    const int frames = min(frame_counts[n] - first.t, kFrames);
    const int columns = min(lattice.label_counts[n] + 1 - first.u, kColumns);
    if (frames > 0 && columns > 0) visit(Patch{first, frames, columns});
  }
}

}  // namespace rnntlab::joiner::cuda
