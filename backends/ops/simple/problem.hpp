#pragma once

#include "lattice/general/problem.hpp"

// The simple loss, whose logits at node (t, u) are am[t] + lm[u], and its smoothed form. docs/pruned.md defines them.
//
// Those logits are never built. With each row less its maximum, a node's softmax divides by
//
//     sum(t, u) = the sum over v of exp(am[t, v]) * exp(lm[u, v])
//
// which for all nodes is one matrix product. The gradient of each input is another product, of the other input's
// exponentials with occupancy(t, u) / sum(t, u).
//
// Where am and lm favour different classes, every term of a sum can underflow float32. Such a node is *faint*. It is
// left out of the products, and computed from its V logits in float64.
namespace rnntlab::simple {

struct Problem {
  transducer::Problem lattice;  ///< It has no scores.
  const void* am = nullptr;     ///< (N, T, V)
  const void* lm = nullptr;     ///< (N, U, V)
  void* am_gradient = nullptr;
  void* lm_gradient = nullptr;
  float lm_only_scale = 0;
  float am_only_scale = 0;
  float* label_occupancies = nullptr;  ///< (N, U - 1, T + 1) Optional,
  float* blank_occupancies = nullptr;  ///< (N, U, T) and likewise.
};

core::Count workspace_size(DeviceKind device, const Problem& problem, api::Pass pass);
void run_on(DeviceKind device, const Problem& problem, api::Pass pass);
/// A build without CUDA does not define this.
void run_on_gpu(const Problem& problem, api::Pass pass);

}  // namespace rnntlab::simple
