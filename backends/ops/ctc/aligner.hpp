#pragma once

#include "batch/input_status.hpp"
#include "lattice/alignment_writer.hpp"
#include "ops/ctc/spans.hpp"

#ifdef __CUDACC__
#include "gpu/ptx/memory.cuh"
#endif

// CTC's best path, forward only and a run of frames at a time, so that a batch and a stream take the same steps. It
// keeps two bits for each frame and column, and no scores.
namespace rnntlab::core {

/// A chunk's decisions in one column: bit i for step i's blank, and bit 8 + i for its label.
using CtcDecisions = std::uint16_t;
static_assert(kChunkSteps == 8);

/// The best path and, beside it, the sum over paths.
struct BestAndSum {
  LogScore best;
  Scaled sum;
};

template <>
RNNTLAB_HOST_DEVICE BestAndSum zero<BestAndSum>() {
  return {zero<LogScore>(), zero()};
}

template <>
RNNTLAB_HOST_DEVICE BestAndSum one<BestAndSum>() {
  return {one<LogScore>(), one()};
}

RNNTLAB_HOST_DEVICE BestAndSum operator*(BestAndSum a, BestAndSum b) { return {a.best * b.best, a.sum * b.sum}; }
RNNTLAB_HOST_DEVICE BestAndSum renormalised(BestAndSum x) { return {x.best, renormalised(x.sum)}; }

RNNTLAB_HOST_DEVICE Merged<BestAndSum> merge(BestAndSum first, BestAndSum second) {
  const Merged<LogScore> best = merge(first.best, second.best);
  return {{best.sum, first.sum + second.sum}, best.share};
}

RNNTLAB_HOST_DEVICE LogScore best_of(LogScore x) { return x; }
RNNTLAB_HOST_DEVICE LogScore best_of(BestAndSum x) { return x.best; }

/// A row that is all masked has no normaliser. Only a wildcard can cross it.
RNNTLAB_HOST_DEVICE double log_of_rest(Normaliser normaliser) {
  return normaliser.inverse_sum == 0 ? 0 : log(static_cast<double>(normaliser.inverse_sum));
}

/// The rest of a normaliser is the same on every path, and is added once at the end.
template <class Value>
RNNTLAB_HOST_DEVICE Value path_value(float score, Normaliser normaliser) {
  if constexpr (std::is_same_v<Value, LogScore>) {
    return ToShiftedScore{normaliser}(score);
  } else {
    return {ToShiftedScore{normaliser}(score), FromLogit{normaliser}(score)};
  }
}

/// A wildcard's log-prob needs no normaliser, so here it makes up for the rest of one.
template <class Value>
RNNTLAB_HOST_DEVICE Value wildcard_value(float log_prob, Normaliser normaliser) {
  const Value own = path_value<Value>(log_prob, no_normaliser());
  const LogScore best = best_of(own) * LogScore{-log_of_rest(normaliser)};
  if constexpr (std::is_same_v<Value, LogScore>) {
    return best;
  } else {
    return {best, own.sum};
  }
}

/// The state of some utterances' alignments. Value is LogScore or BestAndSum.
template <class Value>
struct CtcAligner {
  Normaliser* normalisers;       ///< (N,T); null for log-probs.
  ArcPair<Value>* states;        ///< (N,U), after the frames so far.
  CtcDecisions* decisions;       ///< (N, chunks, U)
  ArcPair<Value>* spare_states;  ///< CUDA: (N,U)
  Value* halos;                  ///< CPU: (N,T)
  bool* have_paths;              ///< (N)
  std::int64_t frames;
  std::int64_t columns;
  std::int64_t chunks;

  CtcAligner(const CtcProblem& problem, DeviceKind device, Arena& arena)
      : frames(problem.frames), columns(problem.columns), chunks(problem.frames / kChunkSteps + 1) {
    normalisers = problem.input == InputKind::kLogits ? arena.take<Normaliser>(problem.utterances * frames) : nullptr;
    states = arena.take<ArcPair<Value>>(problem.utterances * columns);
    decisions = arena.take<CtcDecisions>(problem.utterances * chunks * columns);
    spare_states = arena.take<ArcPair<Value>>(device == DeviceKind::kCuda ? problem.utterances * columns : 0);
    halos = arena.take<Value>(device == DeviceKind::kCpu ? problem.utterances * frames : 0);
    have_paths = arena.take<bool>(problem.utterances);
  }

  RNNTLAB_HOST_DEVICE Normaliser normaliser(std::int64_t n, int t) const {
    return normalisers == nullptr ? no_normaliser() : normalisers[n * frames + t];
  }

  RNNTLAB_HOST_DEVICE CtcDecisions& decisions_at(std::int64_t n, int chunk, int u) const {
    return decisions[(n * chunks + chunk) * columns + u];
  }

  /// The trace goes back by at most a column in each frame, so it is known roughly where it will be a few chunks on.
  RNNTLAB_HOST_DEVICE void prefetch_decisions([[maybe_unused]] std::int64_t n, [[maybe_unused]] int chunk,
                                              [[maybe_unused]] int u) const {
#ifdef __CUDA_ARCH__
    constexpr int kChunksAhead = 4;
    for (int back = 0; back <= kChunksAhead * kChunkSteps; back += kChunksAhead * kChunkSteps)
      cuda::prefetch_to_l2(&decisions_at(n, max(chunk - kChunksAhead, 0), max(u - back, 0)));
#endif
  }

  RNNTLAB_HOST_DEVICE static CtcDecisions decided(const CtcStep<Value>& step, int t) {
    const unsigned bits =
        (second_won(step.into_blank) ? 1U : 0U) | (second_won(step.into_label) ? 1U << kChunkSteps : 0U);
    return static_cast<CtcDecisions>(bits << (t % kChunkSteps));
  }
};

/// A step for each utterance. The frames and the ends must already hold -1.
template <class Value, class Lanes>
RNNTLAB_HOST_DEVICE void trace_ctc(const BatchIndex& batch, const CtcAligner<Value>& aligner,
                                   const Utterance& utterance, const AlignmentWriter& writer, const CostWriter& costs,
                                   const Lanes& lanes) {
  const std::int64_t n = utterance.index;
  // A stream that was given no frames has never written its states.
  const auto states = [&](int u) {
    return utterance.frames == 0 ? ctc_start<Value>(u) : aligner.states[n * aligner.columns + u];
  };
  const bool bad_label = input_status(batch, {}, utterance, lanes) == UtteranceStatus::kBadLabel;
  bool bad_score = false;
  for (int u = lanes.index; u < utterance.columns; u += Lanes::kCount)
    bad_score |= is_nan(best_of(states(u).blank)) || is_nan(best_of(states(u).label));
  bad_score = any_lane(lanes, bad_score);
  double log_normalisers = 0;
  for (int t = lanes.index; aligner.normalisers != nullptr && t < utterance.frames; t += Lanes::kCount)
    log_normalisers += log_of_rest(aligner.normaliser(n, t));
  log_normalisers = lanes.reduce(log_normalisers, Plus{});
  if (lanes.index != 0) return;

  int u = utterance.columns - 1;
  const Merged<Value> end = merge(u < 0 ? zero<Value>() : states(u).blank, u > 0 ? states(u - 1).label : zero<Value>());
  const LogScore best = bad_score ? LogScore{NAN} : best_of(end.sum) * LogScore{log_normalisers};
  if constexpr (std::is_same_v<Value, BestAndSum>) {
    const Scaled total = bad_score ? not_a_number() : renormalised(end.sum.sum);
    costs.write(n, status_of(utterance, bad_label, total), total);
  }
  aligner.have_paths[n] = writer.write_score(n, status_of(utterance, bad_label, best), best);
  if (!aligner.have_paths[n]) return;

  const CtcHalf forward(utterance, false);
  bool in_label = second_won(end.share);
  if (in_label) --u;
  int ended = kNoLabel;  // The column whose label the trace last met.
  for (int t = utterance.frames - 1; t >= 0 && (u > 0 || in_label); --t) {
    if (t % kChunkSteps == 0) aligner.prefetch_decisions(n, t / kChunkSteps, u);
    const unsigned bits = aligner.decisions_at(n, t / kChunkSteps, u) >> (t % kChunkSteps);
    if (in_label && writer.ends != nullptr && ended != u) writer.ends[utterance.first_label() + u] = t + 1;
    if (in_label) ended = u;
    const bool enters_label = in_label && (bits >> kChunkSteps & 1U) != 0;
    if (enters_label) writer.out.frames[utterance.first_label() + u] = t;
    if (in_label && !enters_label) continue;
    in_label = (bits & 1U) != 0 && (!enters_label || forward.may_skip(batch, u));
    if (in_label) --u;
  }
}

/// The steps of an alignment on one device.
template <class Value>
struct CtcAlignerSteps {
  /// Takes these frames; a run that begins at 0 starts afresh.
  void (*advance)(const BatchIndex&, const CtcAligner<Value>&, const FrameRun&, void* stream);
  void (*finish)(const BatchIndex&, const CtcAligner<Value>&, const AlignmentWriter&, const CostWriter&, void* stream);
  void (*describe)(const BatchIndex&, const FrameRun&, const TraceNotes&, const Alignment&, const TokenSpans&,
                   void* stream);
  void (*keep)(const FrameRun&, const KeptScores&, void* stream);
  /// From host memory that may be reused at once.
  void (*upload)(void* to, const void* from, std::size_t bytes, void* stream);
};

/// What a stream takes its steps with. A build without CUDA does not define the second.
CtcAlignerSteps<BestAndSum> cpu_stream_steps();
CtcAlignerSteps<BestAndSum> cuda_stream_steps();

inline void align_ctc(const CtcAlignerSteps<LogScore>& steps, const CtcProblem& problem, DeviceKind device) {
  if (const Status status = check_spans(problem.spans, problem.columns > 1); !status.ok())
    throw api::BadArgument(status.message);
  Arena arena(problem.workspace);
  const CtcAligner<LogScore> aligner(problem, device, arena);
  const BatchIndex batch = ctc_batch_index(problem);
  steps.advance(batch, aligner, FrameRun::of(problem), problem.stream);
  steps.finish(batch, aligner, {problem.alignment, problem.statuses, problem.spans.ends}, {}, problem.stream);
  steps.describe(batch, FrameRun::of(problem), {aligner.normalisers, aligner.have_paths, aligner.frames},
                 problem.alignment, problem.spans, problem.stream);
}

}  // namespace rnntlab::core
