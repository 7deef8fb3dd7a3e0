// The pass that reads rows of V scores, once, and leaves each live cell's two arcs in the workspace.
#include <algorithm>

#include "gpu/elements.cuh"
#include "gpu/launch.cuh"
#include "ops/rnnt/cuda/phases.hpp"
#include "rows/normalise.cuh"

namespace rnntlab::cuda {
namespace {

using core::Cell;

template <class Element>
__global__ void __launch_bounds__(kGatherThreads)
    gather_kernel(core::BatchIndex batch, const Element* scores, core::Workspace workspace, float delay_penalty) {
  const std::int64_t index = grid_thread();
  if (index >= batch.cells()) return;
  const Cell cell = batch.locate(index);
  if (!cell.live) return;
  *workspace.arcs_at(cell.utterance, cell.t, cell.u) =
      with_delay_penalty(core::read_arcs(scores + index * batch.row_width(), cell, batch.blank(),
                                         batch.label(cell.utterance, cell.u), core::FromLogProb{}),
                         delay_penalty, cell);
}

/// Keeps a row's normaliser and its two arcs.
struct ArcReader {
  core::BatchIndex batch;
  core::Workspace workspace;
  float delay_penalty;

  __device__ static void begin() {}
  __device__ static int left_out() { return core::kNoClass; }
  __device__ auto prepare(const Cell& cell) const {
    const int label = cell.live ? batch.label(cell.utterance, cell.u) : core::kNoLabel;
    return [this, &cell, label, arcs = workspace.arcs_at(cell.utterance, cell.t, cell.u)](
               std::int64_t row, const auto* logits, core::Normaliser normaliser) {
      workspace.normalisers[row] = normaliser;
      *arcs = with_delay_penalty(core::read_arcs(logits, cell, batch.blank(), label, core::FromLogit{normaliser}),
                                 delay_penalty, cell);
    };
  }
};

}  // namespace

void gather_log_probs(const core::Plan& plan) {
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    RNNTLAB_CUDA_CHECK(launch(gather_kernel<Element>, {ceil_div(plan.batch.cells(), kGatherThreads), kGatherThreads},
                              stream_of(plan.problem), plan.batch, static_cast<const Element*>(plan.problem.scores),
                              plan.workspace, plan.problem.delay_penalty));
  });
}

void normalise_logits(const core::Plan& plan) {
  with_element(plan.problem.element_type, [&]<class Element>(Element) {
    normalise_rows(ArcReader{plan.batch, plan.workspace, plan.problem.delay_penalty},
                   static_cast<const Element*>(plan.problem.scores), stream_of(plan.problem));
  });
}

}  // namespace rnntlab::cuda
