#pragma once

#include "gpu/launch.cuh"
#include "gpu/tuning/ctc.hpp"
#include "ops/ctc/aligner.hpp"

// The recursion of CTC's best path, over as many SMs as the lattice is wide.
//
// A block takes a *window* of columns, with a thread for each. In each frame a column needs only itself and its
// neighbour on the left, so whatever lies outside the window reaches one column further in with each frame. A window
// therefore starts with *ghosts*, which repeat the last columns of the window before it. With G ghosts, its own columns
// stay exact for G frames, without a word between blocks. Here G is 3, and ? marks a state that is spoilt:
//
//                  ghosts   own columns
//     frame 0      ? x x    x x x x x
//     frame 1      ? ? x    x x x x x
//     frame 2      ? ? ?    x x x x x       the next launch reads fresh ghosts
namespace rnntlab::cuda {

/// Frames [begin, end) of a run, which one launch takes.
template <class Value>
struct Stretch {
  int begin;
  int end;
  int ghosts;
  int windows;  ///< Of each utterance.
  const core::ArcPair<Value>* before;
  core::ArcPair<Value>* after;
};

/// What all the columns share in a frame.
template <class Value>
struct SharedFrame {
  core::Normaliser normaliser;
  Value blank;
  Value wildcard;
};

template <class Value, class Element>
__global__ void __launch_bounds__(kWindowColumns, 1)
    window_kernel(core::BatchIndex batch, core::CtcAligner<Value> aligner, core::FrameRun run, Stretch<Value> stretch) {
  using core::kChunkSteps;
  // Both are used in turn, so that one barrier in each step is enough. The first column's neighbour is always zero.
  __shared__ Value neighbours[2][kWindowColumns + 1];
  __shared__ SharedFrame<Value> frames[kGhostColumns];
  follow_previous_kernel();
  const std::int64_t n = blockIdx.x / stretch.windows;
  const core::Utterance utterance = batch.utterance(n);
  const int first_own =
      static_cast<int>(blockIdx.x % stretch.windows) * (static_cast<int>(blockDim.x) - stretch.ghosts);
  if (first_own >= utterance.columns) return;
  const int u = first_own - stretch.ghosts + static_cast<int>(threadIdx.x);
  const int labels = utterance.columns - 1;
  const int end = min(stretch.end, utterance.frames);
  const bool is_live = u >= 0 && u <= labels;
  const bool is_own = is_live && u >= first_own;
  const bool may_skip = core::CtcHalf(utterance, false).may_skip(batch, u);
  const int column = is_live && u < labels ? run.column(batch, utterance, u) : core::kNoLabel;
  core::ArcPair<Value> states =
      is_live && stretch.begin > 0 ? stretch.before[n * aligner.columns + u] : core::ctc_start<Value>(u);
  if (threadIdx.x < 2) neighbours[threadIdx.x][0] = core::zero<Value>();

  float next_scores[kChunkSteps];
  const auto fetch = [&](int first) {
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i)
      next_scores[i] =
          run.score<Element>(n, first + i, first + i >= stretch.begin && first + i < end ? column : core::kNoLabel);
  };
  const auto share_frames = [&](int first) {
    __syncthreads();
    const int blank = run.column(batch, utterance, labels);
    for (int t = max(first, stretch.begin) + static_cast<int>(threadIdx.x); t < min(first + kGhostColumns, end);
         t += blockDim.x) {
      const core::Normaliser normaliser = aligner.normaliser(n, t);
      frames[t % kGhostColumns] = {normaliser, core::path_value<Value>(run.score<Element>(n, t, blank), normaliser),
                                   core::wildcard_value<Value>(run.wildcard.log_prob, normaliser)};
    }
  };

  // Chunks keep to the utterance's frame numbers, so a stretch that starts or ends inside one sits out its other steps.
  const int first_chunk = stretch.begin / kChunkSteps;
  fetch(first_chunk * kChunkSteps);
  for (int chunk = first_chunk, first = chunk * kChunkSteps; max(first, stretch.begin) < end;
       ++chunk, first += kChunkSteps) {
    if (chunk == first_chunk || first % kGhostColumns == 0) share_frames(first - first % kGhostColumns);
    float scores[kChunkSteps];
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) scores[i] = next_scores[i];
    fetch(first + kChunkSteps);
    core::CtcDecisions decisions = is_own && first < stretch.begin ? aligner.decisions_at(n, chunk, u) : 0;
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      if (first + i < stretch.begin || first + i >= end) continue;
      neighbours[i % 2][threadIdx.x + 1] = states.label;
      __syncthreads();
      const SharedFrame<Value>& frame = frames[first % kGhostColumns + i];
      const core::CtcStep<Value> step = core::ctc_step(states, neighbours[i % 2][threadIdx.x], may_skip);
      const Value label =
          column == core::kWildcardColumn ? frame.wildcard : core::path_value<Value>(scores[i], frame.normaliser);
      states = step.reached * core::ArcPair<Value>{frame.blank, label};
      decisions |= core::CtcAligner<Value>::decided(step, i);
    }
    if (first + kChunkSteps <= end) states = core::renormalised(states);
    if (is_own) aligner.decisions_at(n, chunk, u) = decisions;
  }
  if (is_own) stretch.after[n * aligner.columns + u] = states;
}

template <class Value, class Element>
void advance_windows(const core::BatchIndex& batch, const core::CtcAligner<Value>& aligner, const core::FrameRun& run,
                     cudaStream_t stream) {
  const auto queue = [&](int threads, const Stretch<Value>& stretch) {
    RNNTLAB_CUDA_CHECK(launch(window_kernel<Value, Element>,
                              Grid{batch.utterances() * stretch.windows, threads}.overlapping(), stream, batch, aligner,
                              run, stretch));
  };
  const auto columns = static_cast<int>(aligner.columns);
  if (columns <= kWindowColumns)
    return queue(rounded_up(columns, kWarpSize), {run.begin, run.end, 0, 1, aligner.states, aligner.states});
  // The launches come in pairs, so that the states end where they began. The last may have no frames.
  const int windows = ceil_div(columns, kWindowColumns - kGhostColumns);
  for (int begin = run.begin; begin < run.end; begin += 2 * kGhostColumns) {
    const int middle = std::min(begin + kGhostColumns, run.end);
    queue(kWindowColumns, {begin, middle, kGhostColumns, windows, aligner.states, aligner.spare_states});
    queue(kWindowColumns, {middle, std::min(middle + kGhostColumns, run.end), kGhostColumns, windows,
                           aligner.spare_states, aligner.states});
  }
}

}  // namespace rnntlab::cuda
