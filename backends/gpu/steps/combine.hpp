#pragma once

#include "gpu/ptx/arithmetic.hpp"

// The ways in which the lanes of a step combine their values.
namespace rnntlab::core {

struct Plus {
  template <class Number>
  RNNTLAB_HOST_DEVICE Number operator()(Number a, Number b) const {
    return a + b;
  }
};

/// Neither of these may be given NaN, on which the lanes would not agree.
struct Larger {
  template <class Number>
  RNNTLAB_HOST_DEVICE Number operator()(Number a, Number b) const {
    return larger(a, b);
  }
};

struct Smaller {
  template <class Number>
  RNNTLAB_HOST_DEVICE Number operator()(Number a, Number b) const {
    return smaller(a, b);
  }
};

/// The lanes of a CPU, and of a GPU's step that has one thread for its item.
struct OneLane {
  static constexpr int kCount = 1;
  int index = 0;

  /// Each of these must be called by all the lanes together. `scan` combines the values of the lanes up to this one.
  template <class Value, class Combine>
  RNNTLAB_HOST_DEVICE Value reduce(Value value, Combine /*combine*/) const {
    return value;
  }
  template <class Value, class Combine>
  RNNTLAB_HOST_DEVICE Value scan(Value value, Combine /*combine*/) const {
    return value;
  }
  /// Makes each lane's writes to memory visible to the others.
  RNNTLAB_HOST_DEVICE void synchronise() const {}
};

template <class Lanes>
RNNTLAB_HOST_DEVICE bool any_lane(const Lanes& lanes, bool holds) {
  return lanes.reduce(holds ? 1 : 0, Larger{}) != 0;
}

}  // namespace rnntlab::core
