// Moves the weight and the bias into the layouts of the products, and their gradients back out.
#include "ops/joiner/cuda/pieces.cuh"
#include "ops/joiner/cuda/threads.cuh"

namespace rnntlab::joiner::cuda {
namespace {

/// A parameter or its gradient, which is of the element type or else float32.
template <class Element>
struct Parameter {
  void* data;
  bool is_float;

  __device__ float load(std::int64_t i) const {
    return is_float ? static_cast<const float*>(data)[i] : static_cast<float>(static_cast<const Element*>(data)[i]);
  }

  __device__ void store(std::int64_t i, float value) const {
    if (is_float) {
      static_cast<float*>(data)[i] = value;
    } else {
      static_cast<Element*>(data)[i] = static_cast<Element>(value);
    }
  }
};

RNNTLAB_HOST_DEVICE std::int64_t padded_weight_elements(const Plan& plan) {
  return std::int64_t{plan.padded_classes} * plan.padded_hidden_size;
}

template <class Element>
__global__ void pack_kernel(const __grid_constant__ Plan plan, Parameter<Element> weight, Parameter<Element> bias) {
  follow_previous_kernel();
  const int row_pieces = plan.padded_hidden_size / kPieceSize;
  for (std::int64_t item = grid_thread(); item < padded_weight_elements(plan) / kPieceSize; item += grid_threads()) {
    const int v = static_cast<int>(item / row_pieces);
    const int k = static_cast<int>(item % row_pieces) * kPieceSize;
    const bool is_class = v < plan.classes;
    Piece piece;
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) {
      piece.at[i] =
          is_class && k + i < plan.hidden_size ? weight.load(std::int64_t{v} * plan.hidden_size + k + i) : 0.0F;
    }
    if (!holds_for_all(piece, [&](float value) { return plan.selection.is_safe_weight(value); }))
      *plan.lattice.has_unsafe_weight = true;
    Stored<Element>::rounded(piece).store(static_cast<Element*>(plan.weight) +
                                          matrix_offset(interleaved(v), k, plan.padded_hidden_size));
    if (k != 0) continue;
    const float own_bias = is_class && bias.data != nullptr ? bias.load(v) : 0.0F;
    plan.base2_bias[v] = v < plan.tokens ? own_bias * core::kLog2E : -INFINITY;
    if (is_class && v >= plan.tokens) plan.lattice.duration_biases[v - plan.tokens] = own_bias;
  }
}

/// Adjacent lanes gather adjacent columns of eight rows, which share their cache lines.
template <class Element>
__global__ void transpose_kernel(const __grid_constant__ Plan plan) {
  follow_previous_kernel();
  for (std::int64_t item = grid_thread(); item < padded_weight_elements(plan) / kPieceSize; item += grid_threads()) {
    // Two adjacent pieces fill a sector of the result, so two adjacent lanes write them.
    const int k = static_cast<int>(item / 2 % plan.padded_hidden_size);
    const int v = static_cast<int>(item / 2 / plan.padded_hidden_size * 2 + item % 2) * kPieceSize;
    Piece piece;
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) {
      const std::int64_t offset = matrix_offset(interleaved(v + i), k, plan.padded_hidden_size);
      piece.at[i] = static_cast<float>(static_cast<const Element*>(plan.weight)[offset]);
    }
    Stored<Element>::rounded(piece).store(static_cast<Element*>(plan.transposed_weight) +
                                          matrix_offset(interleaved(k), v, plan.padded_classes));
  }
}

__device__ float sum_splits(const float* first, std::int64_t stride, int splits) {
  float sum = 0;
#pragma unroll 8
  for (int split = 0; split < splits; ++split) sum += first[split * stride];
  return sum;
}

template <class Element>
__global__ void gradients_kernel(const __grid_constant__ Plan plan, Parameter<Element> weight,
                                 Parameter<Element> bias) {
  follow_previous_kernel();
  const float unscale = 1 / *plan.gradient_scale;
  for (std::int64_t v = grid_thread(); bias.data != nullptr && v < plan.classes; v += grid_threads()) {
    bias.store(v, sum_splits(plan.bias_sums + v, plan.padded_classes, kBiasGradientSplits) * unscale);
  }
  for (std::int64_t v = blockIdx.x; weight.data != nullptr && v < plan.classes; v += gridDim.x) {
    for (int k = threadIdx.x; k < plan.hidden_size; k += blockDim.x) {
      const float* first = plan.weight_sums + v * plan.padded_hidden_size + k;
      weight.store(v * plan.hidden_size + k,
                   sum_splits(first, padded_weight_elements(plan), plan.weight_splits) * unscale);
    }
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

void transpose_weight(const Call& call) {
  with_element(call.problem.element_type,
               [&]<class Element>(Element) { launch(call, transpose_kernel<Element>, thread_per_piece(call)); });
}

void write_parameter_gradients(const Call& call) {
  const Problem& problem = call.problem;
  with_element(problem.element_type, [&]<class Element>(Element) {
    launch(call, gradients_kernel<Element>, striding_blocks(call, problem.classes),
           {problem.weight_gradient, problem.float_parameter_gradients},
           {problem.bias_gradient, problem.float_parameter_gradients});
  });
}

}  // namespace rnntlab::joiner::cuda
