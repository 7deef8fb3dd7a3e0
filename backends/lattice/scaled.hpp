#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "batch/arc_pair.hpp"
#include "gpu/ptx/arithmetic.hpp"
#include "rnntlab/export.h"

// The lattice's arithmetic, shared by the CPU and CUDA backends. A probability is a float mantissa times a power of
// two, so a step needs no exp or log, and its rounding error does not grow with the cost as a float logarithm's does.
namespace rnntlab::core {

/// mantissa * 2^exponent. The mantissa is never 0: zero is any value with a very low exponent, which keeps 0/0 out of
/// the shares. A NaN mantissa marks a bad score and survives every operation.
struct alignas(8) Scaled {
  float mantissa;
  std::int32_t exponent;
};

/// Low enough to stay impossible after any legal factor, high enough that two of them add without overflow.
constexpr std::int32_t kZeroExponent = -(1 << 29);
/// Beyond this, 1.9e8 in natural logs, a path is impossible (below) or an overflow (above).
constexpr std::int32_t kExponentLimit = 1 << 28;
/// The same for one log-prob. `from_log` rounds by adding a constant, which is exact only up to 1.4e6.
constexpr float kLogLimit = 1e6F;

template <class Value = Scaled>
RNNTLAB_HOST_DEVICE Value zero() {
  return {1.0F, kZeroExponent};
}

template <class Value = Scaled>
RNNTLAB_HOST_DEVICE Value one() {
  return {1.0F, 0};
}

RNNTLAB_HOST_DEVICE Scaled not_a_number() { return {NAN, 0}; }
RNNTLAB_HOST_DEVICE bool is_nan(Scaled x) { return std::isnan(x.mantissa); }
RNNTLAB_HOST_DEVICE bool is_zero(Scaled x) { return x.exponent <= -kExponentLimit; }

/// 2^exponent for exponents up to 127; exactly 0 below -126.
RNNTLAB_HOST_DEVICE float power_of_two(std::int32_t exponent) {
  return same_bits<float>(larger(exponent + 127, 0) << 23);
}

/// exp(x + correction), where the correction holds what rounding took from x.
RNNTLAB_HOST_DEVICE Scaled from_log(float x, float correction = 0) {
  constexpr float kLog2ERemainder = 1.925963033500011e-8F;
  constexpr float kRounder = 12582912.0F;  // 1.5 * 2^23: adding it leaves the nearest integer in the low bits.
  const float bounded = larger_or_nan(x, -kLogLimit);
  const float rounded = fmaf(bounded, kLog2E, kRounder);
  float fraction = fmaf(bounded, kLog2ERemainder, fmaf(bounded, kLog2E, kRounder - rounded));
  if (correction != 0 && x >= -kLogLimit) fraction = fmaf(correction, kLog2E, fraction);
  // Past the limit this product overflows, and 0 times it is NaN. On a GPU that is cheaper than a test.
  fraction = fmaf(bounded * (FLT_MAX / (1.001F * kLogLimit)), 0, fraction);
  // The low 22 bits, with their sign. Taking no more keeps a NaN's exponent small enough to add.
  const std::int32_t exponent = static_cast<std::int32_t>(same_bits<std::uint32_t>(rounded) << 10U) >> 10;
  return {fast_exp2(fraction), x < -kLogLimit ? kZeroExponent : exponent};
}

RNNTLAB_HOST_DEVICE Scaled from_wide_log(double x) {
  const auto rounded = static_cast<float>(x);
  return from_log(rounded, static_cast<float>(x - rounded));
}

RNNTLAB_HOST_DEVICE Scaled operator*(Scaled a, Scaled b) {
  return {a.mantissa * b.mantissa, larger(a.exponent + b.exponent, kZeroExponent)};
}

/// How a node's probability divides between its blank arc and its label arc. It holds the smaller fraction, negated
/// if that is the label's, because a fraction near 1 would round the other arc away.
struct Share {
  float signed_minority;
};

template <class Value>
struct Merged {
  Value sum;
  Share share;
};

RNNTLAB_HOST_DEVICE Merged<Scaled> merge(Scaled blank, Scaled label) {
  const std::int32_t exponent = larger(blank.exponent, label.exponent);
  const float blank_part = blank.mantissa * power_of_two(blank.exponent - exponent);
  const float label_part = label.mantissa * power_of_two(label.exponent - exponent);
  const float sum = blank_part + label_part;
  return {{sum, exponent}, {fast_divide(blank_part <= label_part ? blank_part : -label_part, sum)}};
}

RNNTLAB_HOST_DEVICE Scaled operator+(Scaled a, Scaled b) { return merge(a, b).sum; }

RNNTLAB_HOST_DEVICE ArcPair<float> split(float occupancy, Share share) {
  const float minor = occupancy * fabsf(share.signed_minority);
#ifdef __CUDA_ARCH__
  const float major = fmaf(-occupancy, fabsf(share.signed_minority), occupancy);  // So as not to wait for `minor`.
#else
  const float major = occupancy - minor;
#endif
  const bool label_is_minor = same_bits<std::int32_t>(share.signed_minority) < 0;
  return {label_is_minor ? major : minor, label_is_minor ? minor : major};
}

/// Brings the mantissa back to [1, 2), and pins exponents past the limits so that they cannot drift or wrap.
RNNTLAB_HOST_DEVICE Scaled renormalised(Scaled x) {
  const std::int32_t shift = ((same_bits<std::int32_t>(x.mantissa) >> 23) & 0xFF) - 127;
  const Scaled result{x.mantissa * power_of_two(-shift), x.exponent + shift};
  if (result.exponent > kExponentLimit) return not_a_number();
  return {result.mantissa, is_zero(result) ? kZeroExponent : result.exponent};
}

/// part / whole, for a part no greater than the whole.
RNNTLAB_HOST_DEVICE float fraction_of(Scaled part, Scaled whole) {
  return fast_divide(part.mantissa, whole.mantissa) * power_of_two(part.exponent - whole.exponent);
}

RNNTLAB_HOST_DEVICE double to_log(Scaled x) {
  constexpr double kLn2 = 0.6931471805599453;
  return log(static_cast<double>(x.mantissa)) + x.exponent * kLn2;
}

}  // namespace rnntlab::core
