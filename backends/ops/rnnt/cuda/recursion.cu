#include "gpu/elements.cuh"
#include "ops/rnnt/cuda/phases.hpp"
#include "ops/rnnt/cuda/recursion.cuh"

namespace rnntlab::cuda {
namespace {

template <class Recursions>
__global__ void __launch_bounds__(wavefront_threads<typename Recursions::Alpha>(), 1)
    recursion_kernel(core::BatchIndex batch, typename Recursions::Source source, core::Workspace workspace,
                     bool keep_shares) {
  follow_previous_kernel();
  const Utterance utterance = batch.utterance(blockIdx.x / 2);
  if (!utterance.has_valid_lengths()) return;
  Recursions::Alpha::ArcLoader::prefetch(source, utterance, blockIdx.x % 2 == 0);
  Recursions::run(blockIdx.x % 2 == 0, utterance, source, workspace, keep_shares);
}

template <class Recursions>
void launch_recursion(const core::Plan& plan, const typename Recursions::Source& source, bool keep_shares) {
  const Grid grid = spread_wavefront_grid<typename Recursions::Alpha>(2 * plan.problem.utterances, plan.problem);
  RNNTLAB_CUDA_CHECK(launch(recursion_kernel<Recursions>, grid.overlapping(plan.problem.layout != Layout::kGather),
                            stream_of(plan.problem), plan.batch, source, plan.workspace, keep_shares));
}

}  // namespace

void recurse(const core::Plan& plan, bool keep_shares) {
  if (!is_gathered(plan.problem.layout)) return launch_recursion<StoredRecursions>(plan, plan.workspace, keep_shares);
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    const auto* scores = static_cast<const Element*>(plan.problem.scores);
    if (misalignment<2>(scores) == 0)
      return launch_recursion<GatheredRecursions<Element, true>>(plan, scores, keep_shares);
    launch_recursion<GatheredRecursions<Element, false>>(plan, scores, keep_shares);
  });
}

}  // namespace rnntlab::cuda
