#pragma once

#include <cmath>

#include "gpu/steps/unroll.hpp"
#include "lattice/scaled.hpp"
#include "ops/joiner/problem.hpp"

// The activations and their derivatives, for both devices. Every activation turns NaN into NaN.
namespace rnntlab::joiner {

/// Hidden values are handled eight at a time. That is 16 bytes of a 16-bit type, and one draw of dropout's generator.
/// It also spreads the cost of choosing the activation at run time, which keeps the kernels few.
constexpr int kPieceSize = 8;

struct Piece {
  float at[kPieceSize];
};

template <class Function>
RNNTLAB_HOST_DEVICE Piece mapped(Piece piece, Function function) {
  RNNTLAB_UNROLL
  for (float& value : piece.at) value = function(value);
  return piece;
}

template <class Predicate>
RNNTLAB_HOST_DEVICE bool holds_for_all(const Piece& piece, Predicate predicate) {
  bool holds = true;
  RNNTLAB_UNROLL
  for (const float value : piece.at) holds &= predicate(value);
  return holds;
}

RNNTLAB_HOST_DEVICE Piece operator+(Piece a, const Piece& b) {
  RNNTLAB_UNROLL
  for (int i = 0; i < kPieceSize; ++i) a.at[i] += b.at[i];
  return a;
}

RNNTLAB_HOST_DEVICE Piece operator*(Piece a, const Piece& b) {
  RNNTLAB_UNROLL
  for (int i = 0; i < kPieceSize; ++i) a.at[i] *= b.at[i];
  return a;
}

/// `kCoarse` allows a GPU's own tanh, whose relative error of 2^-11 only bfloat16's rounding hides.
template <bool kCoarse>
RNNTLAB_HOST_DEVICE float hyperbolic_tangent(float x) {
#ifdef __CUDA_ARCH__
  if constexpr (kCoarse) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return tanhf(x);
}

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
    case Activation::kTanh: return mapped(sums, [](float x) { return hyperbolic_tangent<kCoarse>(x); });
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
