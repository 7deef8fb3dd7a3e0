// The yardstick: the textbook recursion in float32 logarithms, with one block for each utterance and a barrier for
// each diagonal. Plain, but not hobbled: its passes over the rows are coalesced and it reads nothing twice needlessly.
#include <algorithm>

#include "api/arena.hpp"
#include "api/phase.hpp"
#include "gpu/launch.cuh"
#include "gpu/reduce.cuh"
#include "lattice/outputs.hpp"
#include "ops/rnnt/cuda/view.hpp"
#include "ops/rnnt/description.hpp"

namespace rnntlab::cuda {
namespace {

using api::Pass;
using core::ArcPair;
using core::Cell;
using core::Utterance;

constexpr int kRowsPerBlock = 8;
constexpr int kMaxRecursionThreads = 1024;

struct Scratch {
  View<ArcPair<float>, 3> log_probs;
  View<float, 3> log_normalisers;
  View<float, 3> alphas;
  View<float, 3> betas;
  UtteranceStatus* statuses;
  std::size_t bytes;

  Scratch(const core::LatticeProblem& problem, void* memory) {
    core::Arena arena(memory);
    const auto per_cell = [&]<class Value>(View<Value, 3>& view) {
      view = View<Value, 3>(arena.take<Value>(problem.cells()), problem.utterances, problem.frames, problem.columns);
    };
    per_cell(log_probs);
    per_cell(log_normalisers);
    per_cell(alphas);
    per_cell(betas);
    statuses = arena.take<UtteranceStatus>(problem.utterances);
    bytes = arena.bytes();
  }
};

__device__ float log_add(float a, float b) {
  if (a == -INFINITY || b == -INFINITY) return a == -INFINITY ? b : a;
  return fmaxf(a, b) + log1pf(expf(-fabsf(a - b)));
}

__device__ std::int64_t row_of_warp() { return std::int64_t{blockIdx.x} * kRowsPerBlock + threadIdx.x / kWarpSize; }

__global__ void read_kernel(core::BatchIndex batch, View<const float, 2> scores, bool logits, Scratch scratch) {
  const std::int64_t row = logits ? row_of_warp() : std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (row >= batch.cells()) return;
  const Cell cell = batch.locate(row);
  if (!cell.live) return;
  float log_normaliser = 0;
  if (logits) {
    const int lane = threadIdx.x % kWarpSize;
    float maximum = core::kLowestMaximum;
    for (int v = lane; v < batch.row_width(); v += kWarpSize) maximum = fmaxf(maximum, scores(row, v));
    maximum = reduce_all<kWarpSize>(maximum, Maximum{});
    float sum = 0;
    for (int v = lane; v < batch.row_width(); v += kWarpSize) sum += expf(scores(row, v) - maximum);
    sum = reduce_all<kWarpSize>(sum, core::Plus{});
    if (lane != 0) return;
    log_normaliser = sum == 0 ? 0 : maximum + logf(sum);
  }
  const auto log_prob = [&](int v) { return scores(row, v) == INFINITY ? NAN : scores(row, v) - log_normaliser; };
  const int label = batch.label(cell.utterance, cell.u);
  scratch.log_normalisers.data()[row] = log_normaliser;
  scratch.log_probs.data()[row] = {cell.t < cell.utterance.blank_frames(cell.u) ? log_prob(batch.blank()) : -INFINITY,
                                   label != core::kNoLabel ? log_prob(label) : -INFINITY};
}

/// The log-probability of finishing by way of each arc out of a cell.
__device__ ArcPair<float> by_each_arc(const Scratch& scratch, const Utterance& utterance, int t, int u) {
  const std::int64_t n = utterance.index;
  const ArcPair<float> arcs = scratch.log_probs(n, t, u);
  return {arcs.blank + (t + 1 < utterance.frames ? scratch.betas(n, t + 1, u) : 0),
          arcs.label + (u + 1 < utterance.columns ? scratch.betas(n, t, u + 1) : 0)};
}

__global__ void __launch_bounds__(kMaxRecursionThreads)
    alpha_beta_kernel(core::BatchIndex batch, Scratch scratch, core::CostWriter costs, bool want_alphas) {
  const Utterance utterance = batch.utterance(blockIdx.x);
  const std::int64_t n = utterance.index;
  const int diagonals = utterance.frames + utterance.columns - 1;
  const auto for_diagonal = [&](int diagonal, auto visit) {
    const int last = min(diagonal, utterance.columns - 1);
    for (int u = max(diagonal - utterance.frames + 1, 0) + threadIdx.x; u <= last; u += blockDim.x)
      visit(diagonal - u, u);
  };
  for (int step = 0; step < diagonals; ++step) {
    for_diagonal(diagonals - 1 - step, [&](int t, int u) {
      const ArcPair<float> ways = by_each_arc(scratch, utterance, t, u);
      scratch.betas(n, t, u) = log_add(ways.blank, ways.label);
    });
    if (want_alphas) {
      for_diagonal(step, [&](int t, int u) {
        const float by_blank = t > 0 ? scratch.alphas(n, t - 1, u) + scratch.log_probs(n, t - 1, u).blank : -INFINITY;
        const float by_label = u > 0 ? scratch.alphas(n, t, u - 1) + scratch.log_probs(n, t, u - 1).label : -INFINITY;
        scratch.alphas(n, t, u) = step == 0 ? 0 : log_add(by_blank, by_label);
      });
    }
    __syncthreads();
  }

  bool bad_label = false;
  for (int u = threadIdx.x; u < utterance.columns; u += blockDim.x) bad_label |= batch.has_bad_label(utterance, u);
  bad_label = __syncthreads_or(bad_label) != 0;
  if (threadIdx.x != 0) return;
  const float log_total = utterance.has_valid_lengths() ? scratch.betas(n, 0, 0) : 0;
  const core::Scaled kind = isnan(log_total) ? core::not_a_number() : isinf(log_total) ? core::zero() : core::one();
  scratch.statuses[n] = core::status_of(utterance, bad_label, kind);
  costs.write(n, scratch.statuses[n], kind);
  if (scratch.statuses[n] == UtteranceStatus::kOk) costs.costs[n] = -log_total;
}

__global__ void gradient_kernel(core::BatchIndex batch, View<const float, 2> scores, bool logits, Scratch scratch,
                                core::GradientRule rule, View<float, 2> gradients) {
  const std::int64_t row = row_of_warp();
  if (row >= batch.cells()) return;
  const Cell cell = batch.locate(row);
  const std::int64_t n = cell.utterance.index;
  ArcPair<float> posteriors{0, 0};
  if (cell.live && scratch.statuses[n] == UtteranceStatus::kOk) {
    const ArcPair<float> ways = by_each_arc(scratch, cell.utterance, cell.t, cell.u);
    const float alpha = scratch.alphas(n, cell.t, cell.u);
    posteriors = {expf(alpha + ways.blank - scratch.betas(n, 0, 0)), expf(alpha + ways.label - scratch.betas(n, 0, 0))};
  } else if (cell.live) {
    posteriors = core::failed_posteriors(cell.utterance, scratch.statuses[n], cell.t, cell.u);
  }
  posteriors.label *= rule.label_scale;
  const float occupancy = posteriors.blank + posteriors.label;
  const int label = cell.live ? batch.label(cell.utterance, cell.u) : core::kNoLabel;
  const float log_normaliser = cell.live ? scratch.log_normalisers.data()[row] : 0;
  for (int v = threadIdx.x % kWarpSize; v < batch.row_width(); v += kWarpSize) {
    float gradient = logits && occupancy != 0 ? expf(scores(row, v) - log_normaliser) * occupancy : 0;
    if (v == batch.blank()) gradient -= posteriors.blank;
    if (v == label) gradient -= posteriors.label;
    gradients(row, v) = core::limited(gradient, rule.limit) * rule.weight(n);
  }
}

class Baseline final : public CudaKernel {
 public:
  using CudaKernel::CudaKernel;
  std::size_t workspace_bytes(const api::Call& call, Pass pass) const override {
    return Scratch(core::decode_rnnt_call(call, pass), nullptr).bytes;
  }

  void execute(const api::Call& call, Pass pass) const override {
    const auto problem = core::decode_rnnt_call(call, pass);
    constexpr int kRowThreads = kRowsPerBlock * kWarpSize;
    const core::BatchIndex batch(problem, nullptr);
    const Scratch scratch(problem, problem.workspace);
    const View<const float, 2> scores(static_cast<const float*>(problem.scores), problem.cells(), problem.classes);
    const bool logits = problem.input == InputKind::kLogits;
    const Grid warp_per_row{ceil_div(problem.cells(), kRowsPerBlock), kRowThreads};
    const Grid thread_per_row{ceil_div(problem.cells(), kRowThreads), kRowThreads};
    cudaStream_t stream = stream_of(problem);
    if (pass != Pass::kBackward) {
      core::in_phase(problem, core::kReadPhase, [&] {
        RNNTLAB_CUDA_CHECK(
            launch(read_kernel, logits ? warp_per_row : thread_per_row, stream, batch, scores, logits, scratch));
      });
      core::in_phase(problem, core::kRecursionPhase, [&] {
        const int threads = std::min(rounded_up(static_cast<int>(problem.columns), kWarpSize), kMaxRecursionThreads);
        RNNTLAB_CUDA_CHECK(launch(alpha_beta_kernel, {problem.utterances, threads}, stream, batch, scratch,
                                  core::CostWriter::of(problem), pass != Pass::kCosts));
      });
    }
    if (problem.gradients == nullptr) return;
    core::in_phase(problem, core::kWritePhase, [&] {
      const View<float, 2> gradients(static_cast<float*>(problem.gradients), problem.cells(), problem.classes);
      RNNTLAB_CUDA_CHECK(launch(gradient_kernel, warp_per_row, stream, batch, scores, logits, scratch,
                                core::GradientRule::of(problem), gradients));
    });
  }
};

}  // namespace
}  // namespace rnntlab::cuda

std::unique_ptr<rnntlab::api::Kernel> rnntlab::core::make_cuda_baseline(api::KernelInfo info) {
  return std::make_unique<cuda::Baseline>(std::move(info));
}
