#pragma once

#include "batch/problem.hpp"

// The choice of pruning ranges from a lattice's occupancies. docs/pruned.md gives the rules.
namespace rnntlab::ranges {

/// Indexed by (n, t, u), with any strides.
struct Occupancies {
  const void* data;
  std::int64_t strides[3];
};

struct Problem {
  core::LatticeProblem batch;
  Occupancies blanks;
  Occupancies labels;
  int width;
  int slope;             ///< The most that a range may start above the one before it.
  std::int64_t* ranges;  ///< (N, T, width) Optional.
};

core::Count workspace_size(DeviceKind device, const Problem& problem, api::Pass pass);
void run_on(DeviceKind device, const Problem& problem, api::Pass pass);
/// A build without CUDA does not define this.
void run_on_gpu(const Problem& problem);

}  // namespace rnntlab::ranges
