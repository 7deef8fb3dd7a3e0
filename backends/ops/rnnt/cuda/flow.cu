// Sums the paths over the cut, and lets each cell's occupancy flow out from there, divided by the shares. An
// occupancy lies in [0, 1], so this half of the work needs no exponents and never reads the scores again.
#include "gpu/elements.cuh"
#include "gpu/ptx/memory.cuh"
#include "lattice/cut_total.cuh"
#include "lattice/row_writer.cuh"
#include "lattice/share_loader.cuh"
#include "lattice/wavefront.cuh"
#include "ops/rnnt/cuda/phases.hpp"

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

/// The sum over the cut, put off until a thread first needs it. What comes before then overlaps the recursion.
class Cut {
 public:
  __device__ Cut(const core::BatchIndex& batch, const core::Workspace& workspace, const Utterance& utterance)
      : workspace_(workspace), utterance_(utterance), bad_label_(has_bad_label(batch, utterance)) {}

  /// For the whole warp. Once the recursion has ended, `meanwhile` can start copies that overlap the sum.
  template <class Work>
  __device__ __forceinline__ const Outcome& outcome(const Work& meanwhile) {
    if (!is_summed_) await_previous_kernel();
    meanwhile();
    if (!is_summed_) {
      admit_next_kernel();
      outcome_ =
          sum_over_cut(utterance_, bad_label_, [&](int u) { return workspace_.paths_through_cut(utterance_, u); });
      is_summed_ = true;
    }
    return outcome_;
  }

  __device__ __forceinline__ const Outcome& outcome() {
    return outcome([] {});
  }

 private:
  const core::Workspace& workspace_;
  const Utterance& utterance_;
  bool bad_label_;
  bool is_summed_ = false;
  Outcome outcome_;
};

template <class Output>
struct FlowJob {
  const Utterance& utterance;
  const core::Workspace& workspace;
  const Output& output;
  Cut& cut;
};

template <int kFlowDirection, class Output>
class Flow {
  using Loader = ShareLoader<PerStep<core::Share>, kShareChunksAhead>;
  using Writer = RowWriter<kFlowDirection, ArcPair<float>, typename Output::Value>;

 public:
  static constexpr int kDirection = kFlowDirection;
  using Value = float;

  struct Memory {
    typename Loader::Memory shares;
    typename Writer::Memory posteriors;
  };

  /// Brings the shares in and takes the posteriors out.
  class Producer {
   public:
    __device__ Producer(const FlowJob<Output>& job, const Lane<kDirection>& lane, Memory& memory)
        : output_(job.output),
          writer_(job.utterance, lane, memory.posteriors, job.output.cells),
          loader_(memory.shares, job.workspace.shares_at(job.utterance, lane.chunk(0), lane.column),
                  kDirection * job.utterance.columns, stored_ordinals(job.utterance, lane)) {
      if (job.cut.outcome([&] { loader_.start(); }).status != UtteranceStatus::kOk) writer_.store_nothing();
      loader_.ready();
    }

    __device__ __forceinline__ void advance(int ordinal) {
      flush();
      loader_.advance(ordinal);
    }

    __device__ void finish() {
      flush();
      loader_.finish();
    }

   private:
    __device__ __forceinline__ void flush() {
      writer_.flush([this](void* cell, ArcPair<float> posteriors, bool wanted) {
        Output::store(cell, output_.convert(posteriors), wanted);
      });
    }

    __device__ static ChunkRange stored_ordinals(const Utterance& utterance, const Lane<kDirection>& lane) {
      if (!lane.is_live()) return {0, 0};
      const auto [begin, end] = core::chunks_of_columns(utterance, lane.column, lane.column).within(lane.chunks);
      return kDirection > 0 ? ChunkRange{begin - lane.chunks.begin, end - lane.chunks.begin}
                            : ChunkRange{lane.chunks.end - end, lane.chunks.end - begin};
    }

    const Output& output_;
    Writer writer_;
    Loader loader_;
  };

  __device__ static Value nothing() { return 0; }

  __device__ Flow(const FlowJob<Output>& job, const Lane<kDirection>& lane, Memory& memory)
      : memory_(memory), next_shares_(memory.shares.chunk(0)) {
    const Scaled total = job.cut.outcome().total;
    if (lane.is_live())
      occupancy_ = core::fraction_of(job.workspace.paths_through_cut(job.utterance, lane.column), total);
  }

  __device__ __forceinline__ void advance(int ordinal, Link<kDirection, Value>& link) {
    const PerStep<core::Share> shares = Loader::read(next_shares_);
    next_shares_ = memory_.shares.chunk(ordinal + 1);
    ArcPair<float> made[kChunkSteps];
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      const ArcPair<float> parts = core::split(occupancy_, shares.at[Lane<kDirection>::slot(i)]);
      const float received = link.pass(i, parts.label);
      // Toward the end a node divides among its own arcs; toward the start, among those that enter it.
      made[i] = {parts.blank, kDirection > 0 ? parts.label : received};
      occupancy_ = parts.blank + received;
    }
    memory_.posteriors.put(ordinal, made);
  }

  __device__ void finish() {}

 private:
  Memory& memory_;
  const void* next_shares_;
  float occupancy_ = 0;
};

/// This thread's number among those of both halves of its utterance, and how many those are.
__device__ int thread_of_utterance() { return (blockIdx.y * 2 + blockIdx.x % 2) * blockDim.x + threadIdx.x; }
__device__ int threads_of_utterance() { return gridDim.y * 2 * blockDim.x; }

template <class Output>
__device__ void zero_padding(const Output& output, const Utterance& utterance) {
  const typename Output::Value zero = output.convert({0, 0});
  const int thread = thread_of_utterance();
  const int threads = threads_of_utterance();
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

/// Two blocks, or clusters, for each utterance: one for each half.
template <class Output>
__global__ void __launch_bounds__(wavefront_threads<Flow<kTowardEnd, Output>>(), 1)
    flow_kernel(core::BatchIndex batch, core::Workspace workspace, core::CostWriter costs, Output output,
                bool clears_padding) {
  // The lengths, offsets, labels and weights were there before the recursion began, so they need not wait for its end.
  const Utterance utterance = batch.utterance(blockIdx.x / 2);
  output.start(utterance.index);
  Cut cut(batch, workspace, utterance);
  const FlowJob<Output> job{utterance, workspace, output, cut};
  void* halos = workspace.halos_of(utterance);
  if (blockIdx.x % 2 == 0) {
    run_wavefront<Flow<kTowardStart, Output>>(job, DiagonalSchedule{utterance, core::before_cut(utterance)}, halos);
  } else {
    run_wavefront<Flow<kTowardEnd, Output>>(job, DiagonalSchedule{utterance, core::after_cut(utterance)}, halos);
  }
  const Outcome outcome = cut.outcome();
  if (outcome.status != UtteranceStatus::kOk) {
    for (int t = thread_of_utterance() / kWarpSize; t < utterance.frames; t += threads_of_utterance() / kWarpSize) {
      for (int u = threadIdx.x % kWarpSize; u < utterance.columns; u += kWarpSize) {
        output.store(output.cells + utterance.cell(t, u),
                     output.convert(core::failed_posteriors(utterance, outcome.status, t, u)));
      }
    }
  }
  // By a halo warp where there is one, since it has had least to do.
  if (thread_of_utterance() == blockDim.x - 1) costs.write(utterance, outcome.status, outcome.total);
  if (Output::kHasPadding && clears_padding) zero_padding(output, utterance);
}

__global__ void costs_kernel(core::BatchIndex batch, core::Workspace workspace, core::CostWriter costs) {
  const Utterance utterance = batch.utterance(blockIdx.x);
  const Outcome outcome = Cut(batch, workspace, utterance).outcome();
  if (threadIdx.x == 0) costs.write(utterance, outcome.status, outcome.total);
}

template <class Output>
void launch_flow(const core::Plan& plan, core::CostWriter costs, Output output, bool clears_padding) {
  const core::LatticeProblem& problem = plan.problem;
  const Grid grid = spread_wavefront_grid<Flow<kTowardEnd, Output>>(2 * problem.utterances, problem);
  const bool follows_recursion = costs.costs != nullptr;
  RNNTLAB_CUDA_CHECK(launch(flow_kernel<Output>, grid.overlapping(follows_recursion), stream_of(problem), plan.batch,
                            plan.workspace, costs, output, clears_padding));
}

}  // namespace

void write_costs(const core::Plan& plan) {
  const core::LatticeProblem& problem = plan.problem;
  RNNTLAB_CUDA_CHECK(launch(costs_kernel, {problem.utterances, kWarpSize}, stream_of(problem), plan.batch,
                            plan.workspace, core::CostWriter::of(problem)));
}

void flow(const core::Plan& plan, core::CostWriter costs, bool clear_padding) {
  const core::LatticeProblem& problem = plan.problem;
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
