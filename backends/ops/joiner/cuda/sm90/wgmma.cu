// The products on sm_90. This file is compiled for sm_90a alone, whose code no other GPU can run.
#include "ops/joiner/cuda/layer_products.cuh"
#include "ops/joiner/cuda/logit_products.cuh"
#include "ops/joiner/cuda/sm90/alternating_kernel.cuh"
#include "ops/joiner/cuda/sm90/paired_kernel.cuh"

namespace rnntlab::joiner::cuda {
namespace {

template <class Element>
auto kernel_for(Stage stage, int hidden_size) {
  if (stage == Stage::kLayerGradients) return paired_kernel<Element, WeightGradient<Element>, HiddenGradients<Element>>;
  if (stage == Stage::kRowSums) {
    return rows_fit(hidden_size) ? alternating_kernel<Element, RowSums<Element>>
                                 : paired_kernel<Element, RowSums<Element>>;
  }
  return rows_fit(hidden_size) ? alternating_kernel<Element, LogitGradients<Element>>
                               : paired_kernel<Element, LogitGradients<Element>>;
}

}  // namespace

bool can_run_wgmma(const rnntlab::cuda::Gpu& gpu) {
  if (gpu.code_architecture != 90 || gpu.dynamic_shared_bytes() < kPipelineSharedBytes) return false;
  if (rnntlab::cuda::DryRun::active != nullptr) return true;
  // A later GPU runs our other sm_90 code from its PTX, but cannot load these kernels.
  cudaFuncAttributes compiled{};
  if (cudaFuncGetAttributes(&compiled, kernel_for<__nv_bfloat16>(Stage::kRowSums, 1)) == cudaSuccess) return true;
  static_cast<void>(cudaGetLastError());
  return false;
}

void multiply_with_wgmma(const Call& call, Stage stage, Chunk chunk) {
  const int hidden_size = call.plan.hidden_size;
  const bool builds_own_rows = stage == Stage::kRowSums && wgmma_builds_rows(call.plan);
  if (stage != Stage::kLayerGradients && !builds_own_rows) build_hidden(call, chunk, stage == Stage::kLogitGradients);
  const auto kernel = call.problem.element_type == ElementType::kFloat16
                          ? kernel_for<__half>(stage, hidden_size)
                          : kernel_for<__nv_bfloat16>(stage, hidden_size);
  launch(call, kernel, Grid{call.gpu.multiprocessors, kPipelineThreads, kPipelineSharedBytes}.overlapping(), chunk);
}

}  // namespace rnntlab::joiner::cuda
