#pragma once

#include "gpu/steps/combine.hpp"
#include "gpu/steps/fetch.hpp"
#include "lattice/general/read_nodes.hpp"
#include "ops/simple/plan.hpp"

// The steps of the simple loss's forward.
namespace rnntlab::simple {

/// The logarithm of the sum of exp(logit(v)) over the classes, in float64. A row of -inf gives 0, which leaves each of
/// its log-probs at -inf.
template <class Lanes, class Logit>
RNNTLAB_HOST_DEVICE double log_sum_exp(const Lanes& lanes, int classes, const Logit& logit) {
  double maximum = -DBL_MAX;
  for (int v = lanes.index; v < classes; v += Lanes::kCount) maximum = fmax(maximum, logit(v));
  maximum = lanes.reduce(maximum, core::Larger{});
  double sum = 0;
  for (int v = lanes.index; v < classes; v += Lanes::kCount) sum += exp(logit(v) - maximum);
  sum = lanes.reduce(sum, core::Plus{});
  return sum == 0 ? 0 : maximum + log(sum);
}

/// For each row of the am, and then each of the lm.
template <class Element>
struct Exponentiate {
  View<Element> view;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t row, const Lanes& lanes) const {
    const std::int64_t am_rows = view.lattices.batch.lattices.utterances() * view.am.rows;
    const Side& side = row < am_rows ? view.am : view.lm;
    if (!side.is_am) row -= am_rows;
    const bool feeds_unigram = !side.is_am && view.am_only_scale > 0;
    if (!feeds_unigram && row % side.rows >= side.live_rows(view.utterance(row / side.rows))) return;

    const auto score = [&](int v) { return view.score(side, row, v); };
    float maximum = core::kLowestMaximum;
    core::for_each_fetched(lanes, view.classes, score, [&](int /*v*/, float own) { maximum = fmaxf(maximum, own); });
    maximum = lanes.reduce(maximum, core::Larger{});
    double sum = 0;
    core::for_each_fetched(lanes, view.classes, score, [&](int v, float own) {
      const float value = transducer::as_float(core::FromLogit{{maximum, 1}}(own));
      side.exponentials[row * view.classes + v] = value;
      sum += value;
    });
    sum = lanes.reduce(sum, core::Plus{});
    if (lanes.index != 0) return;
    side.maxima[row] = maximum;
    side.log_sums[row] = sum == 0 ? 0 : log(sum);
  }
};

/// For each utterance and class.
template <class Element>
struct SumUnigramPart {
  View<Element> view;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t first_row = item / view.classes * view.lm.rows;
    double sum = 0;
    for (int u = 0; u < view.lm.rows; ++u)
      sum += exp(view.own_log_prob(view.lm, first_row + u, static_cast<int>(item % view.classes)));
    view.unigram_parts[item] = sum;
  }
};

/// For each class. In the forward it sums the parts of the unigram, and in the backward those of its gradient.
struct SumUnigram {
  Arrays arrays;
  std::int64_t utterances;
  bool for_backward;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t v) const {
    double sum = 0;
    for (std::int64_t n = 0; n < utterances; ++n) sum += arrays.unigram_parts[n * arrays.classes + v];
    const double rows = static_cast<double>(utterances) * arrays.lm.rows;
    if (!for_backward) {
      arrays.log_unigram[v] = log(sum / rows);
      return;
    }
    // The parts are the gradient of its logarithm. The result is that of each probability in the mean.
    const double unigram = exp(arrays.log_unigram[v]);
    arrays.unigram_gradient[v] = unigram == 0 ? 0 : sum / unigram / rows;
  }
};

/// For each row of the am.
template <class Element>
struct NormaliseAm {
  View<Element> view;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t row, const Lanes& lanes) const {
    if (row % view.am.rows >= view.utterance(row / view.am.rows).frames) return;
    const double log_sum =
        log_sum_exp(lanes, view.classes, [&](int v) { return view.shifted(view.am, row, v) + view.log_unigram[v]; });
    if (lanes.index == 0) view.am.log_sums[row] = log_sum;
  }
};

/// For each cell, once it has its sum.
template <class Element>
struct ReadNode {
  View<Element> view;
  float delay_penalty;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t index) const {
    const transducer::RowIndex& batch = view.lattices.batch;
    const Cell cell = batch.locate(index);
    if (!cell.live) return;
    const std::int64_t am_row = cell.utterance.index * view.am.rows + cell.t;
    const std::int64_t lm_row = cell.utterance.index * view.lm.rows + cell.u;
    const auto logit = [&](int v) { return view.joint_logit(am_row, lm_row, v); };
    const float sum = view.sums[index];
    const double log_sum =
        sum < kFaintSum ? log_sum_exp(core::OneLane{}, view.classes, logit) : log(static_cast<double>(sum));
    view.log_sums[index] = log_sum;

    // A term with a scale of 0 is left out, since 0 times -inf would be NaN.
    const auto log_prob = [&](int v) {
      double result = view.joint_scale() > 0 ? view.joint_scale() * (logit(v) - log_sum) : 0;
      if (view.lm_only_scale > 0) result += view.lm_only_scale * view.own_log_prob(view.lm, lm_row, v);
      if (view.am_only_scale > 0) result += view.am_only_scale * view.own_log_prob(view.am, am_row, v);
      return std::isnan(log_sum) ? log_sum : result;
    };
    const int label = batch.label(cell.utterance, cell.u);
    const double emission = label == core::kNoLabel
                                ? -HUGE_VAL
                                : log_prob(label) + core::delay_bonus(delay_penalty, cell.utterance, cell.t);
    const std::int64_t slot = transducer::slot_of(cell.utterance, cell.t, cell.u);
    view.lattices.store_arc(cell, slot, 0, transducer::exponential<core::Scaled>(emission));
    view.lattices.store_arc(cell, slot, 1, transducer::exponential<core::Scaled>(log_prob(batch.blank())));
  }
};

/// For each (n, u, t) with t up to T, in k2's layout, whose last axis is time.
struct WriteOccupancies {
  transducer::Lattices lattices;
  int frames;
  int columns;
  float* labels;
  float* blanks;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t column = item / (frames + 1);
    const int t = static_cast<int>(item - column * (frames + 1));
    const int u = static_cast<int>(column % columns);
    const Utterance utterance = lattices.batch.lattices.utterance(column / columns);
    core::ArcPair<float> own{0, 0};
    if (t < utterance.frames && u < utterance.columns) {
      const core::ArcPair<float>* posteriors = lattices.workspace.posteriors + utterance.cell(t, u);
      own = *posteriors;
      // A blank's posterior counts the constrained label arc that takes it too, and its own arc's occupancy does not.
      if (lattices.shape.topology == transducer::Topology::kConstrained && u > 0) {
        own.blank = core::larger_or_nan(own.blank - posteriors[-1].label, 0);
      }
    }
    if (blanks != nullptr && t < frames) blanks[column * frames + t] = own.blank;
    if (labels != nullptr && u + 1 < columns) labels[(column - utterance.index) * (frames + 1) + t] = own.label;
  }
};

}  // namespace rnntlab::simple
