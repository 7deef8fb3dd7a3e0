#pragma once

#include <cstdint>

#include "rnntlab/export.h"

namespace rnntlab {

/// A row-major window on memory that someone else owns, usable on the host and in kernels. Indices are not checked.
template <class Element, int kRank>
class View {
  static_assert(kRank >= 1 && kRank <= 4);

 public:
  View() = default;

  template <class... Extents>
  RNNTLAB_HOST_DEVICE explicit View(Element* data, Extents... extents)
      : data_(data), extents_{static_cast<std::int64_t>(extents)...} {
    static_assert(sizeof...(Extents) == kRank);
  }

  template <class... Indices>
  RNNTLAB_HOST_DEVICE Element& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == kRank);
    std::int64_t offset = 0;
    int axis = 0;
    ((offset = offset * extents_[axis++] + static_cast<std::int64_t>(indices)), ...);
    return data_[offset];
  }

  RNNTLAB_HOST_DEVICE Element* data() const { return data_; }
  RNNTLAB_HOST_DEVICE std::int64_t extent(int axis) const { return extents_[axis]; }

  RNNTLAB_HOST_DEVICE std::int64_t size() const {
    std::int64_t product = 1;
    for (const std::int64_t extent : extents_) product *= extent;
    return product;
  }

 private:
  Element* data_ = nullptr;
  std::int64_t extents_[kRank] = {};
};

}  // namespace rnntlab
