#pragma once

#include "core/outputs.hpp"
#include "cuda/reduce.cuh"

namespace rnntlab::cuda {

struct Outcome {
  UtteranceStatus status;
  core::Scaled total;
};

/// Sums `paths_through(u)` over the columns at the cut, and checks the labels on the way. For the whole block.
template <class Paths>
__device__ Outcome join(const core::BatchIndex& batch, const core::Utterance& utterance, const Paths& paths_through) {
  core::Scaled total = core::zero();
  bool bad_label = false;
  for (int u = threadIdx.x; u < utterance.columns; u += blockDim.x) {
    total = total + paths_through(u);
    bad_label |= batch.has_bad_label(utterance, u);
  }
  total = core::renormalised(reduce_all<kWholeBlock>(total, Sum{}));
  return {core::status_of(utterance, __syncthreads_or(bad_label) != 0, total), total};
}

}  // namespace rnntlab::cuda
