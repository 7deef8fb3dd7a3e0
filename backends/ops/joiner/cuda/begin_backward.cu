// What a backward does before its first chunk.
#include "head/gradient_scale.cuh"
#include "ops/joiner/cuda/pieces.cuh"
#include "ops/joiner/cuda/threads.cuh"

namespace rnntlab::joiner::cuda {
namespace {

__device__ void clear(float* sums, std::int64_t count) {
  for (std::int64_t i = grid_thread(); i < count / 4; i += grid_threads()) reinterpret_cast<float4*>(sums)[i] = {};
}

template <class Element>
__global__ void begin_backward_kernel(const __grid_constant__ Plan plan) {
  follow_previous_kernel();
  if (grid_thread() < kWarpSize) {
    const float scale = head::gradient_scale<Element>(plan.rule, plan.lattice.utterances);
    if (lane() == 0) *plan.gradient_scale = scale;
  }
  const std::int64_t classes = plan.padded_classes;
  if (plan.wants_weight_gradient) clear(plan.weight_sums, plan.weight_splits * classes * plan.padded_hidden_size);
  if (plan.wants_bias_gradient) clear(plan.bias_sums, plan.bias_splits * classes);

  // No chunk will write the gradient of a frame or a column that no band touches. A warp takes each.
  const Lattice& lattice = plan.lattice;
  const std::int64_t frames = plan.encoder_gradient == nullptr ? 0 : lattice.utterances * lattice.frames;
  const std::int64_t columns = plan.predictor_gradient == nullptr ? 0 : lattice.utterances * lattice.columns;
  for (std::int64_t i = grid_thread() / kWarpSize; i < frames + columns; i += grid_threads() / kWarpSize) {
    if (i < frames ? plan.bands[i].width > 0 : plan.spans[i - frames].last >= 0) continue;
    Element* gradient = static_cast<Element*>(i < frames ? plan.encoder_gradient : plan.predictor_gradient) +
                        (i < frames ? i : i - frames) * plan.hidden_size;
    for (int k = lane() * kPieceSize; k < plan.hidden_size; k += kWarpSize * kPieceSize)
      store_input_gradient(plan, gradient, k, Piece{});
  }
}

}  // namespace

void begin_backward(const Call& call) {
  const Grid grid = striding_blocks(call, INT_MAX).overlapping(false);
  with_element(call.problem.element_type,
               [&]<class Element>(Element) { launch(call, begin_backward_kernel<Element>, grid); });
}

}  // namespace rnntlab::joiner::cuda
