// Joins the two sweeps at the cut, and lets each cell's occupancy flow out from there, divided by the shares. An
// occupancy lies in [0, 1], so this half of the work needs no exponents and never reads the scores again.
#include <algorithm>

#include "cuda/memory.cuh"
#include "cuda/phases.hpp"
#include "cuda/row_writer.cuh"
#include "cuda/wavefront.cuh"

namespace rnntlab::cuda {
namespace {

using core::ArcPair;

/// Posteriors as they are, for the pass that writes rows of V.
struct PosteriorOutput {
  static constexpr bool kHasPadding = false;
  using Value = ArcPair<float>;
  Value* posteriors;

  __device__ void start(std::int64_t /*n*/) {}
  __device__ Value convert(ArcPair<float> value) const { return value; }
  __device__ void store(std::int64_t cell, Value value) const { posteriors[cell] = value; }
};

/// The finished gradient of a gathered layout.
template <class Element, bool kAligned>
struct GradientOutput {
  static constexpr bool kHasPadding = true;
  using Value = ArcPair<Element>;
  Element* gradients;
  core::GradientRule rule;
  float weight = 1;

  __device__ void start(std::int64_t n) { weight = rule.weight(n); }

  __device__ Value convert(ArcPair<float> posteriors) const {
    const ArcPair<float> gradient = rule.for_log_probs(posteriors, weight);
    return {static_cast<Element>(gradient.blank), static_cast<Element>(gradient.label)};
  }

  __device__ void store(std::int64_t cell, Value value) const {
    if constexpr (kAligned) {
      store_whole(gradients + 2 * cell, value);
    } else {
      gradients[2 * cell] = value.blank;
      gradients[2 * cell + 1] = value.label;
    }
  }
};

__device__ Scaled paths_through_cut(const core::Workspace& workspace, const Utterance& utterance, int u) {
  return workspace.cut_alphas[utterance.first_column + u] * workspace.cut_betas[utterance.first_column + u];
}

template <class Output>
struct FlowJob {
  const Utterance& utterance;
  const core::Workspace& workspace;
  const Output& output;
  Scaled total;
};

template <int kFlowDirection, class Output>
class Flow {
  using Writer = RowWriter<kFlowDirection, typename Output::Value>;
  static constexpr int kRingChunks = kShareChunksAhead + 1;
  using HalfChunk = Vector<float>;

 public:
  static constexpr int kDirection = kFlowDirection;
  using Value = float;

  struct Memory {
    HalfChunk shares[kRingChunks][2][kWarpSize];
    typename Writer::Memory writer;
  };

  __device__ static Value nothing() { return 0; }

  __device__ Flow(const FlowJob<Output>& job, const Lane<kDirection>& lane, Memory& memory)
      : output_(job.output),
        lane_(lane),
        ring_(&memory.shares[0][0][threadIdx.x % kWarpSize]),
        writer_(job.utterance, lane, memory.writer),
        next_(job.workspace.shares_at(job.utterance, lane.chunk(0), lane.column)),
        stride_(kDirection * job.utterance.columns),
        kept_(lane.is_live() ? core::chunks_of_columns(job.utterance, lane.column, lane.column).within(lane.chunks)
                             : ChunkRange{0, 0}) {
    if (lane.chunks.size() == 0) return;
#pragma unroll 1
    for (int ordinal = 0; ordinal < kShareChunksAhead; ++ordinal) fetch(ordinal);
    if (lane.is_live()) {
      occupancy_ = core::fraction_of(paths_through_cut(job.workspace, job.utterance, lane.column), job.total);
    }
  }

  __device__ __forceinline__ void advance(int ordinal, Link<kDirection, Value>& link) {
    fetch(ordinal + kShareChunksAhead);
    wait_for_copies<kShareChunksAhead>();
    // The slot that is filled next is the one that has waited longest.
    const HalfChunk shares[2] = {load_whole<HalfChunk>(slot(0)), load_whole<HalfChunk>(slot(1))};
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      const int step = Lane<kDirection>::slot(i);
      const ArcPair<float> parts =
          core::split(occupancy_, {shares[step / HalfChunk::kSize].at[step % HalfChunk::kSize]});
      const float received = link.pass(i, parts.label);
      // Toward the end a node divides among its own arcs; toward the start, among those that enter it.
      writer_.put(i, output_.convert({parts.blank, kDirection > 0 ? parts.label : received}));
      occupancy_ = parts.blank + received;
    }
    writer_.flush(ordinal, [&](std::int64_t cell, typename Output::Value value) { output_.store(cell, value); });
  }

  __device__ void finish() { wait_for_copies<0>(); }

 private:
  __device__ HalfChunk* slot(int half) const { return ring_ + (2 * head_ + half) * kWarpSize; }

  __device__ __forceinline__ void fetch(int ordinal) {
    const bool kept = kept_.contains(lane_.chunk(ordinal));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      copy_async<kVectorBytes>(slot(half), next_->at + half * HalfChunk::kSize, kept);
      if (!kept) store_whole(slot(half), HalfChunk{});  // The occupancy there is 0, but 0 times a stale NaN is not.
    }
    end_copy_group();
    next_ += stride_;
    head_ = head_ + 1 == kRingChunks ? 0 : head_ + 1;
  }

  const Output& output_;
  Lane<kDirection> lane_;
  HalfChunk* ring_;
  Writer writer_;
  const PerStep<core::Share>* next_;
  int stride_;
  ChunkRange kept_;
  int head_ = 0;
  float occupancy_ = 0;
};

struct Outcome {
  UtteranceStatus status;
  Scaled total;
};

__device__ Outcome join(const core::BatchIndex& batch, const core::Workspace& workspace, const Utterance& utterance) {
  Scaled total = core::zero();
  bool bad_label = false;
  for (int u = threadIdx.x; u < utterance.columns; u += blockDim.x) {
    total = total + paths_through_cut(workspace, utterance, u);
    bad_label |= batch.has_bad_label(utterance, u);
  }
  total = core::renormalised(reduce_all<kWholeBlock>(total, Sum{}));
  return {core::status_of(utterance, __syncthreads_or(bad_label) != 0, total), total};
}

/// Zeroes the `part`-th of `parts` shares of an utterance's padding.
template <class Output>
__device__ void zero_padding(const Output& output, const Utterance& utterance, int part, int parts) {
  const typename Output::Value zero = output.convert({0, 0});
  const std::int64_t thread = part * blockDim.x + threadIdx.x;
  const std::int64_t threads = parts * blockDim.x;
  if (utterance.columns < utterance.row_stride) {
    for (int t = thread / kWarpSize; t < utterance.frames; t += threads / kWarpSize) {
      for (int u = utterance.columns + thread % kWarpSize; u < utterance.row_stride; u += kWarpSize) {
        output.store(utterance.cell(t, u), zero);
      }
    }
  }
  for (std::int64_t cell = utterance.cell(utterance.frames, 0) + thread; cell < utterance.end_cell; cell += threads) {
    output.store(cell, zero);
  }
}

/// Two blocks for each utterance's halves, and after them `clearing_blocks` for each utterance's padding.
template <class Output>
__global__ void __launch_bounds__(kMaxLatticeWarps* kWarpSize, 1)
    flow_kernel(core::BatchIndex batch, core::Workspace workspace, core::CostWriter costs, Output output,
                int clearing_blocks) {
  if (Output::kHasPadding && blockIdx.x >= 2 * batch.utterances()) {
    const int block = static_cast<int>(blockIdx.x - 2 * batch.utterances());
    return zero_padding(output, batch.utterance(block / clearing_blocks), block % clearing_blocks, clearing_blocks);
  }
  const Utterance utterance = batch.utterance(blockIdx.x / 2);
  const bool first_half = blockIdx.x % 2 == 0;
  output.start(utterance.index);
  const Outcome outcome = join(batch, workspace, utterance);
  if (outcome.status == UtteranceStatus::kOk) {
    const FlowJob<Output> job{utterance, workspace, output, outcome.total};
    void* edges = workspace.strip_edges + utterance.index * workspace.chunks_per_utterance;
    if (first_half) {
      walk<Flow<kTowardStart, Output>>(job, utterance, core::before_cut(utterance), edges);
    } else {
      walk<Flow<kTowardEnd, Output>>(job, utterance, core::after_cut(utterance), edges);
    }
  } else {
    for (int t = first_half; t < utterance.frames; t += 2) {
      for (int u = threadIdx.x; u < utterance.columns; u += blockDim.x) {
        output.store(utterance.cell(t, u), output.convert(core::failed_posteriors(utterance, outcome.status, t, u)));
      }
    }
  }
  if (first_half && threadIdx.x == 0) costs.write(utterance.index, outcome.status, outcome.total);
}

__global__ void costs_kernel(core::BatchIndex batch, core::Workspace workspace, core::CostWriter costs) {
  const Outcome outcome = join(batch, workspace, batch.utterance(blockIdx.x));
  if (threadIdx.x == 0) costs.write(blockIdx.x, outcome.status, outcome.total);
}

template <class Output>
void launch_flow(const core::Plan& plan, core::CostWriter costs, Output output, bool clears) {
  const Problem& problem = plan.problem;
  // A packed tensor has padding only where its lengths are bad, or past its last utterance.
  const std::int64_t padded_cells = is_packed(problem.layout) ? 1 : problem.frames * problem.columns;
  const int clearing_blocks = static_cast<int>(
      clears ? std::min<std::int64_t>(ceil_div(padded_cells, kCellsPerClearingBlock), kMaxClearingBlocks) : 0);
  const Grid grid = walk_grid<Flow<kTowardEnd, Output>>((2 + clearing_blocks) * problem.utterances, problem.columns);
  RNNTLAB_CUDA_CHECK(launch(flow_kernel<Output>, grid, stream_of(problem), plan.batch, plan.workspace, costs, output,
                            clearing_blocks));
}

}  // namespace

void flow(const core::Plan& plan, core::CostWriter costs, bool clear_padding) {
  const Problem& problem = plan.problem;
  if (problem.gradients == nullptr) {
    // The same block as a whole run's, so that the sum is taken in the same order and gives the same bits.
    const int threads = walk_grid<Flow<kTowardEnd, PosteriorOutput>>(0, problem.columns).threads;
    RNNTLAB_CUDA_CHECK(
        launch(costs_kernel, {problem.utterances, threads}, stream_of(problem), plan.batch, plan.workspace, costs));
    return;
  }
  if (!is_gathered(problem.layout)) return launch_flow(plan, costs, PosteriorOutput{plan.workspace.posteriors}, false);
  with_element(problem.element_type, [&]<class Element>(Element) {
    auto* gradients = static_cast<Element*>(problem.gradients);
    const auto rule = core::GradientRule::of(problem);
    if (misalignment<2>(gradients) == 0)
      return launch_flow(plan, costs, GradientOutput<Element, true>{gradients, rule}, clear_padding);
    launch_flow(plan, costs, GradientOutput<Element, false>{gradients, rule}, clear_padding);
  });
}

}  // namespace rnntlab::cuda
