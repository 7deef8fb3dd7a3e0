#pragma once

#include "lattice/general/recursion.hpp"

// The recursion where there are ranges. Only the R nodes in each frame's range have arcs, so only those are stored and
// computed, and the work grows as T x R. They make up the *band*.
//
// The recursion goes a frame at a time. Frames are counted in *steps*, and a frame's nodes in *places*, both from the
// corner where it starts. The alphas and the betas then have one form, and differ only in their links.
namespace rnntlab::transducer {

/// A node's value is `by_blank` times that of place `source` in the frame before, plus `by_label` times that of the
/// node one column before. That is the previous place of its own frame, or `source` - 1 if a label takes a frame.
template <class Value>
struct Link {
  Value by_blank;
  Value by_label;
  int source;

  RNNTLAB_HOST_DEVICE static Link none() { return {core::zero<Value>(), core::zero<Value>(), 0}; }
};

template <class Value>
class Band {
 public:
  RNNTLAB_HOST_DEVICE Band(const Lattices& lattices, const Utterance& utterance, bool betas)
      : lattices_(lattices), utterance_(utterance), betas_(betas) {}

  RNNTLAB_HOST_DEVICE int width() const { return lattices_.batch.ranges.width; }
  RNNTLAB_HOST_DEVICE bool labels_take_frames() const { return lattices_.shape.kinds[kLabel].frames > 0; }
  RNNTLAB_HOST_DEVICE Value& value(int step, int place) const {
    return lattices_.values<Value>(betas_)[lattices_.batch.first_row(utterance_, frame(step)) + mirrored(place)];
  }

  /// Before the first frame, every place holds one. A link to a place that does not exist is zero, so the nearest place
  /// may stand in for it.
  RNNTLAB_HOST_DEVICE Value earlier_value(int step, int place) const {
    return step == 0 ? core::one<Value>() : value(step - 1, core::smaller(core::larger(place, 0), width() - 1));
  }

  RNNTLAB_HOST_DEVICE Link<Value> link(int step, int place) const {
    const RowIndex& batch = lattices_.batch;
    const int t = frame(step);
    const int u = batch.range_start(utterance_, t) + mirrored(place);
    const int source = step == 0 ? 0 : mirrored(u - batch.range_start(utterance_, frame(step - 1)));
    if (u >= utterance_.columns) return Link<Value>::none();
    if (betas_) return {leaving(t, u, kBlank), leaving(t, u, kLabel), source};
    return {t + u == 0 ? core::one<Value>() : arriving(t, u, kBlank), arriving(t, u, kLabel), source};
  }

  /// One node at a time. Returns whether any is NaN.
  RNNTLAB_HOST_DEVICE bool solve() const {
    bool has_nan = false;
    for (int step = 0; step < utterance_.frames; ++step) {
      Value own = core::zero<Value>();
      for (int place = 0; place < width(); ++place) {
        const auto [by_blank, by_label, source] = link(step, place);
        const Value terms[] = {by_blank * earlier_value(step, source),
                               by_label * (labels_take_frames() ? earlier_value(step, source - 1) : own)};
        own = value(step, place) = sum_of(terms, 2);
        has_nan |= is_nan(own);
      }
    }
    return has_nan;
  }

 private:
  // Their places among the shape's kinds.
  static constexpr int kLabel = 0;
  static constexpr int kBlank = 1;

  RNNTLAB_HOST_DEVICE int frame(int step) const { return betas_ ? utterance_.frames - 1 - step : step; }
  RNNTLAB_HOST_DEVICE int mirrored(int place) const { return betas_ ? width() - 1 - place : place; }

  RNNTLAB_HOST_DEVICE Value arriving(int t, int u, int k) const {
    const ArcKind kind = lattices_.shape.kinds[k];
    if (t < kind.frames || u < kind.labels) return core::zero<Value>();
    return lattices_.at(lattices_.arcs<Value>(k), lattices_.batch.slot(utterance_, t - kind.frames, u - kind.labels));
  }

  /// An arc that leaves the band is multiplied by zero, so that a NaN in it is still seen.
  RNNTLAB_HOST_DEVICE Value leaving(int t, int u, int k) const {
    const ArcKind kind = lattices_.shape.kinds[k];
    const Value arc = lattices_.arcs<Value>(k)[lattices_.batch.slot(utterance_, t, u)];
    const bool stays = t + kind.frames == utterance_.frames ||
                       lattices_.batch.slot(utterance_, t + kind.frames, u + kind.labels) != kNoSlot;
    return stays ? arc : arc * core::zero<Value>();
  }

  const Lattices& lattices_;
  const Utterance& utterance_;
  bool betas_;
};

}  // namespace rnntlab::transducer
