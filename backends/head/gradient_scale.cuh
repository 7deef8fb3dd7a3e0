#pragma once

#include "gpu/lanes.cuh"
#include "gpu/memory.cuh"
#include "rows/gradient_rule.hpp"

namespace rnntlab::head {

/// For one warp. For float16, it brings the largest possible logit gradient to just under 2^15, whatever the loss scale
/// is. Weights that are not finite are left out, and spoil only the gradients that they multiply.
template <class Element>
__device__ __forceinline__ float gradient_scale(const core::GradientRule& rule, std::int64_t utterances) {
  if (!std::is_same_v<Element, __half>) return 1;
  constexpr int kLargestExponent = 15;
  constexpr int kLargestShift = 100;
  float largest = 0;
  for (std::int64_t n = cuda::lane(); n < utterances; n += cuda::kWarpSize) {
    const float bound = fabsf(rule.weight(n)) * rule.label_scale;
    if (isfinite(bound)) largest = fmaxf(largest, bound);
  }
  int exponent = 0;
  frexpf(cuda::lane_maximum<cuda::kWarpSize>(largest), &exponent);
  return ldexpf(1, min(kLargestExponent - exponent, kLargestShift));
}

}  // namespace rnntlab::head
