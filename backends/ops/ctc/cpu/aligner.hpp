#pragma once

#include <cstring>

#include "api/elements.hpp"
#include "gpu/steps/for_each_row.hpp"
#include "gpu/steps/on_cpu.hpp"
#include "lattice/halves.hpp"
#include "ops/ctc/aligner.hpp"
#include "rows/softmax.hpp"

namespace rnntlab::cpu {
namespace detail {

template <class Value, class Element>
void advance_utterance(const core::BatchIndex& batch, const core::CtcAligner<Value>& aligner, const core::FrameRun& run,
                       const core::Utterance& utterance) {
  const std::int64_t n = utterance.index;
  const int labels = utterance.columns - 1;
  const core::CtcHalf forward(utterance, false);
  core::ArcPair<Value>* states = aligner.states + n * aligner.columns;
  for (int u = 0; run.begin == 0 && u <= labels; ++u) states[u] = core::ctc_start<Value>(u);
  for (int t = run.begin; t < std::min(run.end, utterance.frames); ++t) {
    const auto emission = [&](int slot) {
      const int column = run.column(batch, utterance, slot);
      if (column == core::kNoLabel) return core::zero<Value>();
      return core::path_value<Value>(static_cast<float>(run.row<Element>(n, t)[column]), aligner.normaliser(n, t));
    };
    const Value blank = emission(labels);
    for (int u = labels; u >= 0; --u) {
      const auto step =
          core::ctc_step(states[u], u > 0 ? states[u - 1].label : core::zero<Value>(), forward.may_skip(batch, u));
      states[u] = step.reached * core::ArcPair<Value>{blank, u < labels ? emission(u) : core::zero<Value>()};
      if ((t + 1) % core::kChunkSteps == 0) states[u] = core::renormalised(states[u]);
      core::CtcDecisions& decisions = aligner.decisions_at(n, t / core::kChunkSteps, u);
      decisions = (t % core::kChunkSteps == 0 ? 0 : decisions) | aligner.decided(step, t);
    }
  }
}

template <class Value>
void advance(const core::BatchIndex& batch, const core::CtcAligner<Value>& aligner, const core::FrameRun& run,
             void* /*stream*/) {
  const int frames = run.end - run.begin;
  with_element(run.element_type, [&]<class Element>(Element) {
    for_each_row(aligner.normalisers == nullptr ? 0 : batch.utterances() * frames, run.width, [&](std::int64_t row) {
      const std::int64_t n = row / frames;
      const int t = run.begin + static_cast<int>(row % frames);
      if (t < batch.utterance(n).frames)
        aligner.normalisers[n * aligner.frames + t] = normalise(run.row<Element>(n, t), run.width);
    });
    for_each_lattice(batch.utterances(), batch.utterances() * frames * aligner.columns, [&](std::int64_t n) {
      advance_utterance<Value, Element>(batch, aligner, run, batch.utterance(n));
    });
  });
}

template <class Value>
void finish(const core::BatchIndex& batch, const core::CtcAligner<Value>& aligner, const core::AlignmentWriter& writer,
            const core::CostWriter& costs, void* /*stream*/) {
  std::fill_n(writer.out.frames, batch.label_slots(), -1);
  if (writer.ends != nullptr) std::fill_n(writer.ends, batch.label_slots(), -1);
  for_each_lattice(batch.utterances(), batch.utterances() * aligner.frames, [&](std::int64_t n) {
    const core::Utterance utterance = batch.utterance(n);
    double log_normalisers = 0;
    for (int t = 0; t < utterance.frames; ++t)
      log_normalisers += std::log(double{aligner.normaliser(n, t).inverse_sum});
    core::trace_ctc(batch, aligner, utterance, log_normalisers, writer, costs);
  });
}

}  // namespace detail

template <class Value>
core::CtcAlignerSteps<Value> ctc_aligner_steps() {
  return {detail::advance<Value>, detail::finish<Value>,
          [](const core::BatchIndex& batch, const core::FrameRun& run, const core::TraceNotes& notes,
             const Alignment& alignment, const TokenSpans& spans,
             void* /*stream*/) { describe_paths(OnCpu{}, batch, run, notes, alignment, spans); },
          [](const core::FrameRun& run, const core::KeptScores& kept, void* /*stream*/) {
            keep_scores(OnCpu{}, run, kept);
          },
          [](void* to, const void* from, std::size_t bytes, void* /*stream*/) { std::memcpy(to, from, bytes); }};
}

}  // namespace rnntlab::cpu
