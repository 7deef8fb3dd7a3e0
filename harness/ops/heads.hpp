#pragma once

#include <atomic>
#include <cmath>
#include <mutex>

#include "harness/cases/op.hpp"

// What the operations that include a linear layer have in common.
namespace rnntlab::harness {

/// What the model that the harness makes up has learnt. Each operation's models say what these mean for it.
enum class ModelKind { kUntrained, kTrained, kDecoys, kCertain, kCertainWithOffset, kOverflowed };

ModelKind model_kind(const CaseSpec& spec);

/// The hidden size, the model, and the parameters' type, and then those given.
std::vector<Axis> head_axes(const std::vector<Axis>& more);

constexpr const char* kTf32Help = "Whether float32 products may use TF32";

void set_parameter_types(const CaseSpec& spec, api::Call& call);

/// A backend may round float32 parameters to the states' type, so they hold only values that it would not change.
RowSource parameter_rows(const Batch& batch, std::size_t input, std::function<void(int v, float* row)> fill);

/// Zeros if the case has none.
reference::Row read_bias(const Batch& batch);

// Errors. A *spread* is the root of the summed squares of the largest errors that some independent roundings can make.

/// A bound is this many spreads. A rounding error's deviation is under 0.6 of its largest size, so this is about seven
/// deviations at the least.
constexpr double kSpreadsInBound = 4;
constexpr double kFloatRoundoff = 0x1p-24;

/// Gradients underflow after they are weighted, and no weight pattern has a smaller weight, but for 0.
constexpr double kSmallestWeight = 0.25;

/// The error of a float32 sum, as a share of its terms' magnitudes. Tensor cores cut a sum off after every 16 terms,
/// and those errors all have one sign.
inline double sum_roundoff(double terms) { return kFloatRoundoff * (kSpreadsInBound * std::sqrt(terms) + terms / 8); }

bool may_use_tf32(const CaseSpec& spec);

/// Of a value that is rounded to be an operand of a product, as a share of it.
double operand_roundoff(const CaseSpec& spec);

/// A bound is NaN only where an input is infinite, and nothing can then be said.
inline reference::Row without_nan(const reference::Row& bounds) {
  constexpr double kUnbounded = 1e30;
  return (bounds < kUnbounded).select(bounds, kUnbounded);
}

/// Values and their bounds, which are solved for each grade when they are first wanted.
template <class Solved>
class ByGrade {
 public:
  explicit ByGrade(std::function<Solved(Grade)> solve) : solve_(std::move(solve)) {}

  const Solved& operator[](Grade grade) const {
    Graded& graded = grade == Grade::kStrict ? strict_ : float32_;
    std::call_once(graded.once, [&] {
      graded.solved = solve_(grade);
      graded.is_solved = true;
    });
    return graded.solved;
  }

  /// For the values, which are the same at both.
  const Solved& any() const { return (*this)[float32_.is_solved ? Grade::kFloat32 : Grade::kStrict]; }

 private:
  struct Graded {
    std::once_flag once;
    std::atomic<bool> is_solved = false;
    Solved solved;
  };

  std::function<Solved(Grade)> solve_;
  mutable Graded strict_;
  mutable Graded float32_;
};

}  // namespace rnntlab::harness

template <>
inline constexpr std::array<std::string_view, 6> rnntlab::kNames<rnntlab::harness::ModelKind>{
    "untrained", "trained", "decoys", "certain", "certain-offset", "overflowed"};
