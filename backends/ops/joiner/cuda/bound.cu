// Fills the lattice with upper bounds, from the logits of each cell's blank and label alone.
#include "ops/joiner/cuda/few_logits.cuh"

namespace rnntlab::joiner::cuda {
namespace {

template <class Element>
__global__ void __launch_bounds__(kFewLogitsThreads, kFewLogitsBlocksPerSm)
    bound_kernel(const __grid_constant__ Plan plan) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  const auto store = [&](Cell cell, const float* of_blank, float of_label) {
    const int label = lattice.labels[lattice.column_index(cell)];
    store_bound(lattice, lattice.index(cell),
                {base2_logit(*of_blank, plan.base2_bias[plan.blank], plan.dropout.scale),
                 label == kNoLabel ? -INFINITY : base2_logit(of_label, plan.base2_bias[label], plan.dropout.scale)});
  };
  compute_few_logits<Element, 1, true>(plan, lattice.bounded_frame_counts, plan.blank, store);
}

}  // namespace

void fill_bounds(const Call& call) {
  with_element(call.problem.element_type,
               [&]<class Element>(Element) { launch(call, bound_kernel<Element>, few_logits_grid(call)); });
}

}  // namespace rnntlab::joiner::cuda
