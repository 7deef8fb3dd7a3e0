// Moves the weight and the bias into the layouts of the products, and their gradients back out.
#include "head/parameter.cuh"
#include "ops/joiner/cuda/pieces.cuh"
#include "ops/joiner/cuda/threads.cuh"

namespace rnntlab::joiner::cuda {
namespace {

using head::Parameter;

RNNTLAB_HOST_DEVICE std::int64_t padded_weight_elements(const Plan& plan) {
  return std::int64_t{plan.padded_classes} * plan.padded_hidden_size;
}

template <class Element>
__global__ void pack_kernel(const __grid_constant__ Plan plan, Parameter<Element> weight, Parameter<Element> bias) {
  follow_previous_kernel();
  for (std::int64_t item = grid_thread(); item < padded_weight_elements(plan) / kPieceSize; item += grid_threads()) {
    const auto [v, k, piece] =
        pack_weight_piece(weight, plan.classes, plan.hidden_size, plan.weight, parts_of<Element>(plan), item);
    if (!holds_for_all(piece, [&](float value) { return plan.selection.is_safe_weight(value); }))
      *plan.lattice.has_unsafe_weight = true;
    if (k != 0) continue;
    const bool is_class = v < plan.classes;
    const float own_bias = is_class && bias.data != nullptr ? bias.load(v) : 0.0F;
    plan.base2_bias[v] = v < plan.tokens ? own_bias * core::kLog2E : -INFINITY;
    if (is_class && v >= plan.tokens) plan.lattice.duration_biases[v - plan.tokens] = own_bias;
  }
}

template <class Element>
__global__ void gradients_kernel(const __grid_constant__ Plan plan, Parameter<Element> weight,
                                 Parameter<Element> bias) {
  follow_previous_kernel();
  const float unscale = 1 / *plan.gradient_scale;
  // The bias has many splits, so eight lanes share each class.
  for (std::int64_t item = grid_thread(); bias.data != nullptr && item < std::int64_t{plan.padded_classes} * kRowLanes;
       item += grid_threads()) {
    const std::int64_t v = item / kRowLanes;
    float sum = 0;
#pragma unroll 8
    for (std::int64_t split = item % kRowLanes; split < plan.bias_splits; split += kRowLanes)
      sum += plan.bias_sums[split * plan.padded_classes + v];
    sum = lane_sum<kRowLanes>(sum);
    if (item % kRowLanes == 0 && v < plan.classes) bias.store(v, sum * unscale);
  }
  const int row_pieces = ceil_div(plan.hidden_size, kPieceSize);
  for (std::int64_t item = grid_thread(); weight.data != nullptr && item < std::int64_t{plan.classes} * row_pieces;
       item += grid_threads()) {
    const std::int64_t v = item / row_pieces;
    const int k = static_cast<int>(item % row_pieces) * kPieceSize;
    Piece sum{};
#pragma unroll 4
    for (int split = 0; split < plan.weight_splits; ++split)
      sum = sum + Stored<float>::load(plan.weight_sums + split * padded_weight_elements(plan) +
                                      v * plan.padded_hidden_size + k)
                      .widened();
    weight.store(v * plan.hidden_size + k, mapped(sum, [&](float x) { return x * unscale * plan.dropout.scale; }),
                 plan.hidden_size - k);
  }
}

Grid thread_per_piece(const Call& call) {
  return striding_threads(call, padded_weight_elements(call.plan) / kPieceSize);
}

}  // namespace

void pack_parameters(const Call& call) {
  const Problem& problem = call.problem;
  with_element(problem.element_type, [&]<class Element>(Element) {
    launch(call, pack_kernel<Element>, thread_per_piece(call),
           {const_cast<void*>(problem.weight), problem.float_parameters},
           {const_cast<void*>(problem.bias), problem.float_parameters});
  });
}

void write_parameter_gradients(const Call& call) {
  const Problem& problem = call.problem;
  with_element(problem.element_type, [&]<class Element>(Element) {
    launch(call, gradients_kernel<Element>, thread_per_piece(call), {problem.weight_gradient, problem.float_parameters},
           {problem.bias_gradient, problem.float_parameters});
  });
}

}  // namespace rnntlab::joiner::cuda
