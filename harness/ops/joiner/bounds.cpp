#include "harness/ops/joiner/bounds.hpp"

#include <algorithm>
#include <cmath>

#include "harness/ops/heads.hpp"
#include "harness/ops/joiner/lattice_errors.hpp"

// Errors are carried as spreads from the hidden values to the logits, the arcs and the posteriors. There they become a
// bound on each logit's gradient, which the backward's products then add up in absolute value.
//
// Some allowances are absolute, such as the tolerance. A model that is nearly certain has gradients that are smaller
// than they are, and any kernel would pass. So those allowances shrink with the utterance's *magnitude*, which is the
// summed magnitude of its logit gradients. What remains is the few units of 2^-24 that float32's log_softmax loses.
namespace rnntlab::harness::joining {
namespace {

using reference::Activation;
using reference::Grid;
using reference::InOrder;
using reference::JoinedCells;
using reference::Row;

/// Below this magnitude the absolute allowances for rounding shrink in proportion.
constexpr double kLeastOrdinaryMagnitude = 1.0 / 16;
/// What a kernel may leave out shrinks no further than at this magnitude.
constexpr double kLeastMagnitude = 1e-6;
/// No activation is steeper than GELU, and none dips lower between its ends than SiLU.
constexpr double kSteepestSlope = 1.13;
constexpr double kDeepestDip = 0.28;

Grid product(const Grid& left, const Grid& right) { return left.matrix() * right.matrix(); }
Grid transposed_product(const Grid& left, const Grid& right) { return left.matrix().transpose() * right.matrix(); }

class Bounder {
 public:
  Bounder(const reference::Joiner& joiner, const reference::JoinerUtterance& utterance,
          const reference::JoinerLattice& lattice, const Allowance& allowance)
      : joiner_(joiner),
        utterance_(utterance),
        lattice_(lattice),
        allowance_(allowance),
        curve_(joiner.activation == Activation::kRelu || joiner.activation == Activation::kLeakyRelu ||
                       joiner.activation == Activation::kIdentity
                   ? 0
                   : 1 / (1 - joiner.dropout)),
        weight_sizes_(joiner.weight.abs()),
        largest_weights_(weight_sizes_.colwise().maxCoeff().transpose()),
        arc_spreads_(zeros_like(lattice.posteriors)),
        softmaxes_{{0, joiner.tokens(), 0, reference::kFirstExtraFactor}} {
    if (joiner.durations > 0)
      softmaxes_.push_back({joiner.tokens(), joiner.durations, reference::kFirstExtraFactor,
                            reference::kFirstExtraFactor + joiner.durations});
  }

  BoundedSolution solve() {
    for_each_block(joiner_, utterance_, lattice_.occupied_cells, [&](const JoinedCells& block) -> InOrder {
      return [this, sum = logit_gradients(joiner_, utterance_, lattice_, block).abs().sum()] { magnitude_ += sum; };
    });
    for_each_block(joiner_, utterance_, lattice_.occupied_cells, [&](const JoinedCells& block) {
      for (const Softmax& softmax : softmaxes_) find_arc_spreads(block, softmax);
      return InOrder();
    });
    posterior_spreads_ = posterior_spreads(lattice_, arc_spreads_);
    result_.bounds = doubt_bounds();
    result_.bounds.cost = cost_bound();
    result_.values = solve_joiner(joiner_, utterance_, lattice_,
                                  [&](const JoinedCells& block, const Grid& by_logit, const Grid& by_hidden) {
                                    return bound_gradients(block, by_logit, by_hidden);
                                  });
    return std::move(result_);
  }

 private:
  /// The tokens or the durations: some classes, and the factors that they give.
  struct Softmax {
    int first_class;
    int classes;
    int first_factor;
    int end_factor;

    Grid part_of(const Grid& grid) const { return grid.middleCols(first_class, classes); }
  };

  /// Counted from the softmax's first class. Only for a factor that has a posterior.
  int class_in(const Softmax& softmax, int factor, int u) const {
    return class_of_factor(joiner_, utterance_, factor, u) - softmax.first_class;
  }
  double absolute_share() const { return std::min(magnitude_ / kLeastOrdinaryMagnitude, 1.0); }
  double left_out_magnitude() const { return allowance_.left_out_share * std::max(magnitude_, kLeastMagnitude); }
  double root_of_hidden_size() const { return std::sqrt(joiner_.weight.cols()); }

  /// The largest error of each hidden value. It also stands for the roundings of the partial sums that the value
  /// enters.
  Grid hidden_errors(const JoinedCells& block) const {
    const double relative =
        allowance_.roundoff + allowance_.step_roundoff + kFloatRoundoff * (4 + root_of_hidden_size());
    const Grid of_sum = (kFloatRoundoff + allowance_.step_roundoff) * block.slopes.abs() + 2 * kFloatRoundoff * curve_;
    // An infinite sum has no rounding. Its hidden value is finite here, as tanh(inf) is.
    const Grid sums = block.sums.isFinite().select(block.sums.abs(), 0);
    return relative * block.hidden.abs() + of_sum * sums + allowance_.underflow;
  }

  /// The spread that each logit gets from its own sum. A masked class has none, however large its logit.
  Grid logit_spreads(const JoinedCells& block, const Grid& probabilities) const {
    const Grid products = (block.logits.rowwise() - joiner_.bias.transpose()).abs();
    const Grid spreads = (kFloatRoundoff * root_of_hidden_size() + allowance_.step_roundoff) * products +
                         (2 * kFloatRoundoff + allowance_.step_roundoff) * block.logits.abs();
    return (probabilities > 0).select(spreads, 0);
  }

  /// What summing a row's exponentials, and keeping their logarithm in float32, adds to each of its log-probs. Adding
  /// that logarithm to the row's maximum would round away the gradient of a class that is nearly certain.
  Row normaliser_spreads(const JoinedCells& block, int row, const Softmax& softmax, const Row& probabilities) const {
    const auto largest = [&](const Grid& grid) {
      return grid.row(row).segment(softmax.first_class, softmax.classes).maxCoeff();
    };
    const double of_logarithm = 2 * std::abs(largest(block.logits) - largest(block.log_probs)) + 4;
    return kFloatRoundoff * (of_logarithm * (1 - probabilities).max(absolute_share()) + std::sqrt(softmax.classes));
  }

  /// A log-prob moves with its logit less the mean logit, so the errors of a class that is nearly certain cancel.
  void find_arc_spreads(const JoinedCells& block, const Softmax& softmax) {
    const Grid all_probabilities = block.probabilities();
    const Grid probabilities = softmax.part_of(all_probabilities);
    const auto weight = joiner_.weight.middleRows(softmax.first_class, softmax.classes);
    const Grid mean_weights = probabilities.matrix() * weight.matrix();
    const Grid hidden = hidden_errors(block);
    const Grid logits = softmax.part_of(logit_spreads(block, all_probabilities));
    for (int row = 0; row < hidden.rows(); ++row) {
      const double of_mean = (probabilities.row(row) * logits.row(row)).square().sum();
      const Row of_normaliser = normaliser_spreads(block, row, softmax, probabilities.row(row).transpose());
      const auto [t, u] = block.cells[row];
      for (int factor = softmax.first_factor; factor < softmax.end_factor; ++factor) {
        if (lattice_.posteriors[factor](t, u) == 0) continue;
        const int v = class_in(softmax, factor, u);
        const double of_hidden = (hidden.row(row) * (weight.row(v) - mean_weights.row(row))).square().sum();
        const double of_logits = of_mean + (1 - 2 * probabilities(row, v)) * std::pow(logits(row, v), 2);
        const double of_rounding = 2 * kFloatRoundoff * std::abs(block.log_probs(row, softmax.first_class + v));
        arc_spreads_[factor](t, u) = std::sqrt(of_hidden + of_logits + std::pow(of_normaliser[v] + of_rounding, 2));
      }
    }
  }

  /// The last term is for inputs that repeat from cell to cell, whose errors all fall one way.
  double cost_bound() const {
    double variance = 0;
    double bias = 0;
    for (std::size_t factor = 0; factor < arc_spreads_.size(); ++factor) {
      variance += (lattice_.posteriors[factor] * arc_spreads_[factor].square()).sum();
      bias += (lattice_.posteriors[factor] * arc_spreads_[factor]).sum();
    }
    return allowance_.lattice_cost + kSpreadsInBound * std::sqrt(variance) + bias;
  }

  /// What the errors of the probabilities and of the posteriors add to one softmax's part of a row's gradient.
  Row softmax_bounds(const JoinedCells& block, int row, const Softmax& softmax, const Row& p, const Row& logits,
                     double of_hidden) const {
    const auto [t, u] = block.cells[row];
    Row log_prob_spreads =
        2 * of_hidden * (1 - p) + logits + (p * logits).sum() + normaliser_spreads(block, row, softmax, p);
    for (int factor = softmax.first_factor; factor < softmax.end_factor; ++factor) {
      if (arc_spreads_[factor](t, u) > 0) log_prob_spreads[class_in(softmax, factor, u)] = arc_spreads_[factor](t, u);
    }
    // Each factor adds its posterior times the probabilities, less its posterior at its own class.
    Row bounds = Row::Zero(softmax.classes);
    const double of_difference =
        std::clamp(kFloatRoundoff * (2 + allowance_.likely_logs), allowance_.lattice_posterior * absolute_share(),
                   allowance_.lattice_posterior);
    for (int factor = softmax.first_factor; factor < softmax.end_factor; ++factor) {
      if (lattice_.posteriors[factor](t, u) == 0) continue;
      const int v = class_in(softmax, factor, u);
      const double scale = factor == reference::kLabelFactor ? 1 + joiner_.fastemit_lambda : 1;
      const double posterior = scale * lattice_.posteriors[factor](t, u);
      Row distances = p;
      distances[v] = 1 - p[v];
      bounds +=
          kSpreadsInBound * (scale * posterior_spreads_[factor](t, u) * distances + posterior * p * log_prob_spreads) +
          allowance_.lattice_posterior * posterior * distances;
      bounds[v] += 2 * of_difference * posterior * p[v];
    }
    return bounds;
  }

  Grid logit_gradient_bounds(const JoinedCells& block, const Grid& hidden, const Grid& gradient_sizes) const {
    const Grid probabilities = block.probabilities();
    const Grid logits = logit_spreads(block, probabilities);
    const auto terms = joiner_.weight.rows() + utterance_.encoder.rows() + utterance_.predictor.rows();
    Grid bounds = (allowance_.roundoff + sum_roundoff(static_cast<double>(terms))) * gradient_sizes +
                  gradient_sizes.min(allowance_.gradient_underflow);
    for (int row = 0; row < bounds.rows(); ++row) {
      const double of_hidden = (hidden.row(row).transpose() * largest_weights_).matrix().norm();
      for (const Softmax& softmax : softmaxes_) {
        const auto own = [&](const Grid& grid) -> Row {
          return grid.row(row).segment(softmax.first_class, softmax.classes).transpose();
        };
        bounds.row(row).segment(softmax.first_class, softmax.classes) +=
            softmax_bounds(block, row, softmax, own(probabilities), own(logits), of_hidden).transpose();
      }
      // A kernel may leave out a cell whose occupancy it takes to be under the tolerance, and may be off by as much.
      const bool is_faint = lattice_.occupancy(block.cells[row]) <= 2 * allowance_.tolerance;
      if (is_faint && gradient_sizes.row(row).sum() <= 2 * left_out_magnitude())
        bounds.row(row) += gradient_sizes.row(row);
    }
    return bounds;
  }

  InOrder bound_gradients(const JoinedCells& block, const Grid& by_logit, const Grid& by_hidden) {
    const Grid hidden = hidden_errors(block);
    const Grid hidden_sizes = block.hidden.abs();
    const Grid sizes = by_logit.abs();
    const Grid logits = logit_gradient_bounds(block, hidden, sizes);
    const double over_batch = sum_roundoff(static_cast<double>(allowance_.summed_cells));
    // A curved activation's slope may come from its rounded value, as 1 - y^2 does, so its error is absolute.
    const Grid slopes = (allowance_.roundoff + 2 * allowance_.step_roundoff) * block.slopes.abs() +
                        (allowance_.roundoff + 2 * allowance_.step_roundoff + 8 * kFloatRoundoff) * curve_;
    const Grid of_hidden = product(logits, weight_sizes_);
    Grid by_sum = of_hidden * (block.slopes.abs() + slopes) + by_hidden.abs() * slopes +
                  by_hidden.abs().min(2 * allowance_.gradient_underflow) * (block.slopes.abs() + curve_);
    Grid by_weight = transposed_product(logits, hidden_sizes + hidden) +
                     transposed_product(sizes, hidden + over_batch * hidden_sizes);
    const double intermediate = std::max(
        (sizes + logits).maxCoeff(), (by_hidden.abs() + of_hidden).maxCoeff() * kSteepestSlope / (1 - joiner_.dropout));
    return [this, intermediate, cells = block.cells, by_sum = std::move(by_sum), by_weight = std::move(by_weight),
            by_bias = Row((logits + over_batch * sizes).colwise().sum().transpose()), largest = logits.maxCoeff()] {
      for (int row = 0; row < by_sum.rows(); ++row) {
        result_.bounds.encoder_gradient.row(cells[row].t) += by_sum.row(row);
        result_.bounds.predictor_gradient.row(cells[row].u) += by_sum.row(row);
      }
      result_.bounds.weight_gradient += by_weight;
      result_.bounds.bias_gradient += by_bias;
      result_.largest_logit_bound = std::max(result_.largest_logit_bound, largest);
      result_.largest_intermediate = std::max(result_.largest_intermediate, intermediate);
    };
  }

  /// A kernel may move as much probability as the tolerance from any paths to any others. That changes a gradient by
  /// at most twice the tolerance times the most that one path can add to it. But in all, it may change the logits'
  /// gradients by only a few times the magnitude that it may leave out.
  reference::JoinerSolution doubt_bounds() const {
    const auto frames = static_cast<double>(utterance_.encoder.rows());
    const auto columns = static_cast<double>(utterance_.predictor.rows());
    const double negligible = 2 * kNegligibleOccupancy * frames * columns * (1 + joiner_.fastemit_lambda);
    const double moved = 2 * allowance_.tolerance * (1 + joiner_.fastemit_lambda) + negligible;
    const double of_cell = 2 * static_cast<double>(softmaxes_.size());
    const double in_all = left_out_magnitude() * (4 + magnitude_) + negligible * of_cell * (frames + columns);
    const double kept = 1 / (1 - joiner_.dropout);
    const auto of_lines = [&](Eigen::Index lines, double cells) -> Grid {
      return (kSteepestSlope * kept * std::min(moved * of_cell * cells, in_all) * largest_weights_)
          .transpose()
          .replicate(lines, 1);
    };

    Row of_class = (frames + columns - 1) * lattice_.largest_log_probs.exp();
    of_class[joiner_.blank] += frames;
    of_class.tail(joiner_.durations) += frames + columns - 1;
    for (const int label : utterance_.labels) of_class[label] += 1;
    Grid largest_hidden(1, joiner_.weight.cols());
    for (int k = 0; k < largest_hidden.cols(); ++k) {
      const auto size_at = [&](double sum) { return std::abs(activate(joiner_.activation, sum).value); };
      const auto encoder = utterance_.encoder.col(k);
      const auto predictor = utterance_.predictor.col(k);
      largest_hidden(0, k) = kept * std::max({kDeepestDip, size_at(encoder.minCoeff() + predictor.minCoeff()),
                                              size_at(encoder.maxCoeff() + predictor.maxCoeff())});
    }
    of_class = (moved * of_class).min(in_all);
    return {0, of_lines(utterance_.encoder.rows(), columns), of_lines(utterance_.predictor.rows(), frames),
            product(of_class, largest_hidden), of_class};
  }

  const reference::Joiner& joiner_;
  const reference::JoinerUtterance& utterance_;
  const reference::JoinerLattice& lattice_;
  const Allowance& allowance_;
  double curve_;  ///< 0 for an activation made of straight lines, and otherwise dropout's scale.
  Grid weight_sizes_;
  Row largest_weights_;  ///< Of each hidden unit, in magnitude.
  FactorGrids arc_spreads_;
  FactorGrids posterior_spreads_;
  std::vector<Softmax> softmaxes_;
  double magnitude_ = 0;
  BoundedSolution result_;
};

}  // namespace

BoundedSolution solve_with_bounds(const reference::Joiner& joiner, const reference::JoinerUtterance& utterance,
                                  const reference::JoinerLattice& lattice, const Allowance& allowance) {
  return Bounder(joiner, utterance, lattice, allowance).solve();
}

}  // namespace rnntlab::harness::joining
