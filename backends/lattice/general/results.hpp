#pragma once

#include "batch/input_status.hpp"
#include "gpu/steps/combine.hpp"
#include "gpu/steps/unroll.hpp"
#include "lattice/alignment_writer.hpp"
#include "lattice/general/recursion.hpp"

// The steps that follow the recursion: statuses and costs, best paths, posteriors, and the extra columns' gradients.
namespace rnntlab::transducer {

/// For all the lanes of an utterance.
template <class Value, class Lanes>
RNNTLAB_HOST_DEVICE UtteranceStatus find_status(const Lattices& lattices, const Utterance& utterance,
                                                const Lanes& lanes) {
  const UtteranceStatus status = input_status(lattices.batch.lattices, lattices.batch.ranges, utterance, lanes);
  return status != UtteranceStatus::kOk ? status
                                        : core::status_of(utterance, false, lattices.total<Value>(utterance.index));
}

/// For each utterance.
struct WriteCost {
  Lattices lattices;
  core::CostWriter costs;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t n, const Lanes& lanes) const {
    const Utterance utterance = lattices.batch.lattices.utterance(n);
    const UtteranceStatus status = find_status<Scaled>(lattices, utterance, lanes);
    if (lanes.index != 0) return;
    lattices.workspace.statuses[n] = status;
    costs.write(utterance, status, lattices.total<Scaled>(n));
  }
};

/// For each place that an alignment has for a label.
struct ClearAlignment {
  std::int32_t* frames;
  std::int32_t* durations;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t i) const {
    frames[i] = -1;
    if (durations != nullptr) durations[i] = -1;
  }
};

/// For each utterance. A beta is then the best score from its node on, so the path follows the arcs that attain it.
struct TracePath {
  Lattices lattices;
  core::AlignmentWriter writer;
  std::int32_t* durations;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t n, const Lanes& lanes) const {
    using core::LogScore;
    const Utterance utterance = lattices.batch.lattices.utterance(n);
    const UtteranceStatus status = find_status<LogScore>(lattices, utterance, lanes);
    if (lanes.index != 0 || !writer.write_score(n, status, lattices.total<LogScore>(n))) return;
    for (int t = 0, u = 0; u + 1 < utterance.columns && t < utterance.frames;) {
      ArcKind chosen;
      double best = -HUGE_VAL;
      for (int k = 0; k < lattices.shape.count; ++k) {
        const double score = paths_onward<LogScore>(lattices, utterance, t, u, k).value;
        if (score <= best) continue;
        best = score;
        chosen = lattices.shape.kinds[k];
      }
      if (chosen.labels == 1) {
        writer.out.frames[utterance.first_label() + u] = t;
        if (durations != nullptr) durations[utterance.first_label() + u] = chosen.frames;
      }
      t += chosen.frames;
      u += chosen.labels;
    }
  }
};

/// For each Node of a lattice with up to kKinds kinds of arc.
template <int kKinds, bool kHasRanges = false>
struct FindPosteriors {
  Lattices lattices;
  core::GradientRule rule;
  /// A partial solve has nothing to add to the posteriors, so its gradients are written here. Otherwise these are null.
  ArcPair<float>* gradients;
  float* duration_gradients;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const Shape& shape = lattices.shape;
    // The code for ranges would cost the other lattices registers.
    if (kHasRanges != (lattices.batch.ranges.width > 0)) __builtin_unreachable();
    const Node node = Node::of_item(lattices.batch, item);
    if (!node.live) return;
    float posteriors[kKinds];
    find(node, posteriors);
    ArcPair<float> sums{0, 0};
    RNNTLAB_UNROLL
    for (int k = 0; k < kKinds; ++k) {
      sums.blank += shape.kinds[k].labels == 0 ? posteriors[k] : 0.0F;
      sums.label += shape.kinds[k].labels == 1 ? posteriors[k] : 0.0F;
    }
    if (kKinds == kFewArcKinds && shape.topology == Topology::kConstrained && node.u > 0) {
      float label[1] = {};
      const std::int64_t slot = lattices.batch.slot(node.utterance, node.t, node.u - 1);
      if (slot != kNoSlot)
        find({{node.utterance, node.t, node.u - 1, true}, slot, 0, (node.t + node.u - 1) % node.utterance.frames},
             label);
      sums.blank += label[0];
    }
    // HAT's blank is no part of the softmax.
    if (gradients == nullptr) lattices.workspace.posteriors[node.row] = {shape.hat ? 0.0F : sums.blank, sums.label};
    if (gradients != nullptr) gradients[node.row] = {-sums.blank, -sums.label};

    // FastEmit and the clamp leave the durations alone.
    const float occupancy = sums.blank + sums.label * (shape.durations > 0 ? 1 : rule.label_scale);
    float* extras = lattices.workspace.extras + item * shape.extras();
    float* results = duration_gradients == nullptr ? extras : duration_gradients + node.row * shape.durations;
    for (int extra = 0; extra < shape.extras(); ++extra) {
      float own = shape.hat ? sums.blank : 0;
      RNNTLAB_UNROLL
      for (int k = 0; k < kKinds; ++k) own += shape.kinds[k].extra == extra ? posteriors[k] : 0.0F;
      // Either factor may be NaN where the other is 0.
      const float gradient = (occupancy == 0 || extras[extra] == 0 ? 0.0F : extras[extra] * occupancy) - own;
      results[extra] = shape.durations > 0 ? gradient : core::limited(gradient, rule.limit);
    }
  }

 private:
  /// For the node's first few kinds of arc. Bad scores give NaN, so that a loss scaler sees the overflow.
  template <int kCount>
  RNNTLAB_HOST_DEVICE void find(const Node& node, float (&posteriors)[kCount]) const {
    const Utterance& utterance = node.utterance;
    const auto exists = [&](int k) {
      return lattices.shape.exists(lattices.shape.kinds[k], utterance, node.t, node.u);
    };
    // No load depends on a branch, so that they all wait for memory together.
    const UtteranceStatus status = lattices.workspace.statuses[utterance.index];
    const Scaled total = lattices.total<Scaled>(utterance.index);
    const Scaled alpha = lattices.values<Scaled>(false)[node.slot];
    Scaled arcs[kCount];
    Scaled betas[kCount];
    RNNTLAB_UNROLL
    for (int k = 0; k < kCount; ++k) {
      const ArcKind kind = lattices.shape.kinds[k];
      const bool leads_to_node = node.t + kind.frames < utterance.frames && node.u + kind.labels < utterance.columns;
      arcs[k] = lattices.arcs<Scaled>(k < lattices.shape.count ? k : 0)[node.slot];
      if constexpr (kHasRanges) {
        const std::int64_t target =
            leads_to_node ? lattices.batch.slot(utterance, node.t + kind.frames, node.u + kind.labels) : kNoSlot;
        betas[k] = lattices.at(lattices.values<Scaled>(true), target);
      } else {
        betas[k] = lattices.values<Scaled>(true)[leads_to_node ? node.slot_after(kind) : node.slot];
      }
      if (!leads_to_node) betas[k] = core::one();
    }
    const float without_paths = status == UtteranceStatus::kBadScore ? NAN : 0.0F;
    RNNTLAB_UNROLL
    for (int k = 0; k < kCount; ++k) {
      const float posterior = core::fraction_of(alpha * (arcs[k] * betas[k]), total);
      posteriors[k] = !exists(k) ? 0.0F : status == UtteranceStatus::kOk ? posterior : without_paths;
    }
  }
};

/// For each row, once its gradient has been written as if it were one softmax.
template <class Element>
struct WriteExtras {
  Lattices lattices;
  core::GradientRule rule;
  Element* gradients;
  bool is_split;  ///< Whether `gradients` is that of the durations alone. Nothing else writes that.

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t row) const {
    const RowIndex& batch = lattices.batch;
    const int count = lattices.shape.extras();
    const Cell cell = batch.locate(row);
    const std::int64_t item = cell.live && batch.ranges.width == 0 ? slot_of(cell.utterance, cell.t, cell.u) : row;
    const float* extras = lattices.workspace.extras + item * count;
    if (!is_split && (!cell.live || is_all_zeros(row, extras, count))) return;
    for (int extra = 0; extra < count; ++extra) {
      const int column = lattices.shape.durations > 0 ? batch.tokens() + extra : batch.blank() - extra;
      gradients[is_split ? row * count + extra : row * batch.row_width() + column] =
          static_cast<Element>(cell.live ? extras[extra] * rule.weight(cell.utterance.index) : 0.0F);
    }
  }

 private:
  RNNTLAB_HOST_DEVICE bool is_all_zeros(std::int64_t row, const float* extras, int count) const {
    const ArcPair<float> posteriors = lattices.workspace.posteriors[row];
    bool is_zero = posteriors.blank == 0 && posteriors.label == 0;
    for (int extra = 0; extra < count; ++extra) is_zero &= extras[extra] == 0;
    return is_zero;
  }
};

}  // namespace rnntlab::transducer
