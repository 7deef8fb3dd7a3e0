#pragma once

#include <algorithm>
#include <cmath>

#include "gpu/steps/combine.hpp"
#include "ops/joiner/softmax.hpp"
#include "ops/joiner/tuning.hpp"

// Which cells get their V logits computed. Both devices follow these rules.
//
// The forward. A softmax over the blank and the label alone overstates both their probabilities, and costs two dot
// products in place of V. The forward fills the lattice with these bounds and solves it. An utterance's *doubt* is then
// the summed occupancy of the cells that still hold a bound. While the doubt is too large, a round replaces the bounds
// of the likely cells with true arcs, and solves the lattice again. The last round replaces all that are left.
//
// Stopping is safe for any model. Say that the lattice's total is Z, and the doubt is m. The paths that touch a bound
// carry at most m * Z, and every other path has its true weight. So the true total lies between (1 - m) * Z and Z, and
// the true cost exceeds the reported one by at most -log(1 - m). Suppose that a path looks best on two classes, and
// that a third class ruins it. The first round computes its cells and sees it collapse. The occupancy moves to other
// cells that still hold bounds, so the doubt stays large and the next round computes those.
//
// Only the speed depends on the model. An untrained one spreads its probability over all V classes, and the bound
// then rules nothing out. A few sample cells show this, and such an utterance waits for the last round.
//
// The same holds on every lattice. TDT's duration logits are few, so they are computed exactly for every cell. On the
// constrained lattice a label arc reads two cells, and its posterior counts toward the occupancy of both. With ranges
// the caller has chosen the cells, and all of them are computed.
//
// A bound sees two classes, and so would miss an overflow in any other. An utterance therefore goes without the bound
// if one of its states, or a weight, is NaN or is large enough that a hidden value or a logit might overflow. All its
// cells are then computed, whatever the tolerance.
//
// The backward. Each frame's *band* runs from its first to its last cell whose occupancy is above a threshold, and the
// backward visits the bands alone. A cell in a band that still holds a bound has no normaliser, and contributes
// nothing.
//
// What is left out must be small beside what is kept. The tolerance alone cannot promise that. Take a model that is
// nearly certain: its likely cells have gradients of about 1e-5, and so does a rival path of probability 1e-5, which an
// absolute threshold would drop. So let G be the summed magnitude of the tokens' logit gradients, over the exact cells
// above the highest threshold. Those cells are always kept. A cell's logit gradients have a summed magnitude of at most
// c times its occupancy, where c is 2, or 4 with durations, times 1 + lambda. Call
//
//     spare = share * max(G, 1e-6) / (2 * c)
//
// the occupancy that may be left out in each of two ways.
//
//  1. The cells that hold a bound. Their true occupancy is no more than the doubt, since every path through them is
//     overstated. The forward goes on until the doubt is within the spare as well as the tolerance.
//  2. The *faint* cells, which are exact and not above the highest threshold. If their occupancies sum to no more than
//     the spare, that threshold stands. Otherwise it is lowered to the spare divided by their number, and the cells
//     below that cannot sum to more than the spare.
//
// Together they leave out at most 2 * c * spare = share * max(G, 1e-6). G is measured, and is not guessed from the
// cost, which sigma and a delay penalty move.
namespace rnntlab::joiner {

constexpr int kLastRound = kSelectiveRounds;

/// Sums over some of an utterance's cells.
template <class Number>
struct Tally {
  enum Part {
    kDoubt,        ///< In units of the doubt that the tolerance allows.
    kLikelyDoubt,  ///< The occupancy of the bounds above the highest threshold. They may yet add to G.
    kKept,         ///< G, over 1 + lambda.
    kFaint,        ///< In units of the highest threshold.
    kFaintCells,   ///< Those with any occupancy.
    kParts
  };

  Number parts[kParts];
};

/// An utterance's tally is in fixed point, so that the order of the additions cannot matter. It has the type that
/// CUDA's 64-bit atomics take.
using Counter = unsigned long long;
using Totals = Tally<Counter>;

class Selection {
 public:
  explicit Selection(const Problem& problem)
      : rule_(GradientRule::of(problem)),
        tolerance_(problem.tolerance.value_or(limits_of(problem.element_type).tolerance)),
        doubt_limit_(-std::expm1(-tolerance_)),
        highest_threshold_(std::min(tolerance_, kMaxBandThreshold)),
        spare_share_(left_out_share(problem.element_type, tolerance_) /
                     (problem.variant.durations.empty() ? 4.0F : 8.0F)),
        largest_safe_value_(limits_of(problem.element_type).largest_safe_value * (1 - problem.dropout)),
        is_rectified_(problem.activation == Activation::kRelu),
        has_ranges_(problem.range_width > 0) {}

  RNNTLAB_HOST_DEVICE bool leaves_cells_out() const { return tolerance_ > 0; }
  RNNTLAB_HOST_DEVICE bool uses_bound() const { return leaves_cells_out() && !has_ranges_; }

  RNNTLAB_HOST_DEVICE bool is_safe_weight(float weight) const { return fabsf(weight) < largest_safe_value_; }
  RNNTLAB_HOST_DEVICE bool is_safe_state(float state) const {
    return (is_rectified_ ? state : fabsf(state)) < largest_safe_value_;
  }

  /// Samples are spread evenly over the straight line between the corners of a valid utterance.
  RNNTLAB_HOST_DEVICE static Cell sample(const Lattice& lattice, int n, int ordinal) {
    const std::int64_t position = 2 * ordinal + 1;
    constexpr int kPositions = 2 * kSampleCells;
    return {n, static_cast<int>(position * lattice.frame_counts[n] / kPositions),
            static_cast<int>(position * (lattice.label_counts[n] + 1) / kPositions)};
  }

  /// Whether the bound is worth using on a valid utterance, once its samples hold true arcs. For all its lanes.
  template <class Lanes>
  RNNTLAB_HOST_DEVICE static bool samples_favour_bound(const Lattice& lattice, int n, const Lanes& lanes) {
    int tight = 0;
    for (int ordinal = lanes.index; ordinal < kSampleCells; ordinal += Lanes::kCount) {
      const Arcs arcs = lattice.arcs[lattice.index(sample(lattice, n, ordinal))];
      tight += expf(arcs.blank) + expf(arcs.label) > kTightProbability ? 1 : 0;
    }
    return lanes.reduce(tight, core::Plus{}) >= kMinTightSamples && !*lattice.has_unsafe_weight;
  }

  /// What a live cell adds to its utterance's doubt. NaN adds nothing, since the cost is then NaN already.
  RNNTLAB_HOST_DEVICE static float doubt(const Lattice& lattice, std::int64_t index) {
    return lattice.is_exact[index] ? 0.0F : fmaxf(lattice.occupancy(index), 0);
  }

  /// Whether a round computes this live cell of a bounded utterance.
  RNNTLAB_HOST_DEVICE static bool is_chosen(const Lattice& lattice, std::int64_t index, int round, float threshold) {
    return round == kLastRound ? !lattice.is_exact[index] : doubt(lattice, index) > threshold;
  }

  /// Adds a live cell. NaN adds nothing here either.
  RNNTLAB_HOST_DEVICE void add_to(Tally<float>& tally, const Lattice& lattice, std::int64_t index) const {
    const float occupancy = lattice.occupancy(index);
    if (!(occupancy > 0)) return;
    const bool is_likely = occupancy > highest_threshold_;
    if (!lattice.is_exact[index]) {
      tally.parts[Totals::kDoubt] += occupancy;
      tally.parts[Totals::kLikelyDoubt] += is_likely ? occupancy : 0;
    } else if (is_likely) {
      tally.parts[Totals::kKept] +=
          rule_.row({lattice.arcs[index], lattice.arc_gradients[index], 0, 1, true}, 1).magnitude();
    } else {
      tally.parts[Totals::kFaint] += occupancy;
      tally.parts[Totals::kFaintCells] += 1;
    }
  }

  /// Each part is rounded toward leaving less out. The cap on the doubt keeps its total from overflowing.
  RNNTLAB_HOST_DEVICE Totals in_fixed_point(const Tally<float>& tally) const {
    const auto rounded_up = [](float value) { return static_cast<Counter>(ceilf(value * kFixedOne)); };
    const float* parts = tally.parts;
    return {{rounded_up(fminf(parts[Totals::kDoubt] / doubt_limit_, 2)), rounded_up(parts[Totals::kLikelyDoubt]),
             static_cast<Counter>(fmaxf(parts[Totals::kKept] / rule_.label_scale, 0) * kFixedOne),
             rounded_up(parts[Totals::kFaint] / highest_threshold_), rounded_up(parts[Totals::kFaintCells])}};
  }

  /// Whether a bounded utterance needs another round.
  RNNTLAB_HOST_DEVICE bool is_in_doubt(const Totals& totals) const {
    return total(totals, Totals::kDoubt) > fminf(spare(total(totals, Totals::kKept)) / doubt_limit_, 1);
  }

  /// A selective round computes the cells whose doubt is above this. The cells just below it lie along the edges of
  /// the likely region, so their number grows with the number of diagonals.
  RNNTLAB_HOST_DEVICE float round_threshold(const Lattice& lattice, std::int64_t n, int round,
                                            const Totals& totals) const {
    const auto diagonals = static_cast<float>(lattice.frame_counts[n] + lattice.label_counts[n]);
    const float expected_spare = spare(total(totals, Totals::kKept) + total(totals, Totals::kLikelyDoubt));
    float threshold = fminf(doubt_limit_, expected_spare) / (kFirstThresholdMargin * diagonals);
    for (int earlier = 0; earlier < round; ++earlier) threshold *= kThresholdDecay;
    return threshold;
  }

  /// From the totals of the final solution. A band must hold each cell whose occupancy is not below or at this. NaN is
  /// so held, and reaches the gradients.
  RNNTLAB_HOST_DEVICE float band_threshold(const Totals& totals) const {
    if (!leaves_cells_out()) return -INFINITY;
    const float own_spare = spare(total(totals, Totals::kKept));
    if (total(totals, Totals::kFaint) <= own_spare / highest_threshold_) return highest_threshold_;
    return fminf(own_spare / total(totals, Totals::kFaintCells), highest_threshold_);
  }

 private:
  static constexpr float kFixedOne = 0x1p32F;

  static const TypeLimits& limits_of(ElementType type) { return kTypeLimits[static_cast<int>(type)]; }

  /// It follows the tolerance.
  static float left_out_share(ElementType type, float tolerance) {
    return std::min(limits_of(type).left_out_share * (tolerance / limits_of(type).tolerance), kMaxLeftOutShare);
  }

  RNNTLAB_HOST_DEVICE static float total(const Totals& totals, Totals::Part part) {
    return static_cast<float>(totals.parts[part]) / kFixedOne;
  }

  RNNTLAB_HOST_DEVICE float spare(float kept) const {
    return spare_share_ * fmaxf(kept, kLeastKeptMagnitude / rule_.label_scale);
  }

  GradientRule rule_;
  float tolerance_;
  float doubt_limit_;
  float highest_threshold_;
  float spare_share_;
  float largest_safe_value_;
  bool is_rectified_;
  bool has_ranges_;
};

}  // namespace rnntlab::joiner
