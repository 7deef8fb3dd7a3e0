#pragma once

#include "api/layout.hpp"

namespace rnntlab::harness {

/// Half a unit in the last place of a type is at most `relative` times the value, plus `absolute`.
struct Rounding {
  double relative;
  double absolute;
  double overflow;  ///< The least magnitude that rounds to infinity.
};

constexpr Rounding rounding_of(ElementType type) {
  if (type == ElementType::kFloat16) return {0x1p-11, 0x1p-25, 65520};
  return {type == ElementType::kBFloat16 ? 0x1p-8 : 0x1p-24, 0x1p-126, 0x1p128};
}

}  // namespace rnntlab::harness
