#pragma once

#include <cmath>

#include "gpu/piece.hpp"
#include "gpu/ptx/arithmetic.hpp"
#include "ops/joiner/problem.hpp"

// The activations and their derivatives, for both devices. Every activation turns NaN into NaN.
namespace rnntlab::joiner {

using core::kPieceSize;
using core::Piece;

RNNTLAB_HOST_DEVICE float sigmoid(float x) { return core::fast_divide(1, 1 + core::fast_exp2(-x * core::kLog2E)); }
RNNTLAB_HOST_DEVICE float normal_distribution(float x) { return 0.5F + 0.5F * erff(x * 0.70710678F); }
RNNTLAB_HOST_DEVICE float normal_density(float x) {
  return 0.39894228F * core::fast_exp2(-0.5F * core::kLog2E * x * x);
}

constexpr float kLeakySlope = 0.01F;

template <bool kCoarse = false>
RNNTLAB_HOST_DEVICE Piece activated(Activation activation, const Piece& sums) {
  switch (activation) {
    case Activation::kRelu: return mapped(sums, [](float x) { return core::larger_or_nan(x, 0); });
    case Activation::kTanh: return mapped(sums, [](float x) { return core::hyperbolic_tangent<kCoarse>(x); });
    case Activation::kSigmoid: return mapped(sums, [](float x) { return sigmoid(x); });
    case Activation::kGelu: return mapped(sums, [](float x) { return x * normal_distribution(x); });
    case Activation::kSilu: return mapped(sums, [](float x) { return x * sigmoid(x); });
    case Activation::kLeakyRelu: return mapped(sums, [](float x) { return x > 0 ? x : kLeakySlope * x; });
    case Activation::kIdentity: break;
  }
  return sums;
}

template <bool kCoarse = false>
RNNTLAB_HOST_DEVICE Piece derivatives(Activation activation, const Piece& sums) {
  switch (activation) {
    case Activation::kRelu: return mapped(sums, [](float x) { return x > 0 ? 1.0F : 0.0F; });
    case Activation::kTanh:
      return mapped(activated<kCoarse>(Activation::kTanh, sums), [](float y) { return 1 - y * y; });
    case Activation::kSigmoid: return mapped(sums, [](float x) { return sigmoid(x) * (1 - sigmoid(x)); });
    case Activation::kGelu: return mapped(sums, [](float x) { return normal_distribution(x) + x * normal_density(x); });
    case Activation::kSilu: return mapped(sums, [](float x) { return sigmoid(x) * (1 + x * (1 - sigmoid(x))); });
    case Activation::kLeakyRelu: return mapped(sums, [](float x) { return x > 0 ? 1.0F : kLeakySlope; });
    case Activation::kIdentity: break;
  }
  return mapped(sums, [](float /*x*/) { return 1.0F; });
}

}  // namespace rnntlab::joiner
