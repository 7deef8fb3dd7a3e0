#include "harness/ops/grades.hpp"

#include <algorithm>
#include <cmath>

#include "harness/cases/traits.hpp"

namespace rnntlab::harness {
namespace {

constexpr double kStrictGradientFloor = 2e-5;
constexpr double kStrictGradientPerStep = 3e-8;
constexpr double kStrictCostRelative = 3e-7;
constexpr double kStrictCostPerStep = 2e-7;

constexpr double kFloat32Epsilon = 0x1p-23;
constexpr double kFloat32Margin = 3;

constexpr double kImpossibleArc = -1e6;
constexpr double kImpossibleCost = 1e8;
constexpr double kMaskedCostRelative = 1e-3;

}  // namespace

double strict_cost_bound(double cost, Lengths lengths) {
  return kStrictCostRelative * std::abs(cost) + kStrictCostPerStep * (lengths.frames + lengths.labels);
}

Tolerance lattice_tolerance(double cost, double largest_log, Lengths lengths, Grade grade) {
  Tolerance tolerance;
  const double steps = lengths.frames + lengths.labels;
  tolerance.gradient = std::max(kStrictGradientFloor, kStrictGradientPerStep * steps);
  tolerance.cost = strict_cost_bound(cost, lengths);
  if (grade == Grade::kFloat32) {
    // Each step rounds a logarithm as large as alpha or beta, and the roundings add up like a random walk. Near 0 it
    // is the sum inside the logarithm that rounds, at the scale of 1.
    const double drift = kFloat32Margin * kFloat32Epsilon * std::max(largest_log, 1.0) * std::sqrt(steps + 1);
    tolerance.gradient += std::expm1(drift);
    // Where scores repeat, as flat ones do, every step rounds the same way, by up to half a unit in the last place.
    const double bias = kFloat32Epsilon / 2 * std::max(largest_log, 2 * kFloat32Margin) * steps;
    tolerance.cost += drift + bias;
  }
  return tolerance;
}

Tolerance graded_tolerance(double cost, double largest_log, double lowest_arc, Lengths lengths, Grade grade) {
  Tolerance tolerance;
  tolerance.may_be_impossible = lowest_arc < kImpossibleArc || cost > kImpossibleCost;
  tolerance.crosses_masks = tolerance.may_be_impossible || lowest_arc < kHighestFiniteMask;
  if (tolerance.crosses_masks) {
    tolerance.cost = kMaskedCostRelative * std::abs(cost);
    return tolerance;
  }

  tolerance = lattice_tolerance(cost, largest_log, lengths, grade);
  tolerance.judge_width(tolerance.gradient);
  tolerance.gradient = std::min(tolerance.gradient, 1e30);
  return tolerance;
}

}  // namespace rnntlab::harness
