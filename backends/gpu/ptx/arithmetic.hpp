#pragma once

#include <cmath>
#include <cstring>

#include "rnntlab/export.h"

// Small functions for both devices, which are one or two instructions on a GPU.
namespace rnntlab::core {

template <class To, class From>
RNNTLAB_HOST_DEVICE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class Number>
RNNTLAB_HOST_DEVICE Number larger(Number a, Number b) {
  return a > b ? a : b;
}

template <class Number>
RNNTLAB_HOST_DEVICE Number smaller(Number a, Number b) {
  return a < b ? a : b;
}

RNNTLAB_HOST_DEVICE float larger_or_nan(float x, float floor) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(x), "f"(floor));
  return result;
#else
  return x < floor ? floor : x;
#endif
}

RNNTLAB_HOST_DEVICE float fast_exp2(float x) {
#ifdef __CUDA_ARCH__
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
#else
  return std::exp2(x);
#endif
}

constexpr float kLog2E = 1.44269502162933349609375F;

RNNTLAB_HOST_DEVICE float fast_exp(float x) { return fast_exp2(x * kLog2E); }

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

RNNTLAB_HOST_DEVICE float fast_divide(float a, float b) {
#ifdef __CUDA_ARCH__
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
  return a * inverse;
#else
  return a / b;
#endif
}

}  // namespace rnntlab::core
