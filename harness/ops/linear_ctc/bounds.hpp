#pragma once

#include "harness/cases/answers.hpp"
#include "harness/cases/batch.hpp"
#include "reference/linear_ctc.hpp"

// How far a right CTC head's results may lie from the reference's. docs/verify.md derives each term.
namespace rnntlab::harness::ctc_head {

struct BoundedSolution {
  reference::HeadGradients values;
  reference::HeadGradients bounds;  ///< Before the results are rounded to their types.
  Tolerance tolerance;
};

/// For utterance n, whose cost is finite.
BoundedSolution solve_with_bounds(const Batch& batch, std::int64_t n, const reference::Grid& weight,
                                  const reference::Row& bias, Grade grade);

}  // namespace rnntlab::harness::ctc_head
