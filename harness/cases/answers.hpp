#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include "harness/cases/input_shape.hpp"
#include "reference/solution.hpp"

namespace rnntlab::harness {

/// A gradient bound above this would let a badly wrong kernel through, so the case proves nothing.
constexpr double kInconclusiveBound = 0.05;

/// An error of up to this many times its bound is called imprecise, and a larger one wrong.
constexpr double kImpreciseRatio = 4;

/// How far one utterance's results may lie from the reference's.
struct Tolerance {
  double cost = 0;
  double gradient = 0;  ///< Before the rounding of the output type.
  bool inconclusive = false;
  /// kImpreciseRatio for a gradient, or less where that many times the bound would be a gross error.
  double imprecise_ratio = 1;
  /// Every likely path crosses a mask, so no grade applies: the cost need only be near, and the gradient a number.
  bool crosses_masks = false;
  /// Those masks are so low that a backend may take them for impossible, and answer with a higher cost or +inf.
  bool may_be_impossible = false;
  double cost_shortfall = 0;  ///< A cost may lie this much further below the reference's than above it.
  /// The largest value that the backward may keep in the element type on its way to the gradients. If that overflows,
  /// as it can under a loss scale, any of them may be infinite or NaN.
  double largest_intermediate = 0;
  double report = 0;   ///< For each value of a report that is judged.
  double padding = 0;  ///< For the gradient of its padding, whatever its weight.

  /// Sets `inconclusive` and `imprecise_ratio` from the widest bound on the gradient of a score.
  void judge_width(double widest) {
    inconclusive = !(widest <= kInconclusiveBound);
    imprecise_ratio = std::min(kImpreciseRatio, kInconclusiveBound / widest);
  }
};

/// What the identities need of one row of a backend's gradient. The gradient is too large to keep, and these are not.
using RowTerms = std::array<float, 2>;

/// A sum over one utterance's gradient whose value is known without the reference. It catches a small bias that each
/// element of a diffuse gradient hides.
struct Identity {
  const char* subject;  ///< Such as "blank gradients at t". A message adds "=" and the index.
  int index;
  double sum;
  double wanted;       ///< With a weight of 1.
  std::int64_t terms;  ///< How many elements of the sum may each have been rounded to 0.
};

/// One utterance's part of each tensor of Role::kAlignmentDetail, padding included.
using PathDetails = std::map<std::string, std::vector<float>>;

/// In a detail, padding is -1 or NaN.
inline bool is_all_padding(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return value == -1 || std::isnan(value); });
}

/// What an operation's reference says about one batch, and how near a backend must come. Every figure is for a weight
/// of 1; Oracle applies the weights. `input` is a place in Batch::inputs. Calls come from several threads.
class Answers {
 public:
  virtual ~Answers() = default;

  /// +inf without a path; NaN if an input that the utterance uses is NaN or +inf.
  virtual double cost(std::int64_t n) const = 0;

  /// A live row of the gradient of utterance `place.n`, whose cost is finite. `row` comes sized. For an input that the
  /// batch shares, this is the one utterance's part of the sum.
  virtual void gradient(std::size_t input, const RowPlace& place, reference::Row& row) const = 0;

  /// For an utterance whose cost is finite.
  virtual Tolerance tolerance(std::int64_t n, Grade grade) const = 0;

  /// For an operation whose gradients differ in scale: what multiplies Tolerance::gradient in each element of a row.
  virtual bool has_element_bounds() const { return false; }
  virtual reference::Row element_bounds(std::size_t /*input*/, const RowPlace& /*place*/, Grade /*grade*/) const {
    throw std::logic_error("one bound serves all elements");
  }

  /// No element of the utterance's gradient is larger than this. It tells when a right f16 gradient may be infinite.
  virtual double largest_gradient(std::size_t input, std::int64_t n) const = 0;

  /// Whether a cost of NaN must leave a gradient that is not finite, in any backend. A loss scaler sees nothing else.
  /// That suits inputs which overflow in the course of training.
  virtual bool must_show_overflow() const { return false; }

  /// Whether the batch has costs by a formula that needs no lattice.
  virtual bool has_closed_form() const { return false; }
  virtual double closed_form_cost(std::int64_t /*n*/) const { throw std::logic_error("there is no closed form"); }

  /// Whether each row's sum is checked too. That suits the gradient of a softmax, whose many terms are each too small
  /// to fail.
  virtual bool has_row_sums(std::size_t /*input*/) const { return false; }

  /// `row` is as a backend wrote it, in a gathered layout if `gathered`. `terms_at` gives back what `terms_of` gave.
  virtual bool has_identities(std::size_t /*input*/) const { return false; }
  virtual RowTerms terms_of(std::size_t /*input*/, const RowPlace& /*place*/, std::span<const float> /*row*/,
                            bool /*gathered*/) const {
    return {};
  }
  virtual std::vector<Identity> identities(std::size_t /*input*/, std::int64_t /*n*/,
                                           const std::function<RowTerms(int t, int u)>& /*terms_at*/) const {
    return {};
  }

  /// For a report whose first axis is N: utterance n's part, padding included. It is empty for a report that is not
  /// judged. Each value may be off by Tolerance::report.
  virtual reference::Row report(std::string_view /*name*/, std::int64_t /*n*/) const { return {}; }

  /// For an operation that aligns: the best path's log-probability, and how far a backend's may lie from it. Given a
  /// frame for each label, only paths that first emit it there count.
  virtual double best_path(std::int64_t /*n*/, const int* /*first_frames*/) const {
    throw std::logic_error("the reference does not align");
  }
  virtual double path_bound(std::int64_t /*n*/, double /*best*/) const { return 0; }

  /// What is wrong with the details of a best path, if anything. Its frames have been found right.
  virtual std::optional<std::string> fault_in_details(std::int64_t /*n*/, const std::vector<int>& /*frames*/,
                                                      const PathDetails& /*details*/) const {
    return std::nullopt;
  }
};

}  // namespace rnntlab::harness
