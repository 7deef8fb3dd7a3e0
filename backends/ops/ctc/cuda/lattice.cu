// CTC's recursion and flow, as consumers of the wavefront. All columns of a warp stand at the same frame.
#include "gpu/ptx/memory.cuh"
#include "gpu/tuning/ctc.hpp"
#include "lattice/cut_total.cuh"
#include "lattice/share_loader.cuh"
#include "lattice/wavefront.cuh"
#include "ops/ctc/cuda/phases.hpp"

namespace rnntlab::cuda {
namespace {

using core::ArcPair;
using core::CtcHalf;

struct CtcJob {
  const core::BatchIndex& batch;
  const core::CtcWorkspace& workspace;
  const CtcHalf& half;
  bool keep_shares;
  Scaled total;
};

class CtcRecursion {
  static constexpr unsigned kRingChunks = kArcChunksAhead + 1;

 public:
  static constexpr int kDirection = kTowardEnd;
  using Value = Scaled;

  struct Memory {
    ChunkRing<Scaled, kRingChunks> labels;
    PerStep<Scaled> blanks[kRingChunks];  ///< The same for every column, so the warp shares one copy.
  };

  /// Keeps the next chunk's emissions ready.
  class Producer {
   public:
    __device__ Producer(const CtcJob& job, const Lane<kDirection>& lane, Memory& memory)
        : half_(job.half),
          memory_(memory),
          label_slot_(job.half.label_slot(lane.nearest_column())),
          steps_(lane.chunks.size() * kChunkSteps - job.half.idle_steps),
          stride_(job.half.mirrored ? -job.half.utterance.row_stride : job.half.utterance.row_stride),
          row_(job.workspace.emissions + job.half.utterance.cell(job.half.frame(0), 0)) {
      if (lane.chunks.size() == 0) return;
      fetch_first_chunks<kArcChunksAhead>([&](int ordinal) { fetch(ordinal); });
      const int in_warp = threadIdx.x % kWarpSize;
      fill_idle_steps(memory.labels.chunk(0), half_.idle_steps, kChunkSteps, core::zero());
      if (in_warp < half_.idle_steps) memory.blanks[0].at[in_warp] = core::one();
      wait_for_copies<kArcChunksAhead - 1>();
    }

    __device__ __forceinline__ void advance(int ordinal) {
      fetch(ordinal + kArcChunksAhead);
      wait_for_copies<kArcChunksAhead - 1>();
    }

    __device__ void finish() { wait_for_copies<0>(); }

   private:
    __device__ __forceinline__ void fetch(int ordinal) {
      const int lane = threadIdx.x % kWarpSize;
      const int first = ordinal * kChunkSteps - half_.idle_steps;
      const Scaled* label = row_ + label_slot_;
#pragma unroll
      for (int i = 0; i < kChunkSteps; ++i, label += stride_) {
        copy_async<sizeof(Scaled)>(memory_.labels.chunk(ordinal) + i * kWarpSize, label, is_below(first + i, steps_));
      }
      const int step = lane % kChunkSteps;
      copy_async<sizeof(Scaled)>(&memory_.blanks[ordinal % kRingChunks].at[step],
                                 row_ + step * stride_ + half_.labels(),
                                 lane == step && is_below(first + step, steps_));
      end_copy_group();
      row_ += std::int64_t{kChunkSteps} * stride_;
    }

    const CtcHalf& half_;
    Memory& memory_;
    int label_slot_;
    int steps_;
    int stride_;
    const Scaled* row_;
  };

  __device__ static Value nothing() { return core::zero(); }

  __device__ CtcRecursion(const CtcJob& job, const Lane<kDirection>& lane, Memory& memory)
      : job_(job),
        memory_(memory),
        column_(lane.column),
        states_(core::ctc_start<Scaled>(lane.column)),
        may_skip_(lane.chunks.size() > 0 && job.half.may_skip(job.batch, lane.column)) {}

  __device__ __forceinline__ void advance(int ordinal, Link<kDirection, Value>& link) {
    const PerStep<Scaled>& blanks = memory_.blanks[ordinal % kRingChunks];
    const Scaled* labels = memory_.labels.chunk(ordinal);
    core::CtcShares shares;
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      // The last column has no label. It has read the blank's slot, which is as good a mantissa as any.
      Scaled label = load_whole<Scaled>(labels + i * kWarpSize);
      if (column_ >= job_.half.labels()) label.exponent = core::kZeroExponent;
      const core::CtcStep<Scaled> step = core::ctc_step(states_, link.pass(i, states_.label), may_skip_);
      states_ = step.reached * ArcPair<Scaled>{blanks.at[i], label};
      shares.into_blank.at[i] = step.into_blank;
      shares.into_label.at[i] = step.into_label;
    }
    states_ = core::renormalised(states_);
    if (job_.keep_shares && column_ <= job_.half.labels())
      *job_.workspace.shares_at(job_.half, ordinal, column_) = shares;
  }

  __device__ void finish() {
    if (column_ <= job_.half.labels()) job_.workspace.cut_of(job_.half)[column_] = states_;
  }

 private:
  const CtcJob& job_;
  Memory& memory_;
  int column_;
  ArcPair<Scaled> states_;
  bool may_skip_;
};

class CtcFlow {
  using Loader = ShareLoader<core::CtcShares, kCtcShareChunksAhead>;

 public:
  static constexpr int kDirection = kTowardStart;
  using Value = float;
  using Memory = Loader::Memory;

  struct Producer : Loader {
    __device__ Producer(const CtcJob& job, const Lane<kDirection>& lane, Memory& memory)
        : Loader(memory, job.workspace.shares_at(job.half, lane.chunk(0), lane.column),
                 -static_cast<int>(job.workspace.columns), {0, lane.is_live() ? lane.chunks.size() : 0}) {
      start();
      ready();
    }
  };

  __device__ static Value nothing() { return 0; }

  __device__ CtcFlow(const CtcJob& job, const Lane<kDirection>& lane, Memory& memory)
      : shares_(memory),
        steps_(lane.is_live() ? job.half.chunks * kChunkSteps - job.half.idle_steps : 0),
        stride_(job.half.mirrored ? job.half.utterance.row_stride : -job.half.utterance.row_stride),
        next_(job.workspace.occupancies + job.half.utterance.cell(job.half.frame(job.half.chunks * kChunkSteps - 1),
                                                                  job.half.label_slot(lane.column))) {
    if (!lane.is_live()) return;
    const ArcPair<Scaled> paths = core::paths_through_cut(job.batch, job.workspace, job.half, lane.column);
    occupancy_ = {core::fraction_of(paths.blank, job.total), core::fraction_of(paths.label, job.total)};
    may_skip_ = job.half.may_skip(job.batch, lane.column);
  }

  __device__ __forceinline__ void advance(int ordinal, Link<kDirection, Value>& link) {
    const core::CtcShares shares = Loader::read(shares_.chunk(ordinal));
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i, next_ += stride_) {
      store_if(next_, occupancy_, ordinal * kChunkSteps + i < steps_);
      const int step = Lane<kDirection>::slot(i);
      const core::CtcFlow flow =
          core::ctc_flow(occupancy_, shares.into_blank.at[step], shares.into_label.at[step], may_skip_);
      occupancy_ = {flow.kept.blank, flow.kept.label + link.pass(i, flow.to_previous_label)};
    }
  }

  __device__ void finish() {}

 private:
  Memory& shares_;
  int steps_;
  int stride_;
  ArcPair<float>* next_;
  ArcPair<float> occupancy_{0, 0};
  bool may_skip_ = false;
};

template <class Consumer>
__device__ void run_half(const CtcJob& job) {
  run_wavefront<Consumer>(job, FrameSchedule{job.half.utterance.columns, job.half.chunks},
                          job.workspace.strip_halos + core::CtcWorkspace::index(job.half) * job.workspace.chunks);
}

__global__ void __launch_bounds__(wavefront_threads<CtcRecursion>(), 1)
    recursion_kernel(core::BatchIndex batch, core::CtcWorkspace workspace, bool keep_shares) {
  follow_previous_kernel();
  const CtcHalf half(batch.utterance(blockIdx.x / 2), blockIdx.x % 2 == 1);
  run_half<CtcRecursion>({batch, workspace, half, keep_shares, {}});
}

__global__ void __launch_bounds__(wavefront_threads<CtcFlow>(), 1)
    flow_kernel(core::BatchIndex batch, core::CtcWorkspace workspace, core::CostWriter costs, bool want_occupancies) {
  // The lengths and labels were there before the recursion began, so they need not wait for its end.
  const CtcHalf half(batch.utterance(blockIdx.x / 2), blockIdx.x % 2 == 1);
  const bool bad_label = has_bad_label(batch, half.utterance);
  follow_previous_kernel();
  const Outcome outcome = sum_over_cut(half.utterance, bad_label,
                                       [&](int u) { return core::paths_through_column(batch, workspace, half, u); });
  if (want_occupancies && outcome.status == UtteranceStatus::kOk) {
    run_half<CtcFlow>({batch, workspace, half, false, outcome.total});
  }
  if (half.mirrored || blockIdx.y != 0 || threadIdx.x != blockDim.x - 1) return;
  costs.write(half.utterance.index, outcome.status, outcome.total);
  workspace.statuses[half.utterance.index] = outcome.status;
}

}  // namespace

void recurse(const core::CtcPlan& plan, bool keep_shares) {
  RNNTLAB_CUDA_CHECK(launch(
      recursion_kernel, spread_wavefront_grid<CtcRecursion>(2 * plan.problem.utterances, plan.problem).overlapping(),
      stream_of(plan.problem), plan.batch, plan.workspace, keep_shares));
}

void flow(const core::CtcPlan& plan, bool want_occupancies) {
  RNNTLAB_CUDA_CHECK(launch(
      flow_kernel, spread_wavefront_grid<CtcFlow>(2 * plan.problem.utterances, plan.problem).overlapping(),
      stream_of(plan.problem), plan.batch, plan.workspace, core::CostWriter::of(plan.problem), want_occupancies));
}

}  // namespace rnntlab::cuda
