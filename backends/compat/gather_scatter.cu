#include "batch/rules.hpp"
#include "compat/kernels.hpp"
#include "gpu/launch.cuh"
#include "gpu/tuning/constants.hpp"

namespace rnntlab::compat {
namespace {

using cuda::kGatherThreads;

cuda::Grid thread_for_each(std::int64_t count) { return {cuda::ceil_div(count, kGatherThreads), kGatherThreads}; }

__global__ void scatter_posteriors_kernel(core::BatchIndex batch, const core::ArcPair<float>* posteriors,
                                          core::GradientRule rule, float* gradients) {
  const std::int64_t index = cuda::grid_thread();
  if (index >= batch.cells()) return;
  const core::Cell cell = batch.locate(index);
  if (!cell.live) return;
  const core::ArcPair<float> gradient = rule.for_log_probs(posteriors[index], 1);
  const int label = batch.label(cell.utterance, cell.u);
  float* row = gradients + index * batch.row_width();
  // The caller's zeros stand: a lone four-byte store costs DRAM a read as well as a write.
  if (gradient.blank != 0) row[batch.blank()] = gradient.blank;
  if (gradient.label != 0 && label != core::kNoLabel) row[label] = gradient.label;
}

__global__ void copy_offsets_kernel(core::BatchIndex batch, const unsigned* first_cells, std::int64_t columns,
                                    core::Offsets* offsets) {
  const std::int64_t n = cuda::grid_thread();
  if (n >= batch.utterances()) return;
  offsets[n] = {first_cells[n], n * columns};
  if (n + 1 == batch.utterances()) offsets[n + 1] = {first_cells[n] + batch.extent(n).cell, (n + 1) * columns};
}

__global__ void gather_packed_kernel(PackedRows rows, unsigned blocks_per_utterance, const float* scores,
                                     const int* labels, float* gathered, long* label_classes) {
  const unsigned n = blockIdx.x / blocks_per_utterance;
  const std::int64_t own = std::int64_t{blockIdx.x % blocks_per_utterance} * kGatherThreads + threadIdx.x;
  const std::int64_t columns = rows.label_lengths[n] + std::int64_t{1};
  if (columns > kMaxExtent || rows.frame_lengths[n] > kMaxExtent || own >= rows.frame_lengths[n] * columns) return;
  const std::int64_t u = own % columns;
  const std::int64_t cell = rows.first_cells[n] + own;
  const bool has_label = u + 1 < columns;
  const unsigned label = has_label ? labels[rows.first_labels[n] + u] : rows.blank;
  const bool is_bad = has_label && !core::is_legal_label(label, rows.classes, rows.blank);
  const float* row = scores + cell * rows.classes;
  gathered[2 * cell] = row[rows.blank];
  gathered[2 * cell + 1] = is_bad ? NAN : row[label];
  label_classes[cell] = is_bad ? rows.blank : label;
}

__global__ void scatter_packed_kernel(ScatterJob job) {
  const std::int64_t cell = cuda::grid_thread();
  if (cell >= job.cells) return;
  unsigned n = 0;
  for (unsigned last = job.utterances - 1; n < last;) {
    const unsigned middle = n + (last - n) / 2;
    if (cell < static_cast<unsigned>(job.end_cells[middle])) {
      last = middle;
    } else {
      n = middle + 1;
    }
  }
  const long label = job.label_classes[cell];
  const float by_blank = job.gathered[2 * cell] * job.weights[n];
  const float by_label = job.gathered[2 * cell + 1] * job.weights[n];
  float* row = job.gradients + cell * job.classes;
  if (by_blank != 0) row[job.blank] = by_blank;
  if (by_label != 0 && core::is_legal_label(label, job.classes, job.blank)) row[label] = by_label;
}

}  // namespace

void scatter_posteriors(const core::Plan& plan) {
  RNNTLAB_CUDA_CHECK(cuda::launch(scatter_posteriors_kernel, thread_for_each(plan.batch.cells()),
                                  cuda::stream_of(plan.problem), plan.batch, plan.workspace.posteriors,
                                  core::GradientRule::of(plan.problem), static_cast<float*>(plan.problem.gradients)));
}

void copy_offsets(const core::Plan& plan, const unsigned* first_cells) {
  RNNTLAB_CUDA_CHECK(cuda::launch(copy_offsets_kernel, thread_for_each(plan.problem.utterances),
                                  cuda::stream_of(plan.problem), plan.batch, first_cells, plan.problem.columns,
                                  plan.workspace.offsets));
}

void gather_packed(PackedRows rows, std::int64_t utterances, std::int64_t most_cells, const float* scores,
                   const int* labels, float* gathered, long* label_classes) {
  const std::int64_t blocks = thread_for_each(most_cells).blocks;
  RNNTLAB_CUDA_CHECK(cuda::launch(gather_packed_kernel, {utterances * blocks, kGatherThreads}, cudaStreamLegacy, rows,
                                  static_cast<unsigned>(blocks), scores, labels, gathered, label_classes));
}

void scatter_packed(const ScatterJob& job) {
  RNNTLAB_CUDA_CHECK(cuda::launch(scatter_packed_kernel, thread_for_each(job.cells), cudaStreamLegacy, job));
}

}  // namespace rnntlab::compat
