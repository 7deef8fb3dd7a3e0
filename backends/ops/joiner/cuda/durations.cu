// TDT's duration logits. A bias of -inf keeps their rows of the weight out of the products' softmax, so the products
// need not know of them. This kernel computes the logits apart.
#include "ops/joiner/cuda/few_logits.cuh"

namespace rnntlab::joiner::cuda {
namespace {

template <class Element>
__global__ void __launch_bounds__(kFewLogitsThreads, kFewLogitsBlocksPerSm)
    duration_logits_kernel(const __grid_constant__ Plan plan, int first_duration) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  const auto store = [&](Cell cell, const float* products, float /*of_label*/) {
#pragma unroll
    for (int i = 0; i < kDurationsAtOnce; ++i) {
      const int d = first_duration + i;
      if (d < lattice.durations)
        lattice.duration_logits[lattice.index(cell) * lattice.durations + d] =
            products[i] * plan.dropout.scale + lattice.duration_biases[d];
    }
  };
  compute_few_logits<Element, kDurationsAtOnce, false>(plan, lattice.frame_counts, plan.tokens + first_duration, store);
}

}  // namespace

void fill_durations(const Call& call) {
  with_element(call.problem.element_type, [&]<class Element>(Element) {
    for (int first = 0; first < call.plan.lattice.durations; first += kDurationsAtOnce) {
      launch(call, duration_logits_kernel<Element>, few_logits_grid(call), first);
    }
  });
}

}  // namespace rnntlab::joiner::cuda
