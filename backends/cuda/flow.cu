// Joins the two sweeps at the cut, and lets each cell's occupancy flow out from there, divided by the shares. An
// occupancy lies in [0, 1], so this half of the work needs no exponents and never reads the scores again.
#include <algorithm>

#include "cuda/join.cuh"
#include "cuda/memory.cuh"
#include "cuda/phases.hpp"
#include "cuda/row_writer.cuh"
#include "cuda/share_reader.cuh"
#include "cuda/wavefront.cuh"

namespace rnntlab::cuda {
namespace {

using core::ArcPair;

/// Posteriors as they are, for the pass that writes rows of V.
struct PosteriorOutput {
  static constexpr bool kHasPadding = false;
  using Value = ArcPair<float>;
  Value* cells;

  __device__ void start(std::int64_t /*n*/) {}
  __device__ Value convert(ArcPair<float> value) const { return value; }
  __device__ static void store(void* cell, Value value, bool wanted = true) { store_if(cell, value, wanted); }
};

/// The finished gradient of a gathered layout.
template <class Element, bool kAligned>
struct GradientOutput {
  static constexpr bool kHasPadding = true;
  using Value = ArcPair<Element>;
  Value* cells;
  core::GradientRule rule;
  float weight = 1;

  __device__ void start(std::int64_t n) { weight = rule.weight(n); }

  __device__ Value convert(ArcPair<float> posteriors) const {
    const ArcPair<float> gradient = rule.for_log_probs(posteriors, weight);
    return {static_cast<Element>(gradient.blank), static_cast<Element>(gradient.label)};
  }

  __device__ static void store(void* cell, Value value, bool wanted = true) {
    if constexpr (kAligned) {
      store_if(cell, value, wanted);
    } else if (wanted) {
      static_cast<Element*>(cell)[0] = value.blank;
      static_cast<Element*>(cell)[1] = value.label;
    }
  }
};

template <class Output>
struct FlowJob {
  const Utterance& utterance;
  const core::Workspace& workspace;
  const Output& output;
  Scaled total;
};

template <int kFlowDirection, class Output>
class Flow {
  using Reader = ShareReader<PerStep<core::Share>, kShareChunksAhead>;
  using Writer = RowWriter<kFlowDirection, typename Output::Value>;

 public:
  static constexpr int kDirection = kFlowDirection;
  using Value = float;

  struct Memory {
    typename Reader::Memory reader;
    typename Writer::Memory writer;
  };

  __device__ static Value nothing() { return 0; }

  __device__ Flow(const FlowJob<Output>& job, const Lane<kDirection>& lane, Memory& memory)
      : output_(job.output),
        reader_(memory.reader, job.workspace.shares_at(job.utterance, lane.chunk(0), lane.column),
                kDirection * job.utterance.columns, stored_ordinals(job.utterance, lane), lane.chunks.size()),
        writer_(job.utterance, lane, memory.writer, job.output.cells),
        occupancy_(lane.is_live()
                       ? core::fraction_of(job.workspace.paths_through_cut(job.utterance, lane.column), job.total)
                       : 0) {}

  __device__ __forceinline__ void advance(int ordinal, Link<kDirection, Value>& link) {
    const PerStep<core::Share> shares = reader_.read(ordinal);
    flush();
    typename Output::Value made[kChunkSteps];
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      const ArcPair<float> parts = core::split(occupancy_, shares.at[Lane<kDirection>::slot(i)]);
      const float received = link.pass(i, parts.label);
      // Toward the end a node divides among its own arcs; toward the start, among those that enter it.
      made[i] = output_.convert({parts.blank, kDirection > 0 ? parts.label : received});
      occupancy_ = parts.blank + received;
    }
    writer_.put(made);
  }

  __device__ void finish() {
    flush();
    wait_for_copies<0>();
  }

 private:
  __device__ __forceinline__ void flush() {
    writer_.flush([](auto* cell, auto value, bool wanted) { Output::store(cell, value, wanted); });
  }

  __device__ static ChunkRange stored_ordinals(const Utterance& utterance, const Lane<kDirection>& lane) {
    if (!lane.is_live()) return {0, 0};
    const auto [begin, end] = core::chunks_of_columns(utterance, lane.column, lane.column).within(lane.chunks);
    return kDirection > 0 ? ChunkRange{begin - lane.chunks.begin, end - lane.chunks.begin}
                          : ChunkRange{lane.chunks.end - end, lane.chunks.end - begin};
  }

  const Output& output_;
  Reader reader_;
  Writer writer_;
  float occupancy_;
};

__device__ Outcome join_sweeps(const core::BatchIndex& batch, const core::Workspace& workspace,
                               const Utterance& utterance) {
  return join(batch, utterance, [&](int u) { return workspace.paths_through_cut(utterance, u); });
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
        output.store(output.cells + utterance.cell(t, u), zero);
      }
    }
  }
  for (std::int64_t cell = utterance.cell(utterance.frames, 0) + thread; cell < utterance.end_cell; cell += threads) {
    output.store(output.cells + cell, zero);
  }
}

/// Two blocks for each utterance's halves, and after them `clearing_blocks` for each utterance's padding.
template <class Output>
__global__ void __launch_bounds__(kMaxLatticeWarps* kWarpSize, 1)
    flow_kernel(core::BatchIndex batch, core::Workspace workspace, core::CostWriter costs, Output output,
                int clearing_blocks) {
  await_previous_kernel();
  if (!Output::kHasPadding) admit_next_kernel();
  if (Output::kHasPadding && blockIdx.x >= 2 * batch.utterances()) {
    const int block = static_cast<int>(blockIdx.x - 2 * batch.utterances());
    return zero_padding(output, batch.utterance(block / clearing_blocks), block % clearing_blocks, clearing_blocks);
  }
  const Utterance utterance = batch.utterance(blockIdx.x / 2);
  const bool first_half = blockIdx.x % 2 == 0;
  output.start(utterance.index);
  const Outcome outcome = join_sweeps(batch, workspace, utterance);
  if (outcome.status == UtteranceStatus::kOk) {
    const FlowJob<Output> job{utterance, workspace, output, outcome.total};
    void* edges = workspace.edges_of(utterance);
    if (first_half) {
      walk<Flow<kTowardStart, Output>>(job, DiagonalSchedule{utterance, core::before_cut(utterance)}, edges);
    } else {
      walk<Flow<kTowardEnd, Output>>(job, DiagonalSchedule{utterance, core::after_cut(utterance)}, edges);
    }
  } else {
    for (int t = first_half; t < utterance.frames; t += 2) {
      for (int u = threadIdx.x; u < utterance.columns; u += blockDim.x) {
        output.store(output.cells + utterance.cell(t, u),
                     output.convert(core::failed_posteriors(utterance, outcome.status, t, u)));
      }
    }
  }
  if (first_half && threadIdx.x == 0) costs.write(utterance.index, outcome.status, outcome.total);
}

__global__ void costs_kernel(core::BatchIndex batch, core::Workspace workspace, core::CostWriter costs) {
  const Outcome outcome = join_sweeps(batch, workspace, batch.utterance(blockIdx.x));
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
  RNNTLAB_CUDA_CHECK(launch(flow_kernel<Output>, grid.overlapping(), stream_of(problem), plan.batch, plan.workspace,
                            costs, output, clearing_blocks));
}

}  // namespace

void write_costs(const core::Plan& plan) {
  const Problem& problem = plan.problem;
  // The same block as the flow's, so that the sum is taken in the same order.
  const int threads = walk_grid<Flow<kTowardEnd, PosteriorOutput>>(0, problem.columns).threads;
  RNNTLAB_CUDA_CHECK(launch(costs_kernel, {problem.utterances, threads}, stream_of(problem), plan.batch, plan.workspace,
                            core::CostWriter::of(problem)));
}

void flow(const core::Plan& plan, core::CostWriter costs, bool clear_padding) {
  const Problem& problem = plan.problem;
  if (!is_gathered(problem.layout)) return launch_flow(plan, costs, PosteriorOutput{plan.workspace.posteriors}, false);
  with_element(problem.element_type, [&]<class Element>(Element) {
    auto* gradients = static_cast<ArcPair<Element>*>(problem.gradients);
    const auto rule = core::GradientRule::of(problem);
    if (misalignment<2>(static_cast<Element*>(problem.gradients)) == 0)
      return launch_flow(plan, costs, GradientOutput<Element, true>{gradients, rule}, clear_padding);
    launch_flow(plan, costs, GradientOutput<Element, false>{gradients, rule}, clear_padding);
  });
}

}  // namespace rnntlab::cuda
