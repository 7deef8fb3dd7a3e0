// A lattice is cut into *strips* of columns, whose states fit in the L1 cache and whose frames are vector loops. A
// strip leaves its last column's label state in each frame, which is called a *halo*, for the next strip to read. The
// strips of a wide lattice run on several threads, each a few frames behind the one before it.
#include "ops/ctc/cpu/strips.hpp"

#include <omp.h>

#include <algorithm>
#include <optional>

#include "api/elements.hpp"
#include "gpu/grid.hpp"
#include "lattice/halves.hpp"

#ifdef __x86_64__
#define RNNTLAB_WITH_WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define RNNTLAB_WITH_WIDE_VECTORS
#endif

namespace rnntlab::cpu {
namespace {

using core::BestAndSum;
using core::CtcDecisions;
using core::LogScore;
using core::Scaled;
using cuda::ceil_div;

constexpr int kStripColumns = 512;
constexpr int kLanes = 4;
constexpr int kFramesBetweenWaits = 64;

/// A strip's states in one arithmetic, with an array for each member so that loops over them vectorise.
template <class Value>
struct Columns;

template <>
struct Columns<LogScore> {
  double values[kStripColumns + 1];

  LogScore get(int u) const { return {values[u]}; }
  void set(int u, LogScore x) { values[u] = x.value; }
};

template <>
struct Columns<Scaled> {
  float mantissas[kStripColumns + 1];
  std::int32_t exponents[kStripColumns + 1];

  Scaled get(int u) const { return {mantissas[u], exponents[u]}; }
  void set(int u, Scaled x) {
    mantissas[u] = x.mantissa;
    exponents[u] = x.exponent;
  }
};

template <class Value>
struct States {
  Columns<Value> blanks;
  Columns<Value> labels[2];  ///< By the frame's parity. Each starts with the halo, so column u is in place u + 1.
  Columns<Value> emissions;  ///< Of the distinct labels.
};

/// What a strip's loops need besides the states.
struct Layout {
  int width;
  std::int32_t emissions[kStripColumns];  ///< Which of the distinct labels each column has.
  std::int64_t may_skip[kStripColumns];
};

/// `ctc_step` for LogScore, four columns at a time. Compilers do not vectorise that one, whose decisions are floats.
/// The last vector may run past the strip's width, where nothing reads it.
RNNTLAB_WITH_WIDE_VECTORS void take_frame(const Layout& layout, States<LogScore>& states, int t, LogScore blank,
                                          CtcDecisions* decisions) {
  using Doubles = double __attribute__((vector_size(kLanes * sizeof(double)), aligned(sizeof(double)), may_alias));
  using Masks = std::int64_t __attribute__((vector_size(kLanes * sizeof(double)), aligned(sizeof(double)), may_alias));
  const double* before = states.labels[t % 2].values;
  double* after = states.labels[1 - t % 2].values;
  const double* emissions = states.emissions.values;
  const int width = layout.width;
  std::int64_t decided[kStripColumns];
  for (int u = 0; u < width; u += kLanes) {
    Doubles& own_blank = *reinterpret_cast<Doubles*>(states.blanks.values + u);
    const Doubles previous = *reinterpret_cast<const Doubles*>(before + u);
    const Doubles own_label = *reinterpret_cast<const Doubles*>(before + u + 1);
    const std::int32_t* own = layout.emissions + u;
    // NOLINTBEGIN(misc-redundant-expression): a value that differs from itself is NaN, which always wins.
    const Masks enters_blank = (previous > own_blank) | (previous != previous);
    const Doubles reached = enters_blank ? previous : own_blank;
    const Doubles entering = *reinterpret_cast<const Masks*>(layout.may_skip + u) != 0 ? reached : own_blank;
    const Masks enters_label = (entering > own_label) | (entering != entering);
    // NOLINTEND(misc-redundant-expression)
    own_blank = reached + blank.value;
    *reinterpret_cast<Doubles*>(after + u + 1) =
        (enters_label ? entering : own_label) +
        Doubles{emissions[own[0]], emissions[own[1]], emissions[own[2]], emissions[own[3]]};
    *reinterpret_cast<Masks*>(decided + u) = (enters_blank & 1) | (enters_label & (1 << core::kChunkSteps));
  }
  const int step = t % core::kChunkSteps;
  const CtcDecisions kept = step == 0 ? 0 : 0xFFFF;
  for (int u = 0; u < width; ++u)
    decisions[u] = static_cast<CtcDecisions>((decisions[u] & kept) | (decided[u] << step));
}

RNNTLAB_WITH_WIDE_VECTORS void take_frame(const Layout& layout, States<Scaled>& states, int t, Scaled blank) {
  const Columns<Scaled>& before = states.labels[t % 2];
  Columns<Scaled>& after = states.labels[1 - t % 2];
  const int width = layout.width;
#ifndef __clang__  // GCC does not vectorise this loop under `omp simd`.
#pragma GCC ivdep
#endif
  for (int u = 0; u < width; ++u) {
    const auto step =
        core::ctc_step<Scaled>({states.blanks.get(u), before.get(u + 1)}, before.get(u), layout.may_skip[u] != 0);
    states.blanks.set(u, step.reached.blank * blank);
    after.set(u + 1, step.reached.label * states.emissions.get(layout.emissions[u]));
  }
  if ((t + 1) % core::kChunkSteps != 0) return;
  for (int u = 0; u < width; ++u) {
    states.blanks.set(u, core::renormalised(states.blanks.get(u)));
    after.set(u + 1, core::renormalised(after.get(u + 1)));
  }
}

template <class Value>
class Strip {
  static constexpr bool kHasSum = std::is_same_v<Value, BestAndSum>;

 public:
  Strip(const core::BatchIndex& batch, const core::CtcAligner<Value>& aligner, const core::FrameRun& run,
        const core::Utterance& utterance, int ordinal)
      : aligner_(aligner),
        run_(run),
        n_(utterance.index),
        first_(ordinal * kStripColumns),
        end_(std::min(run.end, utterance.frames)),
        blank_(run.column(batch, utterance, utterance.columns - 1)) {
    layout_.width = std::min(kStripColumns, utterance.columns - first_);
    const auto column = [&](int u) {
      return first_ + u + 1 < utterance.columns ? run.column(batch, utterance, first_ + u) : core::kNoLabel;
    };
    for (int u = 0; u < layout_.width; ++u) distinct_[u] = column(u);
    std::sort(distinct_, distinct_ + layout_.width);
    distinct_count_ = static_cast<int>(std::unique(distinct_, distinct_ + layout_.width) - distinct_);
    for (int u = 0; u < layout_.width; ++u) {
      layout_.emissions[u] =
          static_cast<int>(std::lower_bound(distinct_, distinct_ + distinct_count_, column(u)) - distinct_);
      layout_.may_skip[u] = core::CtcHalf(utterance, false).may_skip(batch, first_ + u);
      const core::ArcPair<Value> states = run.begin == 0 ? core::ctc_start<Value>(first_ + u) : stored(u);
      set(blanks(), u, states.blank);
      set(labels(run.begin), u + 1, states.label);
    }
  }

  /// The frames of the run from `begin` on, up to `count` of them. They must come in order.
  void advance(int begin, int count) {
    with_element(run_.element_type, [&]<class Element>(Element) {
      for (int t = begin; t < std::min(begin + count, end_); ++t) advance<Element>(t);
    });
  }

  void finish() const {
    for (int u = 0; u < layout_.width; ++u)
      stored(u) = {get(blanks(), u), get(labels(std::max(end_, run_.begin)), u + 1)};
  }

 private:
  template <class Element>
  void advance(int t) {
    const core::Normaliser normaliser = aligner_.normaliser(n_, t);
    const auto emission = [&](int column) {
      if (column == core::kWildcardColumn) return core::wildcard_value<Value>(run_.wildcard.log_prob, normaliser);
      return core::path_value<Value>(run_.score<Element>(n_, t, column), normaliser);
    };
    for (int i = 0; i < distinct_count_; ++i)
      set(
          [](auto& states) -> auto& { return states.emissions; }, i, emission(distinct_[i]));
    Value& halo = aligner_.halos[n_ * aligner_.frames + t];
    set(labels(t), 0, first_ == 0 ? core::zero<Value>() : halo);
    halo = get(labels(t), layout_.width);
    const Value blank = emission(blank_);
    take_frame(layout_, best_, t, core::best_of(blank), &aligner_.decisions_at(n_, t / core::kChunkSteps, first_));
    if constexpr (kHasSum) take_frame(layout_, sum_, t, blank.sum);
  }

  // These choose an array of the states, in either arithmetic.
  static auto blanks() {
    return [](auto& states) -> auto& { return states.blanks; };
  }
  static auto labels(int t) {
    return [t](auto& states) -> auto& { return states.labels[t % 2]; };
  }

  Value get(auto array, int u) const {
    if constexpr (kHasSum) {
      return {array(best_).get(u), array(sum_).get(u)};
    } else {
      return array(best_).get(u);
    }
  }
  void set(auto array, int u, Value x) {
    array(best_).set(u, core::best_of(x));
    if constexpr (kHasSum) array(sum_).set(u, x.sum);
  }
  core::ArcPair<Value>& stored(int u) const { return aligner_.states[n_ * aligner_.columns + first_ + u]; }

  const core::CtcAligner<Value>& aligner_;
  const core::FrameRun& run_;
  std::int64_t n_;
  int first_;
  int end_;
  int blank_;
  int distinct_[kStripColumns];  ///< Their columns in the scores.
  int distinct_count_;
  Layout layout_{};
  States<LogScore> best_{};
  States<Scaled> sum_;
};

template <class Value>
void advance_on_threads(const core::BatchIndex& batch, const core::CtcAligner<Value>& aligner,
                        const core::FrameRun& run, const core::Utterance& utterance) {
  const int strips = ceil_div(utterance.columns, kStripColumns);
  const int turns = ceil_div(run.end - run.begin, kFramesBetweenWaits);
#pragma omp parallel num_threads(std::clamp(std::min(strips, turns), 1, omp_get_max_threads()))
  {
    std::optional<Strip<Value>> strip;
#pragma omp for ordered(2) schedule(static, 1)
    for (int ordinal = 0; ordinal < strips; ++ordinal) {
      for (int turn = 0; turn < turns; ++turn) {
        if (turn == 0) strip.emplace(batch, aligner, run, utterance, ordinal);
#pragma omp ordered depend(sink : ordinal - 1, turn)
        strip->advance(run.begin + turn * kFramesBetweenWaits, kFramesBetweenWaits);
#pragma omp ordered depend(source)
        if (turn + 1 == turns) strip->finish();
      }
    }
  }
}

}  // namespace

template <class Value>
void advance_strips(const core::BatchIndex& batch, const core::CtcAligner<Value>& aligner, const core::FrameRun& run) {
  const std::int64_t utterances = batch.utterances();
  if (utterances < std::min<std::int64_t>(omp_get_max_threads(), ceil_div(aligner.columns, kStripColumns))) {
    for (std::int64_t n = 0; n < utterances; ++n) advance_on_threads(batch, aligner, run, batch.utterance(n));
    return;
  }
  for_each_lattice(utterances, utterances * (run.end - run.begin) * aligner.columns, [&](std::int64_t n) {
    const core::Utterance utterance = batch.utterance(n);
    for (int ordinal = 0; ordinal < ceil_div(utterance.columns, kStripColumns); ++ordinal) {
      Strip<Value> strip(batch, aligner, run, utterance, ordinal);
      strip.advance(run.begin, run.end - run.begin);
      strip.finish();
    }
  });
}

template void advance_strips(const core::BatchIndex&, const core::CtcAligner<LogScore>&, const core::FrameRun&);
template void advance_strips(const core::BatchIndex&, const core::CtcAligner<BestAndSum>&, const core::FrameRun&);

}  // namespace rnntlab::cpu
