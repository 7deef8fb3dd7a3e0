// CTC's best path on the GPU, for a batch or for a stream.
#include "gpu/elements.cuh"
#include "gpu/steps/on_gpu.cuh"
#include "ops/ctc/aligner.hpp"
#include "ops/ctc/cuda/phases.hpp"
#include "ops/ctc/cuda/windows.cuh"
#include "rows/row_sums.cuh"

namespace rnntlab::cuda {
namespace {

using core::CtcAligner;

template <class Value>
struct Trace {
  core::BatchIndex batch;
  CtcAligner<Value> aligner;
  core::AlignmentWriter writer;
  core::CostWriter costs;

  __device__ void operator()(std::int64_t n, const BlockLanes& lanes) const {
    core::trace_ctc(batch, aligner, batch.utterance(n), writer, costs, lanes);
  }
};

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
    advance_windows<Value, Element>(batch, aligner, run, static_cast<cudaStream_t>(stream));
  });
}

template <class Value>
void finish(const core::BatchIndex& batch, const CtcAligner<Value>& aligner, const core::AlignmentWriter& writer,
            const core::CostWriter& costs, void* stream) {
  clear_frames(writer.out.frames, batch.label_slots(), static_cast<cudaStream_t>(stream));
  if (writer.ends != nullptr) clear_frames(writer.ends, batch.label_slots(), static_cast<cudaStream_t>(stream));
  OnGpu{static_cast<cudaStream_t>(stream)}.for_each_utterance(batch.utterances(), aligner.frames,
                                                              Trace<Value>{batch, aligner, writer, costs});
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
