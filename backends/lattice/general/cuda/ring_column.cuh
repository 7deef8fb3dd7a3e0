#pragma once

#include <climits>

#include "gpu/launch.cuh"
#include "gpu/ptx/memory.cuh"
#include "gpu/tuning/general_lattice.hpp"
#include "lattice/general/recursion.hpp"

// The recursion with a thread for each column. Counted from the corner where the recursion starts, thread j computes
// the node in frame s - j at step s. An arc that crosses d diagonals reads a value from step s - d: its own thread's
// for a blank, and the previous thread's for a label. The last few steps' values are kept in a *ring* in shared memory.
//
//                  thread 0   thread 1   thread 2          With durations 0 and 2, the node X reads
//     step s - 3               L2                           L0, by the label that takes no frames;
//     step s - 2                          B2                B2, by the blank that takes two;
//     step s - 1               L0                           L2, by the label that takes two.
//     step s                              X
//
// A warp has a scheduler to itself, so a step takes as long as its instructions do. Three things keep them few:
//
// - The ring has R rows, one more than the longest arc crosses diagonals, and it is stored twice in a row. A step
//   writes rows r and r + R, and reads row r + R - d, which needs no wrapping round.
// - No arc is tested for where it leads. The ring holds zero wherever there is no node, and has a column of zeros
//   before thread 0. For the betas, the end of the lattice is a value of one at step -1.
// - Arcs do not depend on earlier steps, so each thread copies its own into *stages* some steps ahead. An arc that has
//   no slot is filled with zero bytes. That is no valid Scaled, but it only ever multiplies one of the ring's zeros.
namespace rnntlab::transducer {

template <int kKinds>
class RingColumn {
 public:
  static constexpr int kStages = kKinds == kFewArcKinds ? kFewArcStages : kSeveralArcStages;

  static std::int64_t shared_bytes(std::int64_t threads, std::int64_t ring_rows) {
    return (threads * kStages * kKinds + 2 * ring_rows * (threads + 1)) * std::int64_t{sizeof(Scaled)};
  }

  /// Places in an utterance's plane are kept in 32 bits.
  __device__ static bool takes(const Utterance& utterance) {
    return utterance.has_valid_lengths() && utterance.columns <= threads() &&
           std::int64_t{utterance.frames} * utterance.row_stride <= INT_MAX;
  }

  /// For the whole block.
  __device__ RingColumn(const Lattices& lattices, const Utterance& utterance, bool betas, int ring_rows)
      : frames_(own() < utterance.columns ? utterance.frames : 0),
        steps_(diagonals_of(utterance)),
        start_step_(betas ? -1 : 0),
        plane_size_(utterance.frames * utterance.row_stride),
        place_step_(betas ? plane_size_ - utterance.row_stride : utterance.row_stride),
        ring_size_(ring_rows * pitch()),
        stages_(cuda::dynamic_shared<Scaled>() + own() / cuda::kWarpSize * kStages * kKinds * cuda::kWarpSize +
                own() % cuda::kWarpSize),
        ring_(cuda::dynamic_shared<Scaled>() + threads() * kStages * kKinds) {
    const std::int64_t column = utterance.first_cell + (betas ? utterance.columns - 1 - own() : own());
    const auto place_of = [&](int diagonal) {
      return (diagonal % utterance.frames + utterance.frames) % utterance.frames * utterance.row_stride;
    };
    values_ = cuda::opaque(lattices.values<Scaled>(betas) + column);
    value_place_ = place_of(betas ? steps_ - 1 : 0);
#pragma unroll
    for (int k = 0; k < kKinds; ++k) {
      const bool is_used = k < lattices.shape.count;
      const ArcKind kind = lattices.shape.kinds[is_used ? k : 0];
      // An alpha's arcs lie in the slots of their sources, and a beta's in its own.
      arcs_[k] = cuda::opaque(lattices.arcs<Scaled>(is_used ? k : 0) + column - (betas ? 0 : kind.labels));
      arc_places_[k] = betas ? value_place_ : place_of(-kind.span());
      first_frames_[k] = !is_used ? INT_MAX : betas ? 0 : own() < kind.labels ? INT_MAX : kind.frames;
      neighbours_[k] = is_used ? ring_size_ - kind.span() * pitch() + 1 + own() - kind.labels : 0;
    }
    for (int i = own(); i < 2 * ring_size_; i += threads())
      ring_[i] = betas && i == ring_size_ - pitch() + 1 ? core::one() : core::zero();
  }

  /// For the whole block. Returns whether any of this thread's nodes is NaN.
  __device__ __forceinline__ bool run() {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) fetch(stage, stage);
    bool has_nan = false;
    for (int first = 0; first < steps_; first += kStages) {
#pragma unroll
      for (int stage = 0; stage < kStages; ++stage) has_nan |= advance(first + stage, stage);
    }
    cuda::wait_for_copies<0>();
    return has_nan;
  }

 private:
  __device__ static int own() { return static_cast<int>(threadIdx.x); }
  __device__ static int threads() { return static_cast<int>(blockDim.x); }
  __device__ static int pitch() { return threads() + 1; }

  __device__ bool is_node(int step) const { return static_cast<unsigned>(step - own()) < frames_; }
  __device__ Scaled* staged(int stage, int k) const { return stages_ + (stage * kKinds + k) * cuda::kWarpSize; }

  /// If the sum is within the plane, the difference wraps round to a larger number.
  __device__ unsigned next_place(unsigned place) const {
    return min(place + place_step_, place + (place_step_ - plane_size_));
  }

  /// For each step in turn.
  __device__ __forceinline__ void fetch(int step, int stage) {
#pragma unroll
    for (int k = 0; k < kKinds; ++k) {
      cuda::copy_or_zero(staged(stage, k), arcs_[k] + arc_places_[k],
                         is_node(step) && step - own() >= first_frames_[k]);
      arc_places_[k] = next_place(arc_places_[k]);
    }
    cuda::end_copy_group();
  }

  __device__ __forceinline__ bool advance(int step, int stage) {
    cuda::wait_for_copies<kStages - 1>();
    Scaled terms[kKinds];
#pragma unroll
    for (int k = 0; k < kKinds; ++k) terms[k] = cuda::load_whole<Scaled>(staged(stage, k));
    __syncthreads();
    Scaled* row = ring_ + ring_row_;
#pragma unroll
    for (int k = 0; k < kKinds; ++k) {
      const auto neighbour = cuda::load_whole<Scaled>(row + neighbours_[k]);
      // The sum bounds the exponent, so this product need not.
      terms[k] = {terms[k].mantissa * neighbour.mantissa, terms[k].exponent + neighbour.exponent};
    }
    fetch(step + kStages, stage);
    Scaled sum = sum_of(terms, kKinds);
    // The compiler would otherwise branch round the sum of a thread that has no node.
    cuda::pin(sum.mantissa, sum.exponent);
    const bool is_sum = is_node(step) & (step != start_step_);
    const Scaled value{is_sum ? sum.mantissa : 1.0F, is_sum ? sum.exponent : is_node(step) ? 0 : core::kZeroExponent};
    cuda::store_whole(row + 1 + own(), value);
    cuda::store_whole(row + 1 + own() + ring_size_, value);
    cuda::store_if(values_ + value_place_, value, is_node(step));
    value_place_ = next_place(value_place_);
    ring_row_ = ring_row_ + pitch() == ring_size_ ? 0 : ring_row_ + pitch();
    return is_nan(value);
  }

  unsigned frames_;  ///< 0 for a thread that has no column.
  int steps_;
  int start_step_;  ///< The step whose one value is given, and is no sum.
  // A *place* is where a row starts in the utterance's plane. Each step moves it on by one row, or back for the betas.
  unsigned plane_size_;
  unsigned place_step_;
  int ring_size_;  ///< Of one of its two copies.
  Scaled* stages_;
  Scaled* ring_;
  int ring_row_ = 0;  ///< Where this step's row starts in the ring.
  Scaled* values_;
  unsigned value_place_;
  const Scaled* arcs_[kKinds];
  unsigned arc_places_[kKinds];
  int first_frames_[kKinds];  ///< The first frame in which an arc has a slot.
  int neighbours_[kKinds];    ///< From the start of this step's row to the value at an arc's other end.
};

}  // namespace rnntlab::transducer
