#pragma once

#include "gpu/steps/combine.hpp"
#include "gpu/steps/fetch.hpp"
#include "ops/simple/plan.hpp"

// The steps of the simple loss's backward.
namespace rnntlab::simple {

RNNTLAB_HOST_DEVICE float occupancy_of(core::ArcPair<float> posteriors) { return posteriors.blank + posteriors.label; }

/// For each row of the am, and then each of the lm.
struct PrepareBackward {
  Arrays arrays;
  transducer::Lattices lattices;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t row, const Lanes& lanes) const {
    const std::int64_t am_rows = lattices.batch.lattices.utterances() * arrays.am.rows;
    row < am_rows ? find_coefficients(row, lanes) : chain_labels(row - am_rows, lanes);
  }

 private:
  template <class Lanes>
  RNNTLAB_HOST_DEVICE void find_coefficients(std::int64_t frame, const Lanes& lanes) const {
    const Utterance utterance = lattices.batch.lattices.utterance(frame / arrays.am.rows);
    const int t = static_cast<int>(frame % arrays.am.rows);
    const auto coefficient = [&](int u) {
      const float sum = arrays.sums[utterance.cell(t, u)];
      const float occupancy = occupancy_of(lattices.workspace.posteriors[utterance.cell(t, u)]);
      return sum < kFaintSum ? 0.0F : occupancy / sum;
    };
    core::for_each_fetched(lanes, t < utterance.frames ? utterance.columns : 0, coefficient,
                           [&](int u, float value) { arrays.coefficients[utterance.cell(t, u)] = value; });
  }

  /// Columns with the same label are chained, so that one lane can sum them, always in the same order.
  template <class Lanes>
  RNNTLAB_HOST_DEVICE void chain_labels(std::int64_t column, const Lanes& lanes) const {
    const transducer::RowIndex& batch = lattices.batch;
    const Utterance utterance = batch.lattices.utterance(column / arrays.lm.rows);
    const int u = static_cast<int>(column % arrays.lm.rows);
    const int label = batch.label(utterance, u);
    bool has_earlier = false;
    int next = utterance.columns;
    for (int other = lanes.index; label != core::kNoLabel && other + 1 < utterance.columns; other += Lanes::kCount) {
      if (batch.label(utterance, other) != label) continue;
      if (other > u) next = core::smaller(next, other);
      has_earlier |= other < u;
    }
    next = lanes.reduce(next, core::Smaller{});
    has_earlier = core::any_lane(lanes, has_earlier);
    if (lanes.index != 0) return;
    arrays.next_same_labels[column] = next < utterance.columns ? next : core::kNoLabel;
    arrays.are_first_labels[column] = label != core::kNoLabel && !has_earlier;
  }
};

/// A row of the am or of the lm, and the *line* of nodes that use it: a frame or a column of the lattice.
template <class Element>
struct Line {
  const View<Element>& view;
  const Side& side;
  std::int64_t row;
  Utterance utterance;
  int place;  ///< Its t or its u.

  RNNTLAB_HOST_DEVICE Line(const View<Element>& whole, const Side& own_side, std::int64_t own_row)
      : view(whole),
        side(own_side),
        row(own_row),
        utterance(whole.utterance(own_row / own_side.rows)),
        place(static_cast<int>(own_row % own_side.rows)) {}

  RNNTLAB_HOST_DEVICE const Side& other_side() const { return side.is_am ? view.lm : view.am; }
  RNNTLAB_HOST_DEVICE int nodes() const { return other_side().live_rows(utterance); }
  RNNTLAB_HOST_DEVICE std::int64_t cell(int i) const {
    return side.is_am ? utterance.cell(place, i) : utterance.cell(i, place);
  }
  RNNTLAB_HOST_DEVICE core::ArcPair<float> posteriors(int i) const {
    return view.lattices.workspace.posteriors[cell(i)];
  }
  RNNTLAB_HOST_DEVICE bool has_faint_gradient(int i) const {
    const bool is_visited = occupancy_of(posteriors(i)) > 0;
    const bool is_faint = view.sums[cell(i)] < kFaintSum;
    return is_visited && is_faint;
  }

  RNNTLAB_HOST_DEVICE bool has_gradient() const {
    const UtteranceStatus status = view.lattices.workspace.statuses[utterance.index];
    return place < side.live_rows(utterance) &&
           (status == UtteranceStatus::kOk || status == UtteranceStatus::kBadScore);
  }

  template <class Lanes>
  RNNTLAB_HOST_DEVICE core::ArcPair<float> summed_posteriors(const Lanes& lanes) const {
    core::ArcPair<double> sums{0, 0};
    core::for_each_fetched(
        lanes, nodes(), [&](int i) { return posteriors(i); },
        [&](int /*i*/, core::ArcPair<float> own) {
          sums = {sums.blank + own.blank, sums.label + own.label};
        });
    return {static_cast<float>(lanes.reduce(sums.blank, core::Plus{})),
            static_cast<float>(lanes.reduce(sums.label, core::Plus{}))};
  }
};

/// For each row of the am.
template <class Element>
struct SumFramePosteriors {
  View<Element> view;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t row, const Lanes& lanes) const {
    const Line<Element> line(view, view.am, row);
    const core::ArcPair<float> sums = line.has_gradient() ? line.summed_posteriors(lanes) : core::ArcPair<float>{0, 0};
    if (lanes.index == 0) view.frame_posteriors[row] = sums;
  }
};

/// For each utterance and class: its part of the gradient of the unigram's logarithm.
template <class Element>
struct DifferentiateUnigramPart {
  View<Element> view;
  core::GradientRule rule;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const transducer::RowIndex& batch = view.lattices.batch;
    const Utterance utterance = view.utterance(item / view.classes);
    const int v = static_cast<int>(item % view.classes);
    double sum = 0;
    for (int t = 0; t < utterance.frames; ++t) {
      const std::int64_t row = utterance.index * view.am.rows + t;
      const core::ArcPair<float> posteriors = view.frame_posteriors[row];
      if (occupancy_of(posteriors) == 0) continue;
      sum += occupancy_of(posteriors) * exp(view.own_log_prob(view.am, row, v)) -
             (v == batch.blank() ? posteriors.blank : 0);
    }
    // Every path emits each label once.
    const bool has_paths = view.lattices.workspace.statuses[utterance.index] == UtteranceStatus::kOk;
    for (int u = 0; has_paths && u + 1 < utterance.columns; ++u) sum -= batch.label(utterance, u) == v ? 1 : 0;
    view.unigram_parts[item] = view.am_only_scale * rule.weight(utterance.index) * sum;
  }
};

/// For each row of the lm, and then each of the am, once the products have filled their `gradient_sums`. The lm comes
/// first because its lines are the longer ones.
template <class Element>
struct WriteGradient {
  View<Element> view;
  core::GradientRule rule;
  Element* am_gradient;  ///< Either may be null.
  Element* lm_gradient;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t row, const Lanes& lanes) const {
    const std::int64_t lm_rows = view.lattices.batch.lattices.utterances() * view.lm.rows;
    const bool is_am = row >= lm_rows;
    if (is_am) row -= lm_rows;
    Element* gradient = is_am ? am_gradient : lm_gradient;
    if (gradient == nullptr) return;
    const Line<Element> line(view, is_am ? view.am : view.lm, row);
    float* sums = line.side.gradient_sums + row * view.classes;
    const bool has_gradient = line.has_gradient();
    if (has_gradient) {
      const core::ArcPair<float> posteriors = line.summed_posteriors(lanes);
      add_softmaxes(line, lanes, occupancy_of(posteriors), sums);
      add_faint_nodes(line, lanes, sums);
      lanes.synchronise();
      subtract_arcs(line, lanes, posteriors, sums);
      lanes.synchronise();
    }
    const float weight = rule.weight(line.utterance.index);
    const auto weighted = [&](int v) { return has_gradient ? sums[v] * weight : 0.0F; };
    const auto store = [&](int v, float value) { gradient[row * view.classes + v] = static_cast<Element>(value); };
    if (is_am || view.am_only_scale == 0) return core::for_each_fetched(lanes, view.classes, weighted, store);

    // Every row of the lm also has a gradient through the unigram.
    const auto probability = [&](int v) { return exp(view.own_log_prob(view.lm, row, v)); };
    double mean = 0;
    for (int v = lanes.index; v < view.classes; v += Lanes::kCount) mean += probability(v) * view.unigram_gradient[v];
    mean = lanes.reduce(mean, core::Plus{});
    for (int v = lanes.index; v < view.classes; v += Lanes::kCount)
      store(v, weighted(v) + static_cast<float>(probability(v) * (view.unigram_gradient[v] - mean)));
  }

 private:
  RNNTLAB_HOST_DEVICE double own_scale(const Side& side) const {
    return side.is_am ? view.am_only_scale : view.lm_only_scale;
  }

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void add_softmaxes(const Line<Element>& line, const Lanes& lanes, float occupancy,
                                         float* sums) const {
    const float* exponentials = line.side.exponentials + line.row * view.classes;
    const bool is_am = line.side.is_am;
    const auto joint_scale = static_cast<float>(view.joint_scale());
    // The lm's own softmax is a multiple of its exponentials. The am's also has the unigram in it.
    const auto of_lm =
        static_cast<float>(is_am ? 0 : own_scale(line.side) * occupancy * exp(-line.side.log_sums[line.row]));
    core::for_each_fetched(
        lanes, view.classes, [&](int v) { return exponentials[v] * (joint_scale * sums[v] + of_lm); },
        [&](int v, float value) { sums[v] = value; });
    for (int v = lanes.index; is_am && own_scale(line.side) > 0 && v < view.classes; v += Lanes::kCount)
      sums[v] += static_cast<float>(own_scale(line.side) * occupancy * exp(view.own_log_prob(view.am, line.row, v)));
  }

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void add_faint_nodes(const Line<Element>& line, const Lanes& lanes, float* sums) const {
    bool has_any = false;
    core::for_each_fetched(
        lanes, line.nodes(), [&](int i) { return line.has_faint_gradient(i); },
        [&](int /*i*/, bool is_faint) { has_any |= is_faint; });
    if (!core::any_lane(lanes, has_any)) return;
    const std::int64_t first_other_row = line.utterance.index * line.other_side().rows;
    for (int i = 0; i < line.nodes(); ++i) {
      if (!line.has_faint_gradient(i)) continue;
      const double scale = view.joint_scale() * occupancy_of(line.posteriors(i));
      for (int v = lanes.index; v < view.classes; v += Lanes::kCount) {
        const double logit =
            view.shifted(line.side, line.row, v) + view.shifted(line.other_side(), first_other_row + i, v);
        sums[v] += static_cast<float>(scale * exp(logit - view.log_sums[line.cell(i)]));
      }
    }
  }

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void subtract_arcs(const Line<Element>& line, const Lanes& lanes, core::ArcPair<float> posteriors,
                                         float* sums) const {
    const transducer::RowIndex& batch = view.lattices.batch;
    const auto scale = static_cast<float>(view.joint_scale() + own_scale(line.side));
    if (lanes.index == 0) sums[batch.blank()] -= scale * posteriors.blank;
    if (!line.side.is_am) {
      const int label = batch.label(line.utterance, line.place);
      if (lanes.index == 0 && label != core::kNoLabel) sums[label] -= scale * posteriors.label;
      return;
    }
    const std::int64_t first_column = line.utterance.index * view.lm.rows;
    for (int u = lanes.index; u < line.nodes(); u += Lanes::kCount) {
      if (!view.are_first_labels[first_column + u]) continue;
      double emitted = 0;
      for (int same = u; same != core::kNoLabel; same = view.next_same_labels[first_column + same])
        emitted += line.posteriors(same).label;
      sums[batch.label(line.utterance, u)] -= scale * static_cast<float>(emitted);
    }
  }
};

}  // namespace rnntlab::simple
