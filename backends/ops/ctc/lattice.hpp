#pragma once

#include "api/arena.hpp"
#include "lattice/arcs.hpp"
#include "lattice/diagonals.hpp"
#include "lattice/outputs.hpp"
#include "ops/ctc/description.hpp"

// The CTC lattice. Column u has two states, the blank before label u and that label, so a frame needs only one value
// from the column before. Read backward, with its labels reversed, a lattice is again a CTC lattice: the second half
// of an utterance is computed by the same code as the first, as its mirror image.
namespace rnntlab::core {

inline BatchIndex ctc_batch_index(const CtcProblem& problem) {
  return {problem, nullptr, {.fewest_frames = kFewestCtcFrames, .wildcard = problem.wildcard.label}};
}

template <class Value>
struct CtcStep {
  ArcPair<Value> reached;  ///< Before the frame's own probabilities.
  Share into_blank;        ///< Between the column's blank and the previous label.
  Share into_label;        ///< Between the column's label and everything else.
};

template <class Value>
RNNTLAB_HOST_DEVICE CtcStep<Value> ctc_step(ArcPair<Value> states, Value previous_label, bool may_skip) {
  const Merged<Value> blank = merge(states.blank, previous_label);
  const Merged<Value> label = merge(states.label, may_skip ? blank.sum : states.blank);
  return {{blank.sum, label.sum}, blank.share, label.share};
}

template <class Value>
RNNTLAB_HOST_DEVICE ArcPair<Value> operator*(ArcPair<Value> a, ArcPair<Value> b) {
  return {a.blank * b.blank, a.label * b.label};
}

template <class Value>
RNNTLAB_HOST_DEVICE ArcPair<Value> renormalised(ArcPair<Value> x) {
  return {renormalised(x.blank), renormalised(x.label)};
}

/// Before the first frame, all is in the first blank.
template <class Value>
RNNTLAB_HOST_DEVICE ArcPair<Value> ctc_start(int u) {
  return {u == 0 ? one<Value>() : zero<Value>(), zero<Value>()};
}

struct CtcFlow {
  ArcPair<float> kept;  ///< The label's still lacks what the next column passes back.
  float to_previous_label;
};

/// A step undone: where a column's occupancy was one frame earlier.
RNNTLAB_HOST_DEVICE CtcFlow ctc_flow(ArcPair<float> occupancy, Share into_blank, Share into_label, bool may_skip) {
  const auto [stayed, entered] = split(occupancy.label, into_label);
  const auto [from_blank, from_previous] = split(occupancy.blank + (may_skip ? entered : 0), into_blank);
  return {{from_blank + (may_skip ? 0 : entered), stayed}, from_previous};
}

/// One half of an utterance in its own coordinates. Idle steps at its start make its length a whole number of chunks.
struct CtcHalf {
  Utterance utterance;
  bool mirrored;
  int chunks;
  int idle_steps;

  RNNTLAB_HOST_DEVICE CtcHalf(const Utterance& whole, bool is_second) : utterance(whole), mirrored(is_second) {
    const int frames = (whole.frames + (is_second ? 1 : 0)) / 2;
    chunks = (frames + kChunkSteps - 1) / kChunkSteps;
    idle_steps = chunks * kChunkSteps - frames;
  }

  RNNTLAB_HOST_DEVICE int labels() const { return utterance.columns - 1; }
  RNNTLAB_HOST_DEVICE int frame(int step) const {
    return mirrored ? utterance.frames - 1 - (step - idle_steps) : step - idle_steps;
  }

  /// Column u's label among the utterance's, for u < labels(); and for the last column, the spare slot.
  RNNTLAB_HOST_DEVICE int label_slot(int u) const { return mirrored && u < labels() ? labels() - 1 - u : u; }

  RNNTLAB_HOST_DEVICE bool may_skip(const BatchIndex& batch, int u) const {
    return u > 0 && u < labels() && batch.label(utterance, label_slot(u)) != batch.label(utterance, label_slot(u - 1));
  }
};

struct CtcShares {
  PerStep<Share> into_blank;
  PerStep<Share> into_label;
};

struct CtcWorkspace {
  Normaliser* normalisers;  ///< (N,T); logits.
  /// (N,T,U): each label's probability, and the blank's in the slot after the last label.
  Scaled* emissions;
  /// Over the emissions, which the recursion is the last to read. Label slots as there; the blanks in no fixed order.
  ArcPair<float>* occupancies;
  CtcShares* shares;             ///< (N, 2, chunks, U)
  ArcPair<Scaled>* at_cut;       ///< (N, 2, U)
  ArcPair<float>* flowing;       ///< CPU: (N, 2, U)
  PerStep<Scaled>* strip_halos;  ///< CUDA: (N, 2, chunks)
  UtteranceStatus* statuses;
  std::int64_t frames;
  std::int64_t columns;
  std::int64_t chunks;

  CtcWorkspace(const CtcProblem& problem, DeviceKind device, Arena& arena)
      : frames(problem.frames), columns(problem.columns), chunks(problem.frames / 2 / kChunkSteps + 1) {
    const BatchCounts batch = problem.counts();
    const std::int64_t all_chunks = 2 * problem.utterances * chunks;
    normalisers = arena.take<Normaliser>(problem.input == InputKind::kLogits ? batch.frames : 0);
    emissions = arena.take<Scaled>(batch.cells);
    occupancies = reinterpret_cast<ArcPair<float>*>(emissions);
    shares = arena.take<CtcShares>(Count::at_most(all_chunks * columns, batch.cells / kChunkSteps + batch.columns * 2));
    at_cut = arena.take<ArcPair<Scaled>>(batch.columns * 2);
    flowing = arena.take<ArcPair<float>>(device == DeviceKind::kCpu ? batch.columns * 2 : 0);
    strip_halos = arena.take<PerStep<Scaled>>(
        device == DeviceKind::kCpu ? 0 : Count::at_most(all_chunks, batch.frames / kChunkSteps + batch.utterances * 2));
    statuses = arena.take<UtteranceStatus>(batch.utterances);
  }

  RNNTLAB_HOST_DEVICE static std::int64_t index(const CtcHalf& half) {
    return 2 * half.utterance.index + (half.mirrored ? 1 : 0);
  }
  RNNTLAB_HOST_DEVICE ArcPair<Scaled>* cut_of(const CtcHalf& half) const { return at_cut + index(half) * columns; }
  RNNTLAB_HOST_DEVICE CtcShares* shares_at(const CtcHalf& half, int chunk, int u) const {
    return shares + (index(half) * chunks + chunk) * columns + u;
  }
};

/// The probability of all paths that are in each of column u's states at this half's last frame: the state's own,
/// times what the other half would reach it with in one more step.
RNNTLAB_HOST_DEVICE ArcPair<Scaled> paths_through_cut(const BatchIndex& batch, const CtcWorkspace& workspace,
                                                      const CtcHalf& half, int u) {
  const CtcHalf other(half.utterance, !half.mirrored);
  const ArcPair<Scaled>* states = workspace.cut_of(other);
  const auto reached = [&](int column) {
    return ctc_step(states[column], column > 0 ? states[column - 1].label : zero(), other.may_skip(batch, column))
        .reached;
  };
  const int opposite = half.labels() - u;
  return workspace.cut_of(half)[u] *
         ArcPair<Scaled>{reached(opposite).blank, opposite > 0 ? reached(opposite - 1).label : zero()};
}

RNNTLAB_HOST_DEVICE Scaled paths_through_column(const BatchIndex& batch, const CtcWorkspace& workspace,
                                                const CtcHalf& half, int u) {
  const ArcPair<Scaled> paths = paths_through_cut(batch, workspace, half, u);
  return paths.blank + paths.label;
}

/// The class that a slot of a frame's emissions scores: a label or, in the slot after the last label, the blank.
RNNTLAB_HOST_DEVICE int ctc_class(const BatchIndex& batch, const Utterance& utterance, int slot) {
  return slot + 1 == utterance.columns ? batch.blank() : batch.label(utterance, slot);
}

/// Fills one slot of a frame's emissions from its row of scores.
template <class Element>
RNNTLAB_HOST_DEVICE Scaled ctc_emission(const BatchIndex& batch, const Utterance& utterance, int slot,
                                        const Element* row, const Normaliser* normaliser) {
  const int column = ctc_class(batch, utterance, slot);
  if (column == kNoLabel) return zero();
  const auto score = static_cast<float>(row[column]);
  return normaliser != nullptr ? FromLogit{*normaliser}(score) : from_log(score);
}

/// What every phase of a CTC run is given.
struct CtcPlan {
  const CtcProblem& problem;
  CtcWorkspace workspace;
  BatchIndex batch;

  CtcPlan(const CtcProblem& checked, DeviceKind device) : CtcPlan(checked, device, Arena(checked.workspace)) {}

 private:
  CtcPlan(const CtcProblem& checked, DeviceKind device, Arena arena)
      : problem(checked), workspace(checked, device, arena), batch(ctc_batch_index(checked)) {}
};

}  // namespace rnntlab::core
