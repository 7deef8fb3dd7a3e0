// The products on any GPU from sm_75 on. A block computes one tile at a time, and then finishes it. Two blocks share an
// SM, so that one can multiply while the other loads or finishes.
#include "ops/joiner/cuda/float_tile.cuh"
#include "ops/joiner/cuda/layer_products.cuh"
#include "ops/joiner/cuda/logit_products.cuh"
#include "ops/joiner/cuda/mma_tile.cuh"

namespace rnntlab::joiner::cuda {
namespace {

#ifdef __CUDA_ARCH__
constexpr int kCompiledArchitecture = __CUDA_ARCH__ / 10;
#else
constexpr int kCompiledArchitecture = 0;
#endif

template <class Element>
RNNTLAB_HOST_DEVICE constexpr bool has_mma(int architecture) {
  return std::is_same_v<Element, __half> || (kIsBFloat16<Element> && architecture >= 80);
}

template <class Element, class First, class Second>
__global__ void __launch_bounds__(kTileThreads, kPortableBlocksPerSm)
    portable_kernel(const __grid_constant__ Plan plan, Chunk chunk, bool has_two_stages) {
  follow_previous_kernel();
  const int rows = chunk.rows();
  if (rows == 0) return;
  for_each_item<1, First, Second>(plan, rows, [&](const auto& product, const Tile& tile) {
    Accumulators results;
    if constexpr (has_mma<Element>(kCompiledArchitecture)) {
      MmaTile<Element>::multiply(product, tile, kCompiledArchitecture >= 80 && has_two_stages, results);
    } else {
      FloatTile<Element>::multiply(product, tile, *plan.allows_tf32, results);
    }
    product.finish(tile, product.prefetch(tile), results);
  });
}

template <class Element, class First, class Second = NoProduct>
void launch_portable(const Call& call, Chunk chunk) {
  constexpr int kStageBytes = MmaTile<Element>::kStageBytes;
  const bool has_two_stages = call.gpu.code_architecture >= 80 && call.gpu.dynamic_shared_bytes() >= 2 * kStageBytes;
  const std::size_t shared_bytes = !has_mma<Element>(call.gpu.code_architecture) ? FloatTile<Element>::kSharedBytes
                                   : has_two_stages                              ? 2 * kStageBytes
                                                                                 : kStageBytes;
  const Grid grid{call.gpu.multiprocessors * kPortableBlocksPerSm, kTileThreads, shared_bytes};
  launch(call, portable_kernel<Element, First, Second>, grid.overlapping(), chunk, has_two_stages);
}

}  // namespace

void multiply_portably(const Call& call, Stage stage, Chunk chunk) {
  if (stage != Stage::kLayerGradients) build_hidden(call, chunk, stage == Stage::kLogitGradients);
  with_element(call.problem.element_type, [&]<class Element>(Element) {
    if (stage == Stage::kRowSums) return launch_portable<Element, RowSums<Element>>(call, chunk);
    if (stage == Stage::kLogitGradients) return launch_portable<Element, LogitGradients<Element>>(call, chunk);
    launch_portable<Element, WeightGradient<Element>, HiddenGradients<Element>>(call, chunk);
  });
}

}  // namespace rnntlab::joiner::cuda
