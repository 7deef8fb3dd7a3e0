// TDT's duration logits. A bias of -inf keeps their rows of the weight out of the products' softmax, so the products
// need not know of them. These kernels compute the logits apart, and put their gradients in among the tokens'.
#include "ops/joiner/cuda/few_logits.cuh"

namespace rnntlab::joiner::cuda {
namespace {

template <class Element>
__global__ void __launch_bounds__(kBlockThreads, kFewLogitsBlocksPerSm)
    duration_logits_kernel(const __grid_constant__ Plan plan, int first_duration) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  const auto store = [&](Cell cell, const float* products, float /*of_label*/) {
#pragma unroll
    for (int i = 0; i < kDurationsAtOnce; ++i) {
      const int d = first_duration + i;
      if (d < lattice.durations)
        lattice.duration_logits[lattice.index(cell) * lattice.durations + d] = products[i] + lattice.duration_biases[d];
    }
  };
  compute_few_logits<Element, kDurationsAtOnce, false>(plan, lattice.frame_counts, plan.tokens + first_duration, store);
}

/// A thread takes one duration of a row. A row that only fills up the last tile gets zeros.
template <class Element>
__global__ void duration_gradients_kernel(const __grid_constant__ Plan plan, Chunk chunk) {
  follow_previous_kernel();
  const int rows = chunk.rows();
  const int padded_rows = rounded_up(rows, kTileSide);
  for (std::int64_t item = grid_thread(); item < std::int64_t{padded_rows} * plan.lattice.durations;
       item += grid_threads()) {
    const int row = static_cast<int>(item % padded_rows);
    const int d = static_cast<int>(item / padded_rows);
    const Cell cell = plan.lattice.cell(row < rows ? plan.list[chunk.first() + row] : 0);
    const float gradient =
        row < rows ? plan.rule.duration_gradient(plan.lattice, cell, d) * *plan.gradient_scale : 0.0F;
    const int v = plan.tokens + d;
    static_cast<Element*>(plan.backward.logit_gradients)[matrix_offset(row, v, plan.padded_classes)] =
        static_cast<Element>(gradient);
    const float sum = lane_sum<kWarpSize>(gradient);
    if (lane() == 0) plan.backward.warp_bias_sums[std::int64_t{row / kWarpSize} * plan.padded_classes + v] = sum;
  }
}

}  // namespace

void fill_durations(const Call& call) {
  with_element(call.problem.element_type, [&]<class Element>(Element) {
    for (int first = 0; first < call.plan.lattice.durations; first += kDurationsAtOnce) {
      launch(call, duration_logits_kernel<Element>, few_logits_grid(call), first);
    }
  });
}

void store_duration_gradients(const Call& call, Chunk chunk) {
  with_element(call.problem.element_type, [&]<class Element>(Element) {
    launch(call, duration_gradients_kernel<Element>,
           striding_threads(call, std::int64_t{chunk.capacity} * call.plan.lattice.durations), chunk);
  });
}

}  // namespace rnntlab::joiner::cuda
