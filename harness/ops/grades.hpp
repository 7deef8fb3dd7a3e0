#pragma once

#include "harness/cases/answers.hpp"

// The accuracy grades. docs/verify.md states them and says how the float32 one was calibrated.
namespace rnntlab::harness {

double strict_cost_bound(double cost, Lengths lengths);

/// The bounds on the cost and on a posterior that a lattice's own arithmetic gets, where no mask is in the way.
Tolerance lattice_tolerance(double cost, double largest_log, Lengths lengths, Grade grade);

/// The same for an utterance whose likely paths may cross masks, with the marks for a bound that is too wide.
Tolerance graded_tolerance(double cost, double largest_log, double lowest_arc, Lengths lengths, Grade grade);

}  // namespace rnntlab::harness
