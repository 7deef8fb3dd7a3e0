#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "reference/factors.hpp"

// A transducer's joiner and its loss, in float64. It rounds nothing, and every cell enters the cost.
namespace rnntlab::reference {

enum class Activation { kRelu, kTanh, kSigmoid, kGelu, kSilu, kLeakyRelu, kIdentity };

struct ValueAndSlope {
  double value;
  double slope;
};

ValueAndSlope activate(Activation activation, double x);

/// logits(t, u) = weight * dropout(activation(encoder(t) + predictor(u))) + bias.
struct Joiner {
  Grid weight;  ///< (V, H)
  Row bias;     ///< (V)
  int blank = 0;
  Activation activation = Activation::kRelu;
  double dropout = 0;
  std::uint64_t seed = 0;
  double fastemit_lambda = 0;
  double clamp = 0;   ///< If positive, limits the gradient of each token's logit.
  int durations = 0;  ///< The last classes, which have a softmax of their own.

  int tokens() const { return static_cast<int>(weight.rows()) - durations; }
};

struct JoinerUtterance {
  int index = 0;   ///< Its place in the batch, on which its dropout mask depends.
  Grid encoder;    ///< (frames, H)
  Grid predictor;  ///< (labels + 1, H)
  std::vector<int> labels;
  Variant variant = {};
};

struct Cell {
  int t;
  int u;
};

/// The joiner at some cells, with a row for each. Only a block of cells is ever held, so any lattice fits in memory.
struct JoinedCells {
  JoinedCells(const Joiner& joiner, const JoinerUtterance& utterance, std::span<const Cell> block);

  Grid probabilities() const;

  std::span<const Cell> cells;
  Grid sums;  ///< Of the encoder and the predictor.
  Grid hidden;
  Grid slopes;  ///< Of each hidden value, with respect to its sum.
  Grid logits;
  Grid log_probs;
};

/// Work on blocks runs on several threads. It returns what must then be done for one block at a time, in their order.
using InOrder = std::function<void()>;

void for_each_block(const Joiner& joiner, const JoinerUtterance& utterance, std::span<const Cell> cells,
                    const std::function<InOrder(const JoinedCells&)>& work);

/// The class that gives a factor in column u, or -1 if there is none.
int class_of_factor(const Joiner& joiner, const JoinerUtterance& utterance, int factor, int u);

struct JoinerLattice : FactorSolution {
  Row largest_log_probs;  ///< Of each class, in any cell.
  /// Those that enter the gradients, frame by frame. There are none unless the cost is finite.
  std::vector<Cell> occupied_cells;

  double occupancy(Cell cell) const {
    return posteriors[kBlankFactor](cell.t, cell.u) + posteriors[kLabelFactor](cell.t, cell.u);
  }
};

/// A cell counts as occupied if its occupancy is above `negligible`.
JoinerLattice solve_lattice(const Joiner& joiner, const JoinerUtterance& utterance, double negligible = 0);

/// A row for each of the block's cells.
Grid logit_gradients(const Joiner& joiner, const JoinerUtterance& utterance, const JoinerLattice& lattice,
                     const JoinedCells& block);

/// The gradients are shaped like the inputs, and are zeros unless the cost is finite.
struct JoinerSolution {
  double cost = 0;
  Grid encoder_gradient;
  Grid predictor_gradient;
  Grid weight_gradient;
  Row bias_gradient;
};

/// Is shown each block, with the gradients of its logits and of its hidden values.
using GradientObserver = std::function<InOrder(const JoinedCells&, const Grid& by_logit, const Grid& by_hidden)>;

JoinerSolution solve_joiner(const Joiner& joiner, const JoinerUtterance& utterance, const JoinerLattice& lattice,
                            const GradientObserver& observer = {});

inline JoinerSolution solve_joiner(const Joiner& joiner, const JoinerUtterance& utterance) {
  return solve_joiner(joiner, utterance, solve_lattice(joiner, utterance));
}

/// Philox4x32 with seven rounds (Salmon et al., 2011), from which the dropout mask is drawn.
std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::uint64_t key);

/// What dropout multiplies hidden value k of cell (t, u) by, in utterance n.
double dropout_factor(const Joiner& joiner, int n, int t, int u, int k);

}  // namespace rnntlab::reference
