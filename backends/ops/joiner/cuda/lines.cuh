#pragma once

#include "ops/joiner/cuda/pieces.cuh"

namespace rnntlab::joiner::cuda {

/// A *line* is a frame or a column of the lattice, from the first of its cells that a band holds to the last. A frame's
/// cells are adjacent in the list. A column's are found through the bands of its frames, and it may have gaps.
struct Line {
  bool is_frame;
  Cell first;
  int length;  ///< 0 if no band touches it.

  /// Frames are numbered through the whole batch, and so are columns.
  __device__ static Line of_frame(const Plan& plan, std::int64_t frame) {
    const Band band = plan.bands[frame];
    const int frames = plan.lattice.frames;
    return {true, {static_cast<int>(frame / frames), static_cast<int>(frame % frames), band.first_column}, band.width};
  }

  __device__ static Line of_column(const Plan& plan, std::int64_t column) {
    const FrameSpan span = plan.spans[column];
    const int columns = plan.lattice.columns;
    const Cell first{static_cast<int>(column / columns), span.first, static_cast<int>(column % columns)};
    return {false, first, span.last < 0 ? 0 : span.last - span.first + 1};
  }

  __device__ Cell cell(int i) const { return {first.n, first.t + (is_frame ? 0 : i), first.u + (is_frame ? i : 0)}; }
  __device__ Line stretch(int begin, int end) const { return {is_frame, cell(begin), end - begin}; }

  /// How many of its cells come before another cell in the order of the list.
  __device__ int cells_before(Cell other) const {
    if (other.n != first.n) return other.n > first.n ? length : 0;
    if (is_frame && other.t != first.t) return other.t > first.t ? length : 0;
    const int count = is_frame ? other.u - first.u : other.t - first.t + (first.u < other.u ? 1 : 0);
    return max(0, min(count, length));
  }

  /// Its row of the encoder's or the predictor's gradient.
  template <class Element>
  __device__ Element* gradient(const Plan& plan) const {
    const std::int64_t index = is_frame ? plan.lattice.frame_index(first) : plan.lattice.column_index(first);
    return static_cast<Element*>(is_frame ? plan.encoder_gradient : plan.predictor_gradient) + index * plan.hidden_size;
  }

  /// Even and odd chunks carry their sums in different places, since a chunk may both receive and pass on a sum.
  __device__ float* carried_sum(const Plan& plan, std::int64_t chunk) const {
    const std::int64_t slot = chunk % 2 * (plan.lattice.columns + 1) + (is_frame ? plan.lattice.columns : first.u);
    return plan.carried_sums + slot * plan.padded_hidden_size;
  }
};

}  // namespace rnntlab::joiner::cuda
