#pragma once

#include <cstdint>

#include "reference/joiner.hpp"

// How far a right joiner's results may lie from the reference's. docs/verify.md derives each term.
namespace rnntlab::harness::joining {

/// The reference leaves cells with no more occupancy than this out of its gradients. The bounds allow for that.
constexpr double kNegligibleOccupancy = 0x1p-50;

/// What a kernel is allowed to lose.
struct Allowance {
  double roundoff = 0;            ///< Half a unit in the last place of the element type, as a share of the value.
  double underflow = 0;           ///< The most that this type loses from a value that is too small for it.
  double gradient_underflow = 0;  ///< The same for a gradient that has not yet been weighted.
  /// The roundoff of the steps that a fused kernel keeps in float32: the sums, the logits and the slopes.
  double step_roundoff = 0;
  double tolerance = 0;
  double left_out_share = 0;  ///< Of the summed magnitude of the utterance's logit gradients.
  double likely_logs =
      0;  ///< The size of the logarithms that a kernel may round on its likeliest paths, if the cost is 0.
  double lattice_cost = 0;        ///< What the lattice's own arithmetic adds to the cost,
  double lattice_posterior = 0;   ///< and to a posterior, as a share of it.
  std::int64_t summed_cells = 0;  ///< Of the whole batch, over which the weight's and the bias's gradients are summed.
};

struct BoundedSolution {
  reference::JoinerSolution values;
  /// A bound for each of the values, before the result is rounded to its type. The cost may lie lower still, by the
  /// tolerance.
  reference::JoinerSolution bounds;
  double largest_logit_bound = 0;  ///< For the gradient of any logit.
  /// No right kernel has a larger gradient for a logit, a hidden value or a sum.
  double largest_intermediate = 0;
};

BoundedSolution solve_with_bounds(const reference::Joiner& joiner, const reference::JoinerUtterance& utterance,
                                  const reference::JoinerLattice& lattice, const Allowance& allowance);

}  // namespace rnntlab::harness::joining
