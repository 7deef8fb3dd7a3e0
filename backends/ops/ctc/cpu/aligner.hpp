#pragma once

#include <cstring>

#include "api/elements.hpp"
#include "gpu/steps/for_each_row.hpp"
#include "gpu/steps/on_cpu.hpp"
#include "lattice/halves.hpp"
#include "ops/ctc/aligner.hpp"
#include "ops/ctc/cpu/strips.hpp"
#include "rows/softmax.hpp"

namespace rnntlab::cpu {
namespace detail {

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
  });
  advance_strips(batch, aligner, run);
}

template <class Value>
void finish(const core::BatchIndex& batch, const core::CtcAligner<Value>& aligner, const core::AlignmentWriter& writer,
            const core::CostWriter& costs, void* /*stream*/) {
  std::fill_n(writer.out.frames, batch.label_slots(), -1);
  if (writer.ends != nullptr) std::fill_n(writer.ends, batch.label_slots(), -1);
  for_each_lattice(batch.utterances(), batch.utterances() * aligner.frames, [&](std::int64_t n) {
    core::trace_ctc(batch, aligner, batch.utterance(n), writer, costs, core::OneLane{});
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
