// Errors are carried as spreads from the logits to the softmax and to the occupancies. There they become a bound on
// each logit's gradient, which the backward's products then add up in absolute value.
//
// An error e in the log-prob of one class at one frame moves any occupancy by e times a covariance: that of the two
// events "the path is there". With occupancies a and b, it is at most sqrt(a(1 - a) b(1 - b)). Its squares over one
// frame's classes also sum to at most 2 min(a, 1 - a)^2. Each gives a spread, and the smaller one is used.
#include "harness/ops/linear_ctc/bounds.hpp"
#include "harness/cases/rounding.hpp"
#include "harness/ops/heads.hpp"
#include "harness/ops/lattice_op.hpp"
#include "reference/log_math.hpp"

namespace rnntlab::harness::ctc_head {
namespace {

using reference::Grid;
using reference::Row;

/// Only this many frames' gradients and bounds are held at once.
constexpr int kBlockFrames = 128;

/// A kernel may sum a class's occupancies in fixed point, with this step.
constexpr double kOccupancyStep = 0x1p-30;

/// Some frames, with a column for each class.
struct Frames {
  Grid gradients;
  Grid probabilities;
  Grid occupancies;
  Grid logit_spreads;
  Grid own_spreads;  ///< What a log-prob's own rounding, and its normaliser's, add to it.
};

class Bounder {
 public:
  Bounder(const Batch& batch, std::int64_t n, const Grid& weight, const Row& bias, Grade grade)
      : batch_(batch),
        lengths_(batch.lengths[n]),
        weight_(weight),
        bias_(bias),
        grade_(grade),
        hidden_(read_rows(batch, batch.inputs.front(), n)),
        solved_(hidden_, weight, bias, batch.labels[n], batch.blank),
        term_variances_((term_roundoff() * weight.abs() + rounding_errors(weight)).square()),
        bias_errors_(rounding_errors(bias)),
        uses_(Row::Zero(batch.classes())),
        step_roundoff_(grade == Grade::kFloat32 ? rounding_of(batch.spec.element_type).relative : 0) {
    uses_[batch.blank] = lengths_.labels + 1;
    for (const int label : batch.labels[n]) ++uses_[label];
  }

  BoundedSolution solve() {
    const reference::Solution& lattice = solved_.lattice();
    BoundedSolution result{
        {hidden_, weight_},
        {hidden_, weight_},
        graded_tolerance(lattice.cost(), lattice.largest_log(), lattice.lowest_arc(), lengths_, grade_)};
    Tolerance& tolerance = result.tolerance;
    double cost_variance = 0;
    for_each_block([&](int first, const Frames& frames) {
      result.values.add(hidden_, weight_, first, frames.gradients);
      const Grid variances = frames.logit_spreads.square() + frames.own_spreads.square();
      const Grid in_doubt = frames.occupancies * (1 - frames.occupancies) * variances;
      path_variance_ += in_doubt.sum();
      largest_variance_ += 2 * (frames.occupancies > 0).select(variances, 0).rowwise().maxCoeff().sum();
      const Grid of_cost = frames.gradients.abs() * frames.logit_spreads + frames.occupancies * frames.own_spreads;
      cost_variance += of_cost.square().sum();
      // This is for inputs that repeat from frame to frame, whose errors all fall one way.
      tolerance.cost += of_cost.sum();
    });
    tolerance.cost += kSpreadsInBound * std::sqrt(cost_variance);

    const Grid hidden_sizes = hidden_.abs();
    const Grid weight_sizes = weight_.abs();
    double widest = 0;
    for_each_block([&](int first, const Frames& frames) {
      const Grid bounds = logit_gradient_bounds(frames, tolerance.gradient);
      widest = std::max(widest, bounds.maxCoeff());
      result.bounds.add(hidden_sizes, weight_sizes, first, bounds);
    });
    tolerance.gradient = 1;
    tolerance.judge_width(widest);
    tolerance.largest_intermediate = grade_ == Grade::kFloat32 ? 1 + widest : 0;
    return result;
  }

 private:
  /// It stands for the roundings of the partial sums that a term of a logit enters.
  double term_roundoff() const {
    return kFloatRoundoff * (4 + std::sqrt(weight_.cols())) +
           (may_use_tf32(batch_.spec) ? operand_roundoff(batch_.spec) : 0);
  }

  /// A backend may round float32 parameters to the states' type.
  Grid rounding_errors(const Grid& parameters) const {
    Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> rounded = parameters.cast<float>();
    round_floats(batch_.inputs.front().type, rounded.data(), rounded.size());
    return (rounded.cast<double>() - parameters).abs();
  }

  template <class Visit>
  void for_each_block(const Visit& visit) const {
    for (int first = 0; first < lengths_.frames; first += kBlockFrames)
      visit(first, frames_from(first, std::min(kBlockFrames, lengths_.frames - first)));
  }

  Frames frames_from(int first, int count) const {
    const auto logits = solved_.logits().middleRows(first, count);
    Frames frames{
        solved_.logit_gradients(first, count), Grid(count, logits.cols()), {}, {}, Grid(count, logits.cols())};
    for (int i = 0; i < count; ++i) {
      const Row row = logits.row(i).transpose();
      const auto normaliser = reference::Normaliser::of(row);
      const Row log_probs = (row - normaliser.maximum) - normaliser.log_sum;
      frames.probabilities.row(i) = normaliser.softmax(row).transpose();
      frames.own_spreads.row(i) =
          ((2 * kFloatRoundoff + step_roundoff_) * log_probs.abs() + kFloatRoundoff * (4 + std::sqrt(logits.cols())))
              .transpose();
    }
    frames.occupancies = ((frames.probabilities - frames.gradients).max(0).min(1).rowwise() * uses_.min(1).transpose());

    const double root = std::sqrt(weight_.cols());
    const Grid terms =
        (hidden_.middleRows(first, count).square().matrix() * term_variances_.matrix().transpose()).array().sqrt();
    frames.logit_spreads = (terms.rowwise() + bias_errors_.transpose()) +
                           (kFloatRoundoff * root + step_roundoff_) * (logits.rowwise() - bias_.transpose()).abs() +
                           (2 * kFloatRoundoff + step_roundoff_) * logits.abs();
    // A masked class has no error, however large its logit.
    for (Grid* spreads : {&frames.logit_spreads, &frames.own_spreads}) *spreads = logits.isFinite().select(*spreads, 0);
    return frames;
  }

  /// `of_lattice` is the share of an occupancy that the lattice's own arithmetic may lose.
  Grid logit_gradient_bounds(const Frames& frames, double of_lattice) const {
    const Grid& p = frames.probabilities;
    const Grid& occupancies = frames.occupancies;
    // A log-prob moves with its logit less the mean logit, so the errors of a class that is nearly certain cancel.
    const Grid shares = p * frames.logit_spreads;
    const Grid of_others = (-shares).colwise() + shares.rowwise().sum();
    const Grid of_softmax = p * ((1 - p) * frames.logit_spreads + of_others + frames.own_spreads);
    const Grid of_paths = ((occupancies * (1 - occupancies) * path_variance_).sqrt())
                              .min(occupancies.min(1 - occupancies) * std::sqrt(largest_variance_));

    // An exponential may be rounded once as it is kept, and again as a gradient.
    const auto terms = static_cast<double>(batch_.classes() + batch_.inputs.front().live_rows(batch_.lengths));
    const Grid sizes = frames.gradients.abs();
    const Grid of_rounding = (2 * operand_roundoff(batch_.spec) + sum_roundoff(terms)) * sizes +
                             sizes.min(rounding_of(batch_.spec.element_type).absolute / kSmallestWeight);
    return (kSpreadsInBound * (of_softmax + of_paths) + of_lattice * occupancies + of_rounding).rowwise() +
           kOccupancyStep * uses_.transpose();
  }

  const Batch& batch_;
  Lengths lengths_;
  const Grid& weight_;
  const Row& bias_;
  Grade grade_;
  Grid hidden_;
  reference::LinearCtc solved_;
  Grid term_variances_;  ///< What a hidden value of 1 adds to a logit's squared spread.
  Row bias_errors_;
  Row uses_;              ///< How many of the lattice's states have each class.
  double step_roundoff_;  ///< Of the steps that a fused kernel keeps in float32: the logits and the log-probs.
  double path_variance_ = 0;
  double largest_variance_ = 0;
};

}  // namespace

BoundedSolution solve_with_bounds(const Batch& batch, std::int64_t n, const Grid& weight, const Row& bias,
                                  Grade grade) {
  return Bounder(batch, n, weight, bias, grade).solve();
}

}  // namespace rnntlab::harness::ctc_head
