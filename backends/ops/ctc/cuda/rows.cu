// CTC's two passes over the scores. Rows may lie at any stride, so a warp takes a row, or a segment of a long one.
#include "gpu/elements.cuh"
#include "gpu/launch.cuh"
#include "gpu/tuning/ctc.hpp"
#include "ops/ctc/cuda/phases.hpp"
#include "rows/row_sums.cuh"

namespace rnntlab::cuda {
namespace {

using core::ArcPair;
using core::Utterance;

constexpr int kRowThreads = kCtcRowWarps * kWarpSize;

Grid warp_for_each(std::int64_t count) { return {ceil_div(count, kCtcRowWarps), kRowThreads}; }

__device__ std::int64_t warp_index() { return std::int64_t{blockIdx.x} * kCtcRowWarps + threadIdx.x / kWarpSize; }

template <class Element>
__global__ void __launch_bounds__(kRowThreads)
    read_kernel(core::BatchIndex batch, core::FrameRun run, core::Normaliser* normalisers, core::Scaled* emissions) {
  const std::int64_t n = warp_index() / batch.frames();
  if (n >= batch.utterances()) return;
  const int t = static_cast<int>(warp_index() - n * batch.frames());
  const Utterance utterance = batch.utterance(n);
  if (t >= utterance.frames) return;
  const Element* row = run.row<Element>(n, t);
  core::Normaliser normaliser{};
  if (normalisers != nullptr) {
    const RowSum sum = sum_shared_row<kWarpSize>(row, run.width);
    normaliser = core::make_normaliser(sum.maximum, sum.sum);
    if (threadIdx.x % kWarpSize == 0) normalisers[warp_index()] = normaliser;
  }
  for (int slot = threadIdx.x % kWarpSize; slot < utterance.columns; slot += kWarpSize) {
    emissions[utterance.cell(t, slot)] = normalisers != nullptr
                                             ? core::ctc_emission(batch, utterance, slot, row, &normaliser)
                                             : core::ctc_emission(batch, utterance, slot, row, nullptr);
  }
}

/// Repeated labels add into one class. In fixed point the order of the additions cannot change the bits, and a step
/// of 2^-30 loses less than a float near 1 would.
constexpr float kFixedPointOne = 1 << 30;

__device__ void sum_by_class(const core::BatchIndex& batch, const Utterance& utterance,
                             const ArcPair<float>* occupancies, int begin, int size, unsigned* sums) {
  const int lane = threadIdx.x % kWarpSize;
  for (int i = lane; i < size; i += kWarpSize) sums[i] = 0;
  __syncwarp();
  const auto add = [&](int column, unsigned amount) {
    if (amount != 0 && column >= begin && column < begin + size) atomicAdd(sums + column - begin, amount);
  };
  unsigned blank = 0;
#pragma unroll 4
  for (int slot = lane; slot < utterance.columns; slot += kWarpSize) {
    const ArcPair<float> occupancy = occupancies[slot];
    blank += __float2uint_rn(occupancy.blank * kFixedPointOne);
    add(batch.label(utterance, slot), __float2uint_rn(occupancy.label * kFixedPointOne));
  }
  add(batch.blank(), blank);
  __syncwarp();
}

template <class Element>
__global__ void __launch_bounds__(kRowThreads)
    write_kernel(core::BatchIndex batch, core::CtcWorkspace workspace, core::CtcRows rows, core::GradientRule rule,
                 bool norm_by_times, const Element* logits, Element* gradients) {
  constexpr int kPerLane = kCtcSegmentClasses / kWarpSize;
  __shared__ unsigned block_sums[kCtcRowWarps][kCtcSegmentClasses];
  await_previous_kernel();
  const int segments = ceil_div(batch.row_width(), kCtcSegmentClasses);
  const std::int64_t row = warp_index() / segments;
  const std::int64_t n = row / workspace.frames;
  if (n >= batch.utterances()) return;
  const int t = static_cast<int>(row - n * workspace.frames);
  const int begin = static_cast<int>(warp_index() - row * segments) * kCtcSegmentClasses;
  const int size = min(kCtcSegmentClasses, batch.row_width() - begin);
  const int lane = threadIdx.x % kWarpSize;
  const std::int64_t start = rows.start(n, t) + begin;
  const Utterance utterance = batch.utterance(n);
  const UtteranceStatus status = workspace.statuses[n];
  if (t >= utterance.frames || status != UtteranceStatus::kOk) {
    const bool is_nan = t < utterance.frames && status == UtteranceStatus::kBadScore;
    for (int i = lane; i < size; i += kWarpSize) gradients[start + i] = static_cast<Element>(is_nan ? NAN : 0.0F);
    return;
  }

  // Loaded before the occupancies are summed, so that the two wait for memory together.
  Element loaded[kPerLane];
#pragma unroll
  for (int k = 0; k < kPerLane; ++k) {
    const int i = lane + k * kWarpSize;
    loaded[k] = logits != nullptr && i < size ? logits[start + i] : static_cast<Element>(-INFINITY);
  }
  const core::Normaliser normaliser = logits != nullptr ? workspace.normalisers[row] : core::no_normaliser();
  const float weight = rule.weight(n) / (norm_by_times ? utterance.frames : 1);
  unsigned* sums = block_sums[threadIdx.x / kWarpSize];
  sum_by_class(batch, utterance, workspace.occupancies + utterance.cell(t, 0), begin, size, sums);
#pragma unroll
  for (int k = 0; k < kPerLane; ++k) {
    const int i = lane + k * kWarpSize;
    if (i >= size) break;
    const float softmax = core::fast_exp(static_cast<float>(loaded[k]) - normaliser.maximum) * normaliser.inverse_sum;
    const float occupancy = static_cast<float>(sums[i]) * (1 / kFixedPointOne);
    gradients[start + i] = static_cast<Element>(core::limited(softmax - occupancy, rule.limit) * weight);
  }
}

}  // namespace

void read_frames(const core::CtcPlan& plan) {
  const core::CtcProblem& problem = plan.problem;
  core::Normaliser* normalisers = problem.input == InputKind::kLogits ? plan.workspace.normalisers : nullptr;
  with_element(problem.element_type, [&]<class Element>(Element) {
    RNNTLAB_CUDA_CHECK(launch(read_kernel<Element>, warp_for_each(problem.utterances * problem.frames),
                              stream_of(problem), plan.batch, core::FrameRun::of(problem), normalisers,
                              plan.workspace.emissions));
  });
}

void write_frames(const core::CtcPlan& plan) {
  const core::CtcProblem& problem = plan.problem;
  const Grid grid = warp_for_each(problem.utterances * problem.frames * ceil_div(problem.classes, kCtcSegmentClasses));
  with_element(problem.element_type, [&]<class Element>(Element) {
    const auto* logits = problem.input == InputKind::kLogits ? static_cast<const Element*>(problem.scores) : nullptr;
    RNNTLAB_CUDA_CHECK(launch(write_kernel<Element>, grid.overlapping(), stream_of(problem), plan.batch, plan.workspace,
                              plan.problem.rows, core::GradientRule::of(problem), problem.norm_by_times, logits,
                              static_cast<Element*>(problem.gradients)));
  });
}

}  // namespace rnntlab::cuda
