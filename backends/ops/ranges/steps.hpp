#pragma once

#include <climits>

#include "api/arena.hpp"
#include "api/phase.hpp"
#include "batch/batch_index.hpp"
#include "gpu/steps/combine.hpp"
#include "ops/ranges/problem.hpp"

namespace rnntlab::ranges {

using core::Utterance;

/// A frame's columns are searched in *stretches* of this many, so that a GPU has enough threads.
constexpr int kStretchColumns = 8;

struct alignas(16) Candidate {
  double occupancy;  ///< Of the stretch's own columns.
  float score;
  int start;
};

struct Arrays {
  int frames;
  int stretches;
  Candidate* candidates;  ///< (N, stretches, T) The best start in each stretch.

  Arrays(const Problem& problem, core::Arena& arena)
      : frames(static_cast<int>(problem.batch.frames)),
        stretches(static_cast<int>(problem.batch.columns / kStretchColumns + 1)),
        candidates(arena.take<Candidate>(
            core::Count::at_most(problem.batch.utterances * stretches * frames, problem.batch.counts().cells))) {}
};

/// What every step is given.
template <class Element>
struct View : Arrays {
  Problem problem;
  core::BatchIndex batch;

  /// Padding counts as 0, whatever it holds.
  RNNTLAB_HOST_DEVICE double blank(const Utterance& utterance, int t, int u) const {
    return u < utterance.columns ? read(problem.blanks, utterance.index, t, u) : 0;
  }
  RNNTLAB_HOST_DEVICE double label(const Utterance& utterance, int t, int u) const {
    return u >= 0 && u + 1 < utterance.columns ? read(problem.labels, utterance.index, t, u) : 0;
  }

  RNNTLAB_HOST_DEVICE const Candidate& candidate(std::int64_t n, int t, int stretch) const {
    return candidates[(n * stretches + stretch) * frames + t];
  }

 private:
  RNNTLAB_HOST_DEVICE static float read(const Occupancies& from, std::int64_t n, int t, int u) {
    return static_cast<float>(
        static_cast<const Element*>(from.data)[n * from.strides[0] + t * from.strides[1] + u * from.strides[2]]);
  }
};

/// For each stretch of each frame. Scores are rounded to float32, so starts that differ by less than that tie.
template <class Element>
struct SearchStretch {
  View<Element> view;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const Utterance utterance = view.batch.utterance(item / view.frames / view.stretches);
    const int t = static_cast<int>(item % view.frames);
    const int first = static_cast<int>(item / view.frames % view.stretches) * kStretchColumns;
    if (t >= utterance.frames) return;
    Candidate best{0, -INFINITY, 0};
    for (int start = first; start < first + kStretchColumns; ++start) {
      best.occupancy += view.blank(utterance, t, start) + view.label(utterance, t, start);
      if (start + view.problem.width > view.problem.batch.columns) continue;
      double blanks = 0;
      for (int j = 0; j < view.problem.width; ++j) blanks += view.blank(utterance, t, start + j);
      const auto score = static_cast<float>(blanks - view.label(utterance, t, start - 1));
      if (score > best.score) best = {best.occupancy, score, start};
    }
    view.candidates[item] = best;
  }
};

/// For each utterance, once its stretches have been searched. Its cost is the occupancy that its ranges leave out.
template <class Element>
struct WriteRanges {
  View<Element> view;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t n, const Lanes& lanes) const {
    const Utterance utterance = view.batch.utterance(n);
    // From the last frame down, no start may lie above a later one, nor too far below the next. Both rules are running
    // extremes: of the starts, and of the starts less slope * t.
    int lowest = INT_MAX;
    std::int64_t highest = INT64_MIN;
    double left_out = 0;
    for (int last = view.frames - 1; last >= 0; last -= Lanes::kCount) {
      const int t = last - lanes.index;
      const std::int64_t rise = std::int64_t{view.problem.slope} * t;
      const Candidate best = t >= 0 ? best_of(utterance, t) : Candidate{0, 0, INT_MAX};
      lowest = core::smaller(lowest, lanes.scan(best.start, core::Smaller{}));
      highest = core::larger(highest, lanes.scan(t >= 0 ? lowest - rise : INT64_MIN, core::Larger{}));
      if (t >= 0) {
        const auto start = static_cast<int>(core::smaller<std::int64_t>(highest, 0) + rise);
        left_out += best.occupancy - write_range(utterance, t, start);
      }
      lowest = lanes.reduce(lowest, core::Smaller{});
      highest = lanes.reduce(highest, core::Larger{});
    }
    left_out = lanes.reduce(left_out, core::Plus{});
    if (lanes.index == 0) write_cost(utterance, left_out);
  }

 private:
  /// With the whole frame's occupancy. From the last live frame on, the range must hold the last column.
  RNNTLAB_HOST_DEVICE Candidate best_of(const Utterance& utterance, int t) const {
    Candidate best{0, -INFINITY, 0};
    for (int stretch = 0; t < utterance.frames && stretch < view.stretches; ++stretch) {
      const Candidate own = view.candidate(utterance.index, t, stretch);
      best.occupancy += own.occupancy;
      if (own.score > best.score) best = {best.occupancy, own.score, own.start};
    }
    if (t + 1 >= utterance.frames) best.start = core::larger(utterance.columns - view.problem.width, 0);
    return best;
  }

  /// Returns the occupancy that the range keeps.
  RNNTLAB_HOST_DEVICE double write_range(const Utterance& utterance, int t, int start) const {
    const int width = view.problem.width;
    double kept = 0;
    for (int u = start; t < utterance.frames && u < start + width; ++u)
      kept += view.blank(utterance, t, u) + view.label(utterance, t, u);
    for (int j = 0; view.problem.ranges != nullptr && j < width; ++j)
      view.problem.ranges[(utterance.index * view.frames + t) * width + j] = start + j;
    return kept;
  }

  RNNTLAB_HOST_DEVICE void write_cost(const Utterance& utterance, double left_out) const {
    const UtteranceStatus status = !utterance.has_valid_lengths() ? UtteranceStatus::kBadLength
                                   : std::isfinite(left_out)      ? UtteranceStatus::kOk
                                                                  : UtteranceStatus::kBadScore;
    view.problem.batch.costs[utterance.index] = status == UtteranceStatus::kOk ? static_cast<float>(left_out) : NAN;
    if (view.problem.batch.statuses != nullptr) view.problem.batch.statuses[utterance.index] = status;
  }
};

template <class Device>
void choose_ranges(const Device& device, const Problem& problem) {
  core::Arena arena(problem.batch.workspace);
  const Arrays arrays(problem, arena);
  const core::BatchIndex batch(problem.batch, nullptr);
  const std::int64_t frames = problem.batch.utterances * arrays.frames;
  device.with_element(problem.batch.element_type, [&]<class Element>(Element) {
    const View<Element> view{arrays, problem, batch};
    core::in_phase(problem.batch, core::kReadPhase,
                   [&] { device.for_each(frames * arrays.stretches, SearchStretch<Element>{view}); });
    core::in_phase(problem.batch, core::kWritePhase,
                   [&] { device.for_each_utterance(batch.utterances(), arrays.frames, WriteRanges<Element>{view}); });
  });
}

}  // namespace rnntlab::ranges
