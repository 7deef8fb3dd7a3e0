// CTC's best path on the GPU, for a batch or for a stream.
#include "gpu/elements.cuh"
#include "gpu/steps/on_gpu.cuh"
#include "lattice/wavefront.cuh"
#include "ops/ctc/aligner.hpp"
#include "ops/ctc/cuda/phases.hpp"
#include "rows/row_sums.cuh"

namespace rnntlab::cuda {
namespace {

using core::ArcPair;
using core::CtcAligner;

template <class Value>
struct AlignJob {
  const core::BatchIndex& batch;
  const CtcAligner<Value>& aligner;
  const core::FrameRun& run;
  const Utterance& utterance;
  int end;
};

/// Chunks keep to the utterance's frame numbers, so a run that starts or ends inside one sits out its other steps.
template <class PathValue, class Element>
class BestPath {
 public:
  static constexpr int kDirection = kTowardEnd;
  using Value = PathValue;
  struct Memory {};

  __device__ static Value nothing() { return core::zero<Value>(); }

  __device__ BestPath(const AlignJob<Value>& job, const Lane<kDirection>& lane, Memory& /*memory*/)
      : job_(job), lane_(lane), states_(core::ctc_start<Value>(lane.column)) {
    if (!lane.is_live()) return;
    const int labels = job.utterance.columns - 1;
    columns_ = {job.run.column(job.batch, job.utterance, labels),
                lane.column < labels ? job.run.column(job.batch, job.utterance, lane.column) : core::kNoLabel};
    may_skip_ = core::CtcHalf(job.utterance, false).may_skip(job.batch, lane.column);
    if (job.run.begin > 0) states_ = stored_states();
  }

  __device__ __forceinline__ void advance(int ordinal, Link<kDirection, Value>& link) {
    const std::int64_t n = job_.utterance.index;
    const int first = lane_.chunk(ordinal) * kChunkSteps;
    const auto is_taken = [&](int i) { return first + i >= job_.run.begin && first + i < job_.end; };
    const auto score = [&](int i, int column) {
      return is_taken(i) && column != core::kNoLabel ? job_.run.template row<Element>(n, first + i)[column]
                                                     : static_cast<Element>(-INFINITY);
    };
    Element blanks[kChunkSteps];
    Element labels[kChunkSteps];
    core::Normaliser normalisers[kChunkSteps];
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      blanks[i] = score(i, columns_.blank);
      labels[i] = score(i, columns_.label);
      normalisers[i] = is_taken(i) ? job_.aligner.normaliser(n, first + i) : core::no_normaliser();
    }
    core::CtcDecisions& stored = job_.aligner.decisions_at(n, lane_.chunk(ordinal), lane_.nearest_column());
    core::CtcDecisions decisions = lane_.is_live() && first < job_.run.begin ? stored : 0;
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      const core::CtcStep<Value> step = core::ctc_step(states_, link.pass(i, states_.label), may_skip_);
      if (!is_taken(i)) continue;
      states_ = step.reached * ArcPair<Value>{core::path_value<Value>(static_cast<float>(blanks[i]), normalisers[i]),
                                              core::path_value<Value>(static_cast<float>(labels[i]), normalisers[i])};
      decisions |= CtcAligner<Value>::decided(step, i);
    }
    if (is_taken(kChunkSteps - 1)) states_ = core::renormalised(states_);
    if (lane_.is_live()) stored = decisions;
  }

  __device__ void finish() {
    if (lane_.is_live()) stored_states() = states_;
  }

 private:
  __device__ ArcPair<Value>& stored_states() const {
    return job_.aligner.states[job_.utterance.index * job_.aligner.columns + lane_.column];
  }

  const AlignJob<Value>& job_;
  Lane<kDirection> lane_;
  ArcPair<Value> states_;
  ArcPair<int> columns_{core::kNoLabel, core::kNoLabel};
  bool may_skip_ = false;
};

template <class Value, class Element>
__global__ void __launch_bounds__(wavefront_threads<BestPath<Value, Element>>(), 1)
    advance_kernel(core::BatchIndex batch, CtcAligner<Value> aligner, core::FrameRun run) {
  const Utterance utterance = batch.utterance(blockIdx.x);
  const int end = min(run.end, utterance.frames);
  run_wavefront<BestPath<Value, Element>>(
      AlignJob<Value>{batch, aligner, run, utterance, end},
      FrameSchedule{utterance.columns, {run.begin / kChunkSteps, ceil_div(end, kChunkSteps)}},
      aligner.strip_halos + utterance.index * aligner.chunks);
}

template <class Value>
__global__ void trace_kernel(core::BatchIndex batch, CtcAligner<Value> aligner, core::AlignmentWriter writer,
                             core::CostWriter costs) {
  const Utterance utterance = batch.utterance(blockIdx.x);
  double log_normalisers = 0;
  for (int t = threadIdx.x; t < utterance.frames; t += kWarpSize) {
    log_normalisers += log(static_cast<double>(aligner.normaliser(utterance.index, t).inverse_sum));
  }
  log_normalisers = reduce_all<kWarpSize>(log_normalisers, core::Plus{});
  if (threadIdx.x == 0) core::trace_ctc(batch, aligner, utterance, log_normalisers, writer, costs);
}

/// For each frame of a run of logits. The loss's own sum follows the row's alignment in memory. This one does not, so
/// that a stream's bits do not depend on where its chunks were cut.
template <class Element>
struct NormaliseFrame {
  core::BatchIndex batch;
  core::FrameRun run;
  core::Normaliser* normalisers;
  std::int64_t frames;

  __device__ void operator()(std::int64_t item, const WarpLanes& lanes) const {
    const std::int64_t n = item / (run.end - run.begin);
    const int t = run.begin + static_cast<int>(item % (run.end - run.begin));
    if (t >= batch.utterance(n).frames) return;
    const Element* row = run.row<Element>(n, t);
    RowSum sum;
    for (int first = lanes.index; first < run.width; first += kVectorsInFlight * kWarpSize) {
      float logits[kVectorsInFlight];
#pragma unroll
      for (int i = 0; i < kVectorsInFlight; ++i)
        logits[i] = first + i * kWarpSize < run.width ? static_cast<float>(row[first + i * kWarpSize]) : -INFINITY;
      sum.add(logits);
    }
    sum.raise_to(lanes.reduce(sum.maximum, Maximum{}));
    const double whole = lanes.reduce(sum.sum, core::Plus{});
    if (lanes.index == 0) normalisers[n * frames + t] = core::make_normaliser(sum.maximum, whole);
  }
};

template <class Value>
void advance(const core::BatchIndex& batch, const CtcAligner<Value>& aligner, const core::FrameRun& run, void* stream) {
  with_element(run.element_type, [&]<class Element>(Element) {
    const std::int64_t rows = aligner.normalisers == nullptr ? 0 : batch.utterances() * (run.end - run.begin);
    OnGpu{static_cast<cudaStream_t>(stream)}.for_each_row(
        rows, run.width, NormaliseFrame<Element>{batch, run, aligner.normalisers, aligner.frames});
    RNNTLAB_CUDA_CHECK(launch(advance_kernel<Value, Element>,
                              wavefront_grid<BestPath<Value, Element>>(batch.utterances(), aligner.columns),
                              static_cast<cudaStream_t>(stream), batch, aligner, run));
  });
}

template <class Value>
void finish(const core::BatchIndex& batch, const CtcAligner<Value>& aligner, const core::AlignmentWriter& writer,
            const core::CostWriter& costs, void* stream) {
  clear_frames(writer.out.frames, batch.label_slots(), static_cast<cudaStream_t>(stream));
  if (writer.ends != nullptr) clear_frames(writer.ends, batch.label_slots(), static_cast<cudaStream_t>(stream));
  RNNTLAB_CUDA_CHECK(launch(trace_kernel<Value>, {batch.utterances(), kWarpSize}, static_cast<cudaStream_t>(stream),
                            batch, aligner, writer, costs));
}

void describe(const core::BatchIndex& batch, const core::FrameRun& run, const core::TraceNotes& notes,
              const Alignment& alignment, const TokenSpans& spans, void* stream) {
  describe_paths(OnGpu{static_cast<cudaStream_t>(stream)}, batch, run, notes, alignment, spans);
}

void keep(const core::FrameRun& run, const core::KeptScores& kept, void* stream) {
  keep_scores(OnGpu{static_cast<cudaStream_t>(stream)}, run, kept);
}

/// A copy from pageable memory has left the source by the time it returns.
void upload(void* to, const void* from, std::size_t bytes, void* stream) {
  RNNTLAB_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, static_cast<cudaStream_t>(stream)));
}

}  // namespace

core::CtcAlignerSteps<core::LogScore> ctc_alignment_steps() {
  return {advance<core::LogScore>, finish<core::LogScore>, describe, keep, upload};
}

}  // namespace rnntlab::cuda

rnntlab::core::CtcAlignerSteps<rnntlab::core::BestAndSum> rnntlab::core::cuda_stream_steps() {
  return {cuda::advance<BestAndSum>, cuda::finish<BestAndSum>, cuda::describe, cuda::keep, cuda::upload};
}
