#pragma once

#include <type_traits>

#include "lattice/general/plan.hpp"
#include "lattice/log_score.hpp"

// One node of the recursion. Alpha sums the paths from the start to a node, and beta those from the node to the end.
//
// Plain RNN-T runs each of them only as far as a middle diagonal, because all its paths stop on that diagonal. A long
// arc can jump over it. So here both are computed for every node, and kept.
namespace rnntlab::transducer {

/// The terms are added in their order, and a term of zero changes no bit. So any kernel gives a node the same value.
RNNTLAB_HOST_DEVICE Scaled sum_of(const Scaled* terms, int count) {
  std::int32_t exponent = terms[0].exponent;
  for (int k = 1; k < count; ++k) exponent = core::larger(exponent, terms[k].exponent);
  float sum = 0;
  for (int k = 0; k < count; ++k) sum = fmaf(terms[k].mantissa, core::power_of_two(terms[k].exponent - exponent), sum);
  return core::renormalised(Scaled{sum, exponent});
}

RNNTLAB_HOST_DEVICE core::LogScore sum_of(const core::LogScore* terms, int count) {
  core::LogScore best = terms[0];
  for (int k = 1; k < count; ++k) best = merge(best, terms[k]).sum;
  return best;
}

/// The paths from node (t, u) to the end that start with its arc of kind k.
template <class Value>
RNNTLAB_HOST_DEVICE Value paths_onward(const Lattices& lattices, const Utterance& utterance, int t, int u, int k) {
  const ArcKind kind = lattices.shape.kinds[k];
  if (!lattices.shape.exists(kind, utterance, t, u)) return core::zero<Value>();
  const Value arc = lattices.at(lattices.arcs<Value>(k), lattices.batch.slot(utterance, t, u));
  if (t + kind.frames == utterance.frames) return arc;
  return arc *
         lattices.at(lattices.values<Value>(true), lattices.batch.slot(utterance, t + kind.frames, u + kind.labels));
}

/// The paths from the start to node (t, u) that end with an arc of kind k.
template <class Value>
RNNTLAB_HOST_DEVICE Value paths_arriving(const Lattices& lattices, const Utterance& utterance, int t, int u, int k) {
  const ArcKind kind = lattices.shape.kinds[k];
  if (t < kind.frames || u < kind.labels) return core::zero<Value>();
  const std::int64_t source = slot_of(utterance, t - kind.frames, u - kind.labels);
  return lattices.arcs<Value>(k)[source] * lattices.values<Value>(false)[source];
}

/// Computes every `stride`-th node of a diagonal, from the `first`. Steps count the diagonals from the corner where the
/// recursion starts, and the earlier ones must be stored. Returns whether any of the nodes is NaN.
template <class Value>
RNNTLAB_HOST_DEVICE bool advance_diagonal(const Lattices& lattices, const Utterance& utterance, bool betas, int step,
                                          int first, int stride) {
  const int diagonal = betas ? utterance.frames + utterance.columns - 2 - step : step;
  const int end = core::smaller(diagonal + 1, utterance.columns);
  bool has_nan = false;
  for (int u = core::larger(diagonal - utterance.frames + 1, 0) + first; u < end; u += stride) {
    const int t = diagonal - u;
    Value terms[kMaxArcKinds];
    int k = 0;
    do {
      terms[k] = betas ? paths_onward<Value>(lattices, utterance, t, u, k)
                       : paths_arriving<Value>(lattices, utterance, t, u, k);
    } while (++k < lattices.shape.count);
    const Value value = !betas && step == 0 ? core::one<Value>() : sum_of(terms, lattices.shape.count);
    lattices.values<Value>(betas)[slot_of(utterance, t, u)] = value;
    has_nan |= is_nan(value);
  }
  return has_nan;
}

RNNTLAB_HOST_DEVICE int diagonals_of(const Utterance& utterance) {
  return utterance.has_valid_lengths() ? utterance.frames + utterance.columns - 1 : 0;
}

/// After the betas. The start's beta misses a NaN on a node that no path reaches, though that would spoil the alphas.
template <class Value>
RNNTLAB_HOST_DEVICE void keep_total(const Lattices& lattices, const Utterance& utterance, bool has_nan) {
  Value total = utterance.has_valid_lengths()
                    ? lattices.at(lattices.values<Value>(true), lattices.batch.slot(utterance, 0, 0))
                    : core::zero<Value>();
  if constexpr (std::is_same_v<Value, Scaled>) {
    if (has_nan) total = core::not_a_number();
  } else {
    if (has_nan) total = {NAN};
  }
  lattices.total<Value>(utterance.index) = total;
}

}  // namespace rnntlab::transducer
