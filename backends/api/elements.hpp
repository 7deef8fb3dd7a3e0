#pragma once

#include <Eigen/Core>

#include "api/layout.hpp"

namespace rnntlab::cpu {

/// Calls `work` with a value of the host type that stores this element type.
template <class Work>
decltype(auto) with_element(ElementType type, const Work& work) {
  if (type == ElementType::kFloat16) return work(Eigen::half{});
  if (type == ElementType::kBFloat16) return work(Eigen::bfloat16{});
  return work(float{});
}

}  // namespace rnntlab::cpu
