#include "reference/joiner.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "reference/log_math.hpp"

namespace rnntlab::reference {

Grid logit_gradients(const Joiner& joiner, const JoinerUtterance& utterance, const JoinerLattice& lattice,
                     const JoinedCells& block) {
  Grid gradients = block.probabilities();
  for (int row = 0; row < gradients.rows(); ++row) {
    const auto [t, u] = block.cells[row];
    const auto posterior = [&, t = t, u = u](int factor) {
      return (factor == kLabelFactor ? 1 + joiner.fastemit_lambda : 1) * lattice.posteriors[factor](t, u);
    };
    gradients.row(row).head(joiner.tokens()) *= posterior(kBlankFactor) + posterior(kLabelFactor);
    gradients.row(row).tail(joiner.durations) *= lattice.occupancy({t, u});
    for (int factor = 0; factor < std::ssize(lattice.posteriors); ++factor) {
      if (const int v = class_of_factor(joiner, utterance, factor, u); v >= 0) gradients(row, v) -= posterior(factor);
    }
  }
  auto of_tokens = gradients.leftCols(joiner.tokens());
  if (joiner.clamp > 0) of_tokens = of_tokens.min(joiner.clamp).max(-joiner.clamp);
  return gradients;
}

ValueAndSlope activate(Activation activation, double x) {
  const auto logistic = [x] { return (1 + std::tanh(x / 2)) / 2; };
  const auto rectified = [x](double leak) { return x > 0 ? ValueAndSlope{x, 1} : ValueAndSlope{leak * x, leak}; };
  switch (activation) {
    case Activation::kRelu: return x == -kInfinity ? ValueAndSlope{0, 0} : rectified(0);
    case Activation::kLeakyRelu: return rectified(0.01);
    case Activation::kTanh: return {std::tanh(x), std::pow(std::cosh(x), -2)};
    case Activation::kSigmoid: return {logistic(), logistic() * (1 - logistic())};
    case Activation::kSilu: return {x * logistic(), logistic() + x * logistic() * (1 - logistic())};
    case Activation::kGelu: {
      const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
      return {x * below, below + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi)};
    }
    case Activation::kIdentity: break;
  }
  return {x, 1};
}

std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::uint64_t key) {
  constexpr std::uint64_t kWord = std::uint64_t{1} << 32U;
  const auto word = [](std::uint64_t value) { return static_cast<std::uint32_t>(value % kWord); };
  for (std::uint64_t round = 0; round < 7; ++round) {
    const std::uint64_t a = counter[0] * std::uint64_t{3528531795};
    const std::uint64_t b = counter[2] * std::uint64_t{3449720151};
    counter = {word(b / kWord) ^ counter[1] ^ word(key + round * 2654435769), word(b),
               word(a / kWord) ^ counter[3] ^ word(key / kWord + round * 3144134277), word(a)};
  }
  return counter;
}

double dropout_factor(const Joiner& joiner, int n, int t, int u, int k) {
  if (joiner.dropout == 0) return 1;
  const auto word = [](int value) { return static_cast<std::uint32_t>(value); };
  const std::uint32_t two_draws = philox({word(k / 8), word(u), word(t), word(n)}, joiner.seed)[k % 8 / 2];
  const std::uint32_t draw = k % 2 == 0 ? two_draws % 65536 : two_draws / 65536;
  return draw < std::min(std::round(joiner.dropout * 65536), 65535.0) ? 0 : 1 / (1 - joiner.dropout);
}

JoinedCells::JoinedCells(const Joiner& joiner, const JoinerUtterance& utterance, std::span<const Cell> block)
    : cells(block),
      sums(std::ssize(block), joiner.weight.cols()),
      hidden(sums.rows(), sums.cols()),
      slopes(sums.rows(), sums.cols()),
      log_probs(sums.rows(), joiner.weight.rows()) {
  for (int row = 0; row < sums.rows(); ++row) {
    const auto [t, u] = cells[row];
    for (int k = 0; k < sums.cols(); ++k) {
      sums(row, k) = utterance.encoder(t, k) + utterance.predictor(u, k);
      const auto [value, slope] = activate(joiner.activation, sums(row, k));
      const double factor = dropout_factor(joiner, utterance.index, t, u, k);
      hidden(row, k) = value * factor;
      slopes(row, k) = slope * factor;
    }
  }
  logits = hidden.matrix() * joiner.weight.matrix().transpose();
  logits.rowwise() += joiner.bias.transpose();
  for (int row = 0; row < sums.rows(); ++row) {
    for (const auto& [first, count] : {std::pair(0, joiner.tokens()), std::pair(joiner.tokens(), joiner.durations)}) {
      if (count == 0) continue;
      const auto own = logits.row(row).segment(first, count);
      // A row of -inf tokens is no mask here, since an infinite hidden value can make one.
      const bool has_no_token = first == 0 && (own == -kInfinity).all();
      const Normaliser normaliser = has_no_token ? Normaliser{kNan, kNan} : Normaliser::of(own.transpose());
      log_probs.row(row).segment(first, count) = (own - normaliser.maximum) - normaliser.log_sum;
    }
  }
}

Grid JoinedCells::probabilities() const {
  // Eigen's own exp does not give exactly 0 for a masked class.
  return log_probs.unaryExpr([](double log_prob) { return std::exp(log_prob); });
}

void for_each_block(const Joiner& joiner, const JoinerUtterance& utterance, std::span<const Cell> cells,
                    const std::function<InOrder(const JoinedCells&)>& work) {
  // A block needs enough rows to be worth reading the weight for, and should otherwise stay in the cache.
  const std::int64_t rows =
      std::clamp<std::int64_t>(std::max((1 << 16) / joiner.weight.rows(), joiner.weight.cols() / 4), 8, 256);
  const std::int64_t count = std::ssize(cells);
  constexpr std::int64_t kParallelProducts = 1 << 23;
#pragma omp parallel for ordered schedule(dynamic) if (count > kParallelProducts / joiner.weight.size())
  for (std::int64_t first = 0; first < count; first += rows) {
    const JoinedCells block(joiner, utterance, cells.subspan(first, std::min(rows, count - first)));
    const InOrder finish = work(block);
#pragma omp ordered
    if (finish) finish();
  }
}

int class_of_factor(const Joiner& joiner, const JoinerUtterance& utterance, int factor, int u) {
  if (factor == kLabelFactor) return u < std::ssize(utterance.labels) ? utterance.labels[u] : -1;
  return factor == kBlankFactor ? joiner.blank : joiner.tokens() + factor - kFirstExtraFactor;
}

JoinerLattice solve_lattice(const Joiner& joiner, const JoinerUtterance& utterance, double negligible) {
  const int frames = static_cast<int>(utterance.encoder.rows());
  const int labels = static_cast<int>(utterance.labels.size());
  std::vector<Cell> cells;
  for (int t = 0; t < frames; ++t) {
    for (int u = 0; u <= labels; ++u) {
      if (utterance.variant.keeps(t, u)) cells.push_back({t, u});
    }
  }
  JoinerLattice lattice;
  lattice.largest_log_probs = Row::Constant(joiner.bias.size(), -kInfinity);
  std::vector<Grid> log_probs(utterance.variant.factors(), Grid::Zero(frames, labels + 1));
  for_each_block(joiner, utterance, cells, [&](const JoinedCells& block) -> InOrder {
    Row largest = block.log_probs.row(0).transpose();
    for (int row = 0; row < block.log_probs.rows(); ++row) {
      const auto [t, u] = block.cells[row];
      for (int factor = 0; factor < std::ssize(log_probs); ++factor) {
        if (const int v = class_of_factor(joiner, utterance, factor, u); v >= 0)
          log_probs[factor](t, u) = block.log_probs(row, v);
      }
      largest = largest.max(block.log_probs.row(row).transpose());
    }
    return [&lattice, largest] { lattice.largest_log_probs = lattice.largest_log_probs.max(largest); };
  });

  static_cast<FactorSolution&>(lattice) = solve_factors(utterance.variant, log_probs);
  for (const Cell cell : cells) {
    if (lattice.occupancy(cell) > negligible) lattice.occupied_cells.push_back(cell);
  }
  return lattice;
}

JoinerSolution solve_joiner(const Joiner& joiner, const JoinerUtterance& utterance, const JoinerLattice& lattice,
                            const GradientObserver& observer) {
  const auto zeros_like = [](const Grid& grid) -> Grid { return Grid::Zero(grid.rows(), grid.cols()); };
  JoinerSolution solution{lattice.cost, zeros_like(utterance.encoder), zeros_like(utterance.predictor),
                          zeros_like(joiner.weight), Row::Zero(joiner.bias.size())};
  for_each_block(joiner, utterance, lattice.occupied_cells, [&](const JoinedCells& block) -> InOrder {
    const Grid by_logit = logit_gradients(joiner, utterance, lattice, block);
    const Grid by_hidden = by_logit.matrix() * joiner.weight.matrix();
    return [&solution, cells = block.cells, by_sum = Grid(by_hidden * block.slopes),
            by_weight = Grid(by_logit.matrix().transpose() * block.hidden.matrix()),
            by_bias = Row(by_logit.colwise().sum().transpose()),
            observed = observer ? observer(block, by_logit, by_hidden) : InOrder()] {
      for (int row = 0; row < by_sum.rows(); ++row) {
        solution.encoder_gradient.row(cells[row].t) += by_sum.row(row);
        solution.predictor_gradient.row(cells[row].u) += by_sum.row(row);
      }
      solution.weight_gradient += by_weight;
      solution.bias_gradient += by_bias;
      if (observed) observed();
    };
  });
  return solution;
}

}  // namespace rnntlab::reference
