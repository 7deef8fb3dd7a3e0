// RNN-T's best path on the GPU: the loss's own recursion, over the whole lattice, with max in place of sum.
#include "gpu/elements.cuh"
#include "ops/rnnt/backtrace.hpp"
#include "ops/rnnt/cuda/phases.hpp"
#include "ops/rnnt/cuda/recursion.cuh"

namespace rnntlab::cuda {
namespace {

using core::LogScore;
using BestPath = Recursion<kTowardEnd, StoredArcLoader<kTowardEnd, LogScore>, ShareRecorder<kTowardEnd, LogScore>>;

template <class Element>
__global__ void log_scores_kernel(core::BatchIndex batch, const Element* scores, bool logits,
                                  core::Workspace workspace) {
  const std::int64_t index = grid_thread();
  if (index >= batch.cells()) return;
  const core::Cell cell = batch.locate(index);
  if (!cell.live) return;
  *workspace.arcs_at<LogScore>(cell.utterance, cell.t, cell.u) =
      core::read_arcs(scores + index * batch.row_width(), cell, batch.blank(), batch.label(cell.utterance, cell.u),
                      core::ToLogScore{logits ? workspace.normalisers[index] : core::no_normaliser()});
}

__global__ void __launch_bounds__(wavefront_threads<BestPath>(), 1)
    best_path_kernel(core::BatchIndex batch, core::Workspace workspace, core::AlignmentWriter writer) {
  const Utterance utterance = batch.utterance(blockIdx.x);
  run_wavefront<BestPath>(BestPath::Job{utterance, workspace, {workspace, true}},
                          DiagonalSchedule{utterance, core::all_chunks(utterance)}, workspace.halos_of(utterance));
  __syncthreads();
  if (threadIdx.x == 0) core::trace_rnnt(batch, workspace, utterance.index, writer);
}

}  // namespace

void align(const core::Plan& plan) {
  const Alignment& alignment = plan.problem.alignment;
  const core::LatticeProblem& problem = plan.problem;
  const bool logits = problem.input == InputKind::kLogits;
  if (logits) normalise_logits(plan);
  with_element(problem.element_type, [&]<class Element>(Element) {
    RNNTLAB_CUDA_CHECK(launch(log_scores_kernel<Element>,
                              {ceil_div(plan.batch.cells(), kGatherThreads), kGatherThreads}, stream_of(problem),
                              plan.batch, static_cast<const Element*>(problem.scores), logits, plan.workspace));
  });
  clear_frames(alignment.frames, plan.batch.label_slots(), stream_of(problem));
  RNNTLAB_CUDA_CHECK(launch(best_path_kernel, wavefront_grid<BestPath>(problem.utterances, problem.columns),
                            stream_of(problem), plan.batch, plan.workspace, {alignment, problem.statuses}));
}

}  // namespace rnntlab::cuda
