#pragma once

#include <type_traits>

#include "lattice/general/plan.hpp"
#include "lattice/log_score.hpp"

// The steps that fill the planes of arcs. Value is Scaled for a loss, and core::LogScore for an alignment.
namespace rnntlab::transducer {

template <class Value>
RNNTLAB_HOST_DEVICE Value probability(float score, core::Normaliser normaliser) {
  if constexpr (std::is_same_v<Value, Scaled>) {
    return core::FromLogit{normaliser}(score);
  } else {
    return core::ToLogScore{normaliser}(score);
  }
}

template <class Value>
RNNTLAB_HOST_DEVICE Value exponential(double logarithm) {
  if constexpr (std::is_same_v<Value, Scaled>) {
    return core::from_wide_log(logarithm);
  } else {
    return {logarithm};
  }
}

RNNTLAB_HOST_DEVICE float as_float(Scaled x) { return x.mantissa * core::power_of_two(x.exponent); }

template <class Element>
RNNTLAB_HOST_DEVICE core::Normaliser normalise_few(const Element* logits, int count) {
  float maximum = core::kLowestMaximum;
  for (int i = 0; i < count; ++i) maximum = fmaxf(maximum, static_cast<float>(logits[i]));
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += core::fast_exp(static_cast<float>(logits[i]) - maximum);
  return core::make_normaliser(maximum, sum);
}

/// For each Node. Logits must have their normalisers by now.
template <class Value, class Element>
class ReadNode {
 public:
  explicit ReadNode(const Plan& plan)
      : lattices_(plan),
        scores_(static_cast<const Element*>(plan.problem.scores)),
        split_durations_(plan.problem.has_split_durations ? static_cast<const Element*>(plan.problem.duration_scores)
                                                          : nullptr),
        tokens_are_logits_(plan.problem.input == InputKind::kLogits),
        durations_are_logits_(plan.problem.durations_are_logits),
        sigma_(plan.problem.variant.sigma),
        delay_penalty_(plan.problem.delay_penalty) {}

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const Shape& shape = lattices_.shape;
    const RowIndex& batch = lattices_.batch;
    const Node cell = Node::of_item(batch, item);
    if (!cell.live) return;
    const std::int64_t row = cell.row;
    const Element* scores = scores_ + row * batch.row_width();
    const int label_class = batch.label(cell.utterance, cell.u);
    const float label_score = label_class == core::kNoLabel ? -INFINITY : static_cast<float>(scores[label_class]);
    const auto blank_score = static_cast<float>(scores[batch.blank()]);
    const Element* durations =
        split_durations_ != nullptr ? split_durations_ + row * shape.durations : scores + batch.tokens();
    const core::Normaliser of_durations = shape.durations > 0 && durations_are_logits_
                                              ? normalise_few(durations, shape.durations)
                                              : core::no_normaliser();
    const core::Normaliser of_tokens =
        tokens_are_logits_ ? lattices_.workspace.normalisers[row] : core::no_normaliser();

    // HAT's sigmoid is a softmax over the blank's logit and 0. Its tokens are then the other classes.
    const float gate[] = {blank_score, 0};
    const core::Normaliser of_blank = shape.hat ? normalise_few(gate, 2) : of_tokens;
    const Value blank = probability<Value>(blank_score, of_blank);
    Value label = probability<Value>(label_score, of_tokens);
    if (shape.hat) {
      label = label * probability<Value>(0, of_blank);
      keep_extra(item, 0, blank, true);
    }
    // A constrained label arc is later multiplied by a blank arc, which brings its one sigma.
    const float label_sigma = shape.topology == Topology::kConstrained ? 0 : sigma_;
    label = label * exponential<Value>(core::delay_bonus(delay_penalty_, cell.utterance, cell.t) - label_sigma);

    const Value discount = exponential<Value>(-sigma_);
    for (int k = 0; k < shape.count; ++k) {
      const ArcKind kind = shape.kinds[k];
      Value arc = kind.labels == 1 ? label : blank * discount;
      if (shape.durations > 0) {
        const Value duration = probability<Value>(static_cast<float>(durations[kind.extra]), of_durations);
        keep_extra(item, kind.extra, duration, durations_are_logits_);
        arc = arc * duration;
      } else if (kind.extra != kNoExtra) {
        const Value own_blank = probability<Value>(static_cast<float>(scores[batch.blank() - kind.extra]), of_tokens);
        keep_extra(item, kind.extra, own_blank, tokens_are_logits_);
        arc = own_blank * discount;
      }
      lattices_.store_arc(cell, cell.slot, k, renormalised(arc));
    }
  }

 private:
  /// The gradient of a log-prob has no term for the softmax, which a probability of 0 leaves out.
  RNNTLAB_HOST_DEVICE void keep_extra([[maybe_unused]] std::int64_t item, [[maybe_unused]] int extra,
                                      [[maybe_unused]] Value value, [[maybe_unused]] bool is_logit) const {
    if constexpr (std::is_same_v<Value, Scaled>) {
      lattices_.workspace.extras[item * lattices_.shape.extras() + extra] = is_logit ? as_float(value) : 0.0F;
    }
  }

  Lattices lattices_;
  const Element* scores_;
  const Element* split_durations_;
  bool tokens_are_logits_;
  bool durations_are_logits_;
  float sigma_;
  float delay_penalty_;
};

/// For each slot. On the constrained lattice a label arc also takes the blank of the next column.
template <class Value>
struct ConstrainLabels {
  Lattices lattices;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t slot) const {
    const Node node = Node::of_item(lattices.batch, slot);
    if (!node.live || node.u + 1 == node.utterance.columns) return;
    Value& label = lattices.arcs<Value>(0)[slot];
    label = renormalised(label *
                         lattices.at(lattices.arcs<Value>(1), lattices.batch.slot(node.utterance, node.t, node.u + 1)));
  }
};

}  // namespace rnntlab::transducer
