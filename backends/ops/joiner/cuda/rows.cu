// What comes before and after the product of a chunk's rows with the weight: building the hidden rows from the list of
// cells, and turning each row's sums into its cell's arcs.
#include "ops/joiner/cuda/hidden.cuh"
#include "ops/joiner/cuda/threads.cuh"

namespace rnntlab::joiner::cuda {
namespace {

template <class Element>
__global__ void __launch_bounds__(kBlockThreads, kHiddenBlocksPerSm)
    hidden_kernel(const __grid_constant__ Plan plan, Chunk chunk, bool for_backward) {
  follow_previous_kernel();
  const int rows = chunk.rows();
  for (int row = grid_thread() / kRowLanes; row < rounded_up(rows, kTileSide); row += grid_threads() / kRowLanes) {
    build_row<Element>(plan, plan.list + chunk.first(), rows, row, row, for_backward,
                       [&](const RowPart<Element>& part) {
                         if (kHasPackedRelu<Element> && plan.is_plain_relu)
                           return part.template build_plain<Activation::kRelu, kPlainPiecesInFlight>();
                         if (kIsBFloat16<Element> && plan.is_plain_tanh)
                           return part.template build_plain<Activation::kTanh, kPlainPiecesInFlight>();
                         part.build(plan);
                       });
  }
}

/// Each tile of classes left its own sum, so the result does not depend on how tiles were shared out between blocks.
__global__ void arcs_kernel(const __grid_constant__ Plan plan, Chunk chunk) {
  follow_previous_kernel();
  const int rows = chunk.rows();
  for (int row = grid_thread(); row < rows; row += grid_threads()) {
    const std::int64_t index = plan.list[chunk.first() + row];
    if (index == kNoCell) continue;
    RowSum whole;
#pragma unroll 8
    for (std::int64_t tile = 0; tile < plan.padded_classes / kTileSide; ++tile)
      whole = whole + plan.forward.row_sums[tile * plan.forward.capacity + row];
    const Arcs& logits = plan.forward.arc_logits[row];
    store_exact(plan.lattice, index, {logits.blank, plan.row_labels[row] == kNoLabel ? -INFINITY : logits.label},
                whole);
  }
}

}  // namespace

void build_hidden(const Call& call, Chunk chunk, bool for_backward) {
  with_element(call.problem.element_type, [&]<class Element>(Element) {
    launch(call, hidden_kernel<Element>, filling_blocks(call, kHiddenBlocksPerSm), chunk, for_backward);
  });
}

void store_arcs(const Call& call, Chunk chunk) {
  launch(call, arcs_kernel, striding_threads(call, chunk.capacity), chunk);
}

}  // namespace rnntlab::joiner::cuda
