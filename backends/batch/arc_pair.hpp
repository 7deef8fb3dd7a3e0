#pragma once

namespace rnntlab::core {

/// A value for each of the two arcs of a cell.
template <class Value>
struct alignas(sizeof(Value) < 8 ? 2 * sizeof(Value) : 16) ArcPair {
  Value blank;
  Value label;
};

}  // namespace rnntlab::core
