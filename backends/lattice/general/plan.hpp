#pragma once

#include "api/arena.hpp"
#include "batch/ranges.hpp"
#include "lattice/general/problem.hpp"
#include "lattice/general/shape.hpp"
#include "lattice/outputs.hpp"

namespace rnntlab::transducer {

using core::ArcPair;
using core::Cell;
using core::Scaled;
using core::Utterance;

constexpr std::int64_t kNoSlot = -1;

/// Where a node's values lie in a plane, without ranges. The nodes of a diagonal are computed together, so they are
/// stored side by side. Diagonals wrap round to the first row, which makes the plane no larger than the lattice.
RNNTLAB_HOST_DEVICE std::int64_t slot_of(const Utterance& utterance, int t, int u) {
  return utterance.cell((t + u) % utterance.frames, u);
}

/// Which node each row of the scores belongs to. It adds ranges to core::BatchIndex.
class RowIndex {
 public:
  RowIndex(const Problem& problem, const core::Offsets* offsets)
      : lattices(problem, offsets, problem.rule_changes()),
        ranges{problem.ranges, static_cast<int>(problem.range_width)},
        rows_(problem.rows().value()) {}

  core::BatchIndex lattices;
  core::Ranges ranges;

  /// The rows of the scores, padding included.
  RNNTLAB_HOST_DEVICE std::int64_t cells() const { return rows_; }
  RNNTLAB_HOST_DEVICE int row_width() const { return lattices.row_width(); }
  RNNTLAB_HOST_DEVICE int tokens() const { return lattices.tokens(); }
  RNNTLAB_HOST_DEVICE int blank() const { return lattices.blank(); }

  RNNTLAB_HOST_DEVICE Cell locate(std::int64_t row) const {
    if (ranges.width == 0) return lattices.locate(row);
    const std::int64_t frame = row / ranges.width;
    const Utterance owner = lattices.utterance(frame / lattices.frames());
    const int t = static_cast<int>(frame - owner.index * lattices.frames());
    const std::int64_t first = frame * ranges.width;
    const int u = t < owner.frames ? start_in(owner, first) + static_cast<int>(row - first) : owner.columns;
    return {owner, t, u < owner.columns ? u : 0, u < owner.columns};
  }

  /// For a live frame. A start that is not legal lies past every column.
  RNNTLAB_HOST_DEVICE int range_start(const Utterance& utterance, int t) const {
    return start_in(utterance, first_row(utterance, t));
  }
  RNNTLAB_HOST_DEVICE std::int64_t first_row(const Utterance& utterance, int t) const {
    return (utterance.index * lattices.frames() + t) * ranges.width;
  }

  /// Where a live node's values lie in a plane. With ranges that is its row, or kNoSlot if it has none.
  RNNTLAB_HOST_DEVICE std::int64_t slot(const Utterance& utterance, int t, int u) const {
    if (ranges.width == 0) return slot_of(utterance, t, u);
    const int place = u - range_start(utterance, t);
    return place >= 0 && place < ranges.width ? first_row(utterance, t) + place : kNoSlot;
  }

  RNNTLAB_HOST_DEVICE int label(const Utterance& utterance, int u) const { return lattices.label(utterance, u); }

 private:
  RNNTLAB_HOST_DEVICE int start_in(const Utterance& utterance, std::int64_t row) const {
    const auto start = static_cast<std::uint64_t>(ranges.columns[row]);
    return static_cast<int>(core::smaller<std::uint64_t>(start, utterance.columns));
  }

  std::int64_t rows_;
};

/// The node whose values lie where a row-major plane would have this live cell's.
RNNTLAB_HOST_DEVICE Cell node_in_slot(Cell slot) {
  const int t = slot.t - slot.u % slot.utterance.frames;
  return {slot.utterance, t < 0 ? t + slot.utterance.frames : t, slot.u, true};
}

/// What one item of a step over all the rows works on. The items follow the order of the slots, so that the planes are
/// read and written in order.
struct Node : Cell {
  std::int64_t slot;
  std::int64_t row;  ///< Of the scores.
  int plane_row;     ///< Without ranges, its slot is in this row of its utterance's plane.

  RNNTLAB_HOST_DEVICE static Node of_item(const RowIndex& batch, std::int64_t item) {
    const Cell cell = batch.locate(item);
    if (!cell.live || batch.ranges.width > 0) return {cell, item, item, 0};
    const Cell node = node_in_slot(cell);
    return {node, item, node.utterance.cell(node.t, node.u), cell.t};
  }

  /// For an arc that leads to a node, without ranges.
  RNNTLAB_HOST_DEVICE std::int64_t slot_after(ArcKind kind) const {
    const int later = plane_row + kind.span();
    return utterance.cell(later < utterance.frames ? later : later - utterance.frames, u + kind.labels);
  }
};

/// An alignment keeps a core::LogScore wherever a loss keeps a Scaled.
struct Workspace {
  std::int64_t plane;             ///< The number of slots in each plane.
  core::Offsets* offsets;         ///< Packed layouts.
  Scaled* arcs;                   ///< A plane for each kind of arc. An arc lies in the slot of the node that it leaves.
  Scaled* alphas;                 ///< A plane.
  Scaled* betas;                  ///< A plane.
  Scaled* totals;                 ///< (N) The sum over paths; NaN if any arc is.
  UtteranceStatus* statuses;      ///< (N)
  core::Normaliser* normalisers;  ///< For each row of logits, over its tokens.
  ArcPair<float>* posteriors;     ///< For each row.
  /// For each extra column of each Node's item. The read leaves its probability here, and the posteriors replace that
  /// with its gradient for a weight of 1.
  float* extras;

  Workspace(const Problem& problem, const Shape& shape, core::Arena& arena) : plane(problem.rows().value()) {
    const core::BatchCounts batch = problem.counts();
    offsets = arena.take<core::Offsets>(is_packed(problem.layout) ? batch.utterances + 1 : 0);
    arcs = arena.take<Scaled>(problem.rows() * shape.count);
    alphas = arena.take<Scaled>(problem.rows());
    betas = arena.take<Scaled>(problem.rows());
    totals = arena.take<Scaled>(batch.utterances);
    statuses = arena.take<UtteranceStatus>(batch.utterances);
    normalisers = arena.take<core::Normaliser>(problem.input == InputKind::kLogits ? problem.rows() : 0);
    posteriors = arena.take<ArcPair<float>>(problem.is_partial ? 0 : problem.rows());
    extras = arena.take<float>(problem.rows() * shape.extras());
  }
};

/// What every step is given.
struct Lattices {
  Shape shape;
  Workspace workspace;
  RowIndex batch;

  Lattices(const Problem& problem, core::Arena& arena)
      : shape(problem.variant), workspace(problem, shape, arena), batch(problem, workspace.offsets) {}

  template <class Value>
  RNNTLAB_HOST_DEVICE Value* arcs(int kind) const {
    static_assert(sizeof(Value) == sizeof(Scaled));
    return reinterpret_cast<Value*>(workspace.arcs) + kind * workspace.plane;
  }

  /// The recursion relies on an arc that does not exist being zero, whatever its score.
  template <class Value>
  RNNTLAB_HOST_DEVICE void store_arc(const Cell& node, std::int64_t slot, int kind, Value arc) const {
    arcs<Value>(kind)[slot] =
        shape.exists(shape.kinds[kind], node.utterance, node.t, node.u) ? arc : core::zero<Value>();
  }

  template <class Value>
  RNNTLAB_HOST_DEVICE Value* values(bool betas) const {
    return reinterpret_cast<Value*>(betas ? workspace.betas : workspace.alphas);
  }

  /// A node that has no slot has no paths through it.
  template <class Value>
  RNNTLAB_HOST_DEVICE static Value at(const Value* plane, std::int64_t slot) {
    return slot == kNoSlot ? core::zero<Value>() : plane[slot];
  }

  template <class Value>
  RNNTLAB_HOST_DEVICE Value& total(std::int64_t n) const {
    return reinterpret_cast<Value*>(workspace.totals)[n];
  }
};

struct Plan : Lattices {
  const Problem& problem;

  Plan(const Problem& checked, core::Arena& arena) : Lattices(checked, arena), problem(checked) {}
};

}  // namespace rnntlab::transducer
