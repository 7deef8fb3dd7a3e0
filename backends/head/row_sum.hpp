#pragma once

#include <cmath>

#include "gpu/ptx/arithmetic.hpp"
#include "rows/normaliser.hpp"

// A *head* is a linear layer whose logits go into a softmax. This folder has what the losses that fuse with one share.
//
// Its logits are in base 2, which means multiplied by log2(e), since that is the exponential that a GPU has.
namespace rnntlab::head {

RNNTLAB_HOST_DEVICE float base2_logit(float product, float base2_bias, float scale = 1) {
  return product * (scale * core::kLog2E) + base2_bias;
}

/// The sum of 2^logit over some of a row's logits is (1 + rest) * 2^maximum. A class that is nearly certain has a
/// gradient of about -rest, which a float that held the whole sum would round away. NaN or +inf makes the rest NaN.
struct alignas(8) RowSum {
  float maximum = core::kLowestMaximum;
  float rest = -1;

  friend RNNTLAB_HOST_DEVICE RowSum operator+(RowSum a, RowSum b) {
    const RowSum high = a.maximum >= b.maximum ? a : b;
    const RowSum low = a.maximum >= b.maximum ? b : a;
    return {high.maximum, high.rest + (1 + low.rest) * core::fast_exp2(low.maximum - high.maximum)};
  }

  /// A function from a logit to its natural log-prob. A row with no finite logit gives NaN, as log_softmax does. An
  /// infinite hidden value can make one.
  RNNTLAB_HOST_DEVICE auto log_probs() const {
    constexpr float kLn2 = 0.69314718F;
    return [largest = maximum, log_sum = log1pf(rest)](float logit) { return (logit - largest) * kLn2 - log_sum; };
  }
};

}  // namespace rnntlab::head
