#pragma once

#include <atomic>
#include <cmath>
#include <mutex>

#include "harness/cases/op.hpp"
#include "harness/cases/random.hpp"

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

/// Even within 1 / sqrt(H) of zero, as a new linear layer's is.
void draw_weight_row(Random random, std::int64_t hidden_size, float* row);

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

/// Answers that bound each element of a gradient. A Solution is one utterance's `values` and their `bounds`.
template <class Solution>
class BoundedAnswers : public Answers {
 public:
  void gradient(std::size_t input, const RowPlace& place, reference::Row& row) const final {
    row = row_of(solutions_.any()[place.n].values, input, place);
  }
  bool must_show_overflow() const final { return true; }
  bool has_element_bounds() const final { return true; }
  reference::Row element_bounds(std::size_t input, const RowPlace& place, Grade grade) const final {
    return without_nan(row_of(solution(place.n, grade).bounds, input, place));
  }
  double largest_gradient(std::size_t input, std::int64_t n) const final {
    const GridView gradient = gradient_of(solutions_.any()[n].values, input);
    return gradient.size() == 0 ? 0 : 2 * gradient.abs().maxCoeff();
  }

 protected:
  using Gradients = decltype(Solution::values);
  using GridView = Eigen::Map<const reference::Grid>;

  const Solution& solution(std::int64_t n, Grade grade) const { return solutions_[grade][n]; }

 private:
  virtual std::vector<Solution> solve(Grade grade) const = 0;
  virtual GridView gradient_of(const Gradients& gradients, std::size_t input) const = 0;

  /// Each input's rows run along t or along u, and the other is 0.
  reference::Row row_of(const Gradients& gradients, std::size_t input, const RowPlace& place) const {
    return gradient_of(gradients, input).row(place.t + place.u).transpose();
  }

  ByGrade<std::vector<Solution>> solutions_{[this](Grade grade) { return solve(grade); }};
};

}  // namespace rnntlab::harness

template <>
inline constexpr std::array<std::string_view, 6> rnntlab::kNames<rnntlab::harness::ModelKind>{
    "untrained", "trained", "decoys", "certain", "certain-offset", "overflowed"};
