#pragma once

#include <cstddef>
#include <cstdint>

#include "api/arena.hpp"
#include "api/phase.hpp"
#include "batch/rules.hpp"
#include "lattice/general/problem.hpp"
#include "lattice/outputs.hpp"
#include "ops/joiner/dropout.hpp"
#include "ops/joiner/problem.hpp"

namespace rnntlab::joiner {

using core::in_phase;
using core::kNoLabel;
using Arcs = core::ArcPair<float>;

/// A number of frames that the lattice's solvers refuse, so that they spend no work on the utterance.
constexpr int kSkipped = -1;

/// Columns from `first` up to `end`.
struct Columns {
  int first;
  int end;
};

/// What a forward learns about each cell, and leaves in the workspace for the backward. Lengths and labels are checked
/// as they are copied here, so nothing that indexes through these arrays can leave a buffer.
struct Lattice {
  std::int64_t utterances;
  int frames;
  int columns;
  int durations;    ///< TDT's. The lattice has the exact duration logits of every live cell.
  int range_width;  ///< 0 without ranges.

  int* frame_counts;            ///< (N) kSkipped for an utterance with a bad length or label.
  int* bounded_frame_counts;    ///< (N) The same, but also kSkipped for one that goes without the bound.
  int* unsettled_frame_counts;  ///< (N) The same, but also kSkipped once an utterance's doubt is small enough.
  int* label_counts;            ///< (N)
  int* unsolved_frame_counts;   ///< (N) kSkipped also once an utterance has settled, and so has its final solution.
  int* labels;                  ///< (N, U) kNoLabel in the last live column and beyond it.
  Arcs* arcs;                   ///< (N, T, U) Log-probs: true ones where `is_exact`, and upper bounds elsewhere.
  Arcs* arc_gradients;          ///< (N, T, U) Minus the posteriors.
  float* normalisers;           ///< (N, T, U) The base-2 logarithm of the softmax's divisor; +inf for a bound.
  bool* is_exact;               ///< (N, T, U)
  int* range_starts;            ///< (N, T) With ranges.
  float* duration_biases;       ///< (durations)
  float* duration_logits;       ///< (N, T, U, durations)
  float* duration_gradients;    ///< Likewise.
  std::uint64_t* seed;
  bool* has_unsafe_weight;  ///< Whether a weight keeps every utterance from using the bound.

  Lattice(const Problem& problem, DeviceKind device, core::Arena& arena);

  /// Each writes the costs, the statuses and `arc_gradients` of the utterances that it takes, and leaves the others'.
  /// The first takes those that use the bound and have not settled. The second takes all that have not settled.
  void solve_bounded(const Problem& problem) const { solve(problem, unsettled_frame_counts, true); }
  void solve_rest(const Problem& problem, bool keeps_gradients) const {
    solve(problem, unsolved_frame_counts, keeps_gradients);
  }

  /// With ranges, an array of (N, T, U) holds only the cells in them, and so is (N, T, R).
  RNNTLAB_HOST_DEVICE int pitch() const { return range_width > 0 ? range_width : columns; }
  RNNTLAB_HOST_DEVICE int first_column(std::int64_t frame) const { return range_width > 0 ? range_starts[frame] : 0; }
  RNNTLAB_HOST_DEVICE std::int64_t cells() const { return utterances * frames * pitch(); }
  RNNTLAB_HOST_DEVICE std::int64_t frame_index(Cell cell) const { return std::int64_t{cell.n} * frames + cell.t; }
  RNNTLAB_HOST_DEVICE std::int64_t column_index(Cell cell) const { return std::int64_t{cell.n} * columns + cell.u; }
  RNNTLAB_HOST_DEVICE std::int64_t index(Cell cell) const {
    return frame_index(cell) * pitch() + (cell.u - first_column(frame_index(cell)));
  }

  RNNTLAB_HOST_DEVICE Cell cell(std::int64_t index) const {
    const std::int64_t frame = index / pitch();
    return {static_cast<int>(frame / frames), static_cast<int>(frame % frames),
            first_column(frame) + static_cast<int>(index % pitch())};
  }

  /// The live columns of a cell's frame that its range keeps.
  RNNTLAB_HOST_DEVICE Columns kept_columns(Cell cell) const {
    if (cell.t >= frame_counts[cell.n]) return {0, 0};
    const int live = label_counts[cell.n] + 1;
    const int first = first_column(frame_index(cell));
    return {core::smaller(first, live), core::smaller(first + pitch(), live)};
  }

  RNNTLAB_HOST_DEVICE bool is_kept(Cell cell) const {
    const Columns kept = kept_columns(cell);
    return cell.u >= kept.first && cell.u < kept.end;
  }

  RNNTLAB_HOST_DEVICE bool is_bounded(std::int64_t n) const { return bounded_frame_counts[n] != kSkipped; }
  RNNTLAB_HOST_DEVICE void use_bound(std::int64_t n) const {
    bounded_frame_counts[n] = unsettled_frame_counts[n] = frame_counts[n];
  }
  RNNTLAB_HOST_DEVICE void go_without_bound(std::int64_t n) const {
    bounded_frame_counts[n] = unsettled_frame_counts[n] = kSkipped;
    unsolved_frame_counts[n] = frame_counts[n];
  }
  RNNTLAB_HOST_DEVICE void settle(std::int64_t n) const {
    unsettled_frame_counts[n] = unsolved_frame_counts[n] = kSkipped;
  }
  RNNTLAB_HOST_DEVICE std::int64_t live_cells(std::int64_t n) const {
    return frame_counts[n] == kSkipped ? 0 : std::int64_t{frame_counts[n]} * (label_counts[n] + 1);
  }
  RNNTLAB_HOST_DEVICE float occupancy(std::int64_t index) const {
    const Arcs gradient = arc_gradients[index];
    return -(gradient.blank + gradient.label);
  }

 private:
  void solve(const Problem& problem, const int* own_frame_counts, bool keeps_gradients) const;
  /// It has the arcs as its scores.
  transducer::Problem gathered(const Problem& problem) const;

  DeviceKind device_;
  std::byte* solver_workspace_ = nullptr;
};

}  // namespace rnntlab::joiner
