#pragma once

#include <cmath>

#include "gemm/cpu/vector_code.hpp"
#include "gpu/piece.hpp"
#include "gpu/ptx/arithmetic.hpp"
#include "ops/joiner/problem.hpp"

// The activations and their derivatives, for both devices. Every activation turns NaN into NaN.
namespace rnntlab::joiner {

using core::kPieceSize;
using core::Piece;

template <bool kCoarse>
RNNTLAB_HOST_DEVICE Piece tanh_of(Piece x) {
#ifdef __CUDA_ARCH__
  return mapped(x, [](float value) { return core::hyperbolic_tangent<kCoarse>(value); });
#else
  gemm::vector_code().tanh(x.at, kPieceSize);
  return x;
#endif
}

RNNTLAB_HOST_DEVICE Piece sigmoid_of(const Piece& x) {
  Piece powers = mapped(x, [](float value) { return -value * core::kLog2E; });
#ifdef __CUDA_ARCH__
  powers = mapped(powers, [](float value) { return core::fast_exp2(value); });
#else
  gemm::vector_code().exp2(powers.at, kPieceSize);
#endif
  return mapped(powers, [](float power) { return core::fast_divide(1, 1 + power); });
}

RNNTLAB_HOST_DEVICE float normal_distribution(float x) { return 0.5F + 0.5F * erff(x * 0.70710678F); }
RNNTLAB_HOST_DEVICE float normal_density(float x) {
  return 0.39894228F * core::fast_exp2(-0.5F * core::kLog2E * x * x);
}

constexpr float kLeakySlope = 0.01F;

template <bool kCoarse = false>
RNNTLAB_HOST_DEVICE Piece activated(Activation activation, const Piece& sums) {
  switch (activation) {
    case Activation::kRelu: return mapped(sums, [](float x) { return core::larger_or_nan(x, 0); });
    case Activation::kTanh: return tanh_of<kCoarse>(sums);
    case Activation::kSigmoid: return sigmoid_of(sums);
    case Activation::kGelu: return mapped(sums, [](float x) { return x * normal_distribution(x); });
    case Activation::kSilu: return sums * sigmoid_of(sums);
    case Activation::kLeakyRelu: return mapped(sums, [](float x) { return x > 0 ? x : kLeakySlope * x; });
    case Activation::kIdentity: break;
  }
  return sums;
}

template <bool kCoarse = false>
RNNTLAB_HOST_DEVICE Piece derivatives(Activation activation, const Piece& sums) {
  switch (activation) {
    case Activation::kRelu: return mapped(sums, [](float x) { return x > 0 ? 1.0F : 0.0F; });
    case Activation::kTanh: return mapped(tanh_of<kCoarse>(sums), [](float y) { return 1 - y * y; });
    case Activation::kSigmoid: return mapped(sigmoid_of(sums), [](float y) { return y * (1 - y); });
    case Activation::kGelu: return mapped(sums, [](float x) { return normal_distribution(x) + x * normal_density(x); });
    case Activation::kSilu: {
      const Piece gates = sigmoid_of(sums);
      return gates + sums * mapped(gates, [](float y) { return y * (1 - y); });
    }
    case Activation::kLeakyRelu: return mapped(sums, [](float x) { return x > 0 ? 1.0F : kLeakySlope; });
    case Activation::kIdentity: break;
  }
  return mapped(sums, [](float /*x*/) { return 1.0F; });
}

}  // namespace rnntlab::joiner
