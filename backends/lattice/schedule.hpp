#pragma once

#include "gpu/grid.hpp"
#include "gpu/tuning/constants.hpp"
#include "lattice/diagonals.hpp"

// Which warp of a wavefront works on which chunk in which round. wavefront.cuh explains the terms. This is plain
// arithmetic, so that a test on the host can check that every halo is written before it is read.
namespace rnntlab::cuda {

using core::ChunkRange;
using core::Utterance;

/// Which way the steps run, and so which way values cross between columns.
constexpr int kTowardEnd = 1;
constexpr int kTowardStart = -1;

/// The chunk that a warp takes in its turn number `ordinal`, counted from 0.
template <int kDirection>
RNNTLAB_HOST_DEVICE int nth(ChunkRange chunks, int ordinal) {
  return kDirection > 0 ? chunks.begin + ordinal : chunks.end - 1 - ordinal;
}

/// Whether 0 <= index < count.
RNNTLAB_HOST_DEVICE bool is_below(int index, int count) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(count);
}

/// A schedule says in which chunks the columns `first` to `last` have work. In this one they have work while the
/// diagonals cross them, as in a transducer's lattice.
struct DiagonalSchedule {
  const Utterance& utterance;
  ChunkRange range;

  RNNTLAB_HOST_DEVICE int columns() const { return utterance.columns; }
  RNNTLAB_HOST_DEVICE ChunkRange chunks(int first, int last) const {
    return core::chunks_of_columns(utterance, first, last).within(range);
  }
};

/// In this one every column has work at every step, as in a lattice whose arcs all go to the next frame.
struct FrameSchedule {
  int column_count;
  int chunk_count;

  RNNTLAB_HOST_DEVICE int columns() const { return column_count; }
  RNNTLAB_HOST_DEVICE ChunkRange chunks(int /*first*/, int /*last*/) const { return {0, chunk_count}; }
};

/// The consecutive rounds in which a warp works. Round -1 is the time before the strip's first barrier.
struct Turns {
  int first_round;
  int count;

  /// The barrier invariant: with such turns, a warp arrives at the barrier exactly rounds + 1 times.
  RNNTLAB_HOST_DEVICE bool lie_within(int rounds) const { return first_round >= -1 && first_round + count <= rounds; }
};

/// How many strips of `width` columns a lattice has.
RNNTLAB_HOST_DEVICE int count_strips(int columns, int width) {
  return columns <= width ? static_cast<int>(columns > 0) : ceil_div(columns, width);  // A division is slow.
}

/// One strip's timetable. A warp's rank is its place in the order in which values reach the warps. The halo warp that
/// brings values in has rank -1, and the one that takes them away has rank `live_warps`.
template <int kDirection, class Schedule>
class Strip {
 public:
  /// The strip that is reached in turn number `pass`, of `strips` that are each `warps` wide.
  RNNTLAB_HOST_DEVICE Strip(const Schedule& schedule, int warps, int pass, int strips)
      : first_column((kDirection > 0 ? pass : strips - 1 - pass) * warps * kWarpSize),
        live_warps(core::smaller(warps, ceil_div(schedule.columns() - first_column, kWarpSize))),
        has_halo_warps(strips > 1),
        schedule_(schedule),
        width_(warps * kWarpSize),
        chunks_(chunks_from(first_column, width_)) {}

  RNNTLAB_HOST_DEVICE int rounds() const { return chunks_.size() + live_warps - 1 + (has_halo_warps ? 1 : 0); }
  RNNTLAB_HOST_DEVICE int rank(int warp) const { return kDirection > 0 ? warp : live_warps - 1 - warp; }

  /// The chunks of a warp. For -1 and `warps`, those of the neighbouring strips' nearest warps.
  RNNTLAB_HOST_DEVICE ChunkRange chunks_of(int warp) const {
    return chunks_from(first_column + warp * kWarpSize, kWarpSize);
  }

  /// The chunks in which values enter this strip from its neighbour or, if not `incoming`, leave it for the other.
  RNNTLAB_HOST_DEVICE ChunkRange crossing(bool incoming) const {
    const int column = incoming == (kDirection > 0) ? first_column : first_column + width_;
    return chunks_from(column - kWarpSize, kWarpSize).within(chunks_from(column, kWarpSize));
  }

  /// Each rank takes a chunk one round after the rank before it.
  RNNTLAB_HOST_DEVICE Turns turns(ChunkRange chunks, int of_rank) const {
    if (chunks.size() == 0) return {0, 0};
    return {of_rank + kDirection * (nth<kDirection>(chunks, 0) - nth<kDirection>(chunks_, 0)), chunks.size()};
  }

  int first_column;
  int live_warps;  ///< Those that have any of the lattice's columns.
  bool has_halo_warps;

 private:
  RNNTLAB_HOST_DEVICE ChunkRange chunks_from(int first, int count) const {
    if (!is_below(first, schedule_.columns())) return {0, 0};
    return schedule_.chunks(first, core::smaller(first + count, schedule_.columns()) - 1);
  }

  const Schedule& schedule_;
  int width_;
  ChunkRange chunks_;
};

}  // namespace rnntlab::cuda
