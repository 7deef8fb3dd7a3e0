#pragma once

#include <memory>

#include "reference/solution.hpp"

// A linear layer and its CTC loss, in float64.
namespace rnntlab::reference {

/// For one utterance, whose logits it holds. `hidden` is (frames, H), and `weight` is (V, H).
class LinearCtc {
 public:
  LinearCtc(const Grid& hidden, const Grid& weight, const Row& bias, std::vector<int> labels, int blank);
  LinearCtc(const LinearCtc&) = delete;
  LinearCtc& operator=(const LinearCtc&) = delete;

  const Solution& lattice() const { return *lattice_; }
  const Grid& logits() const { return logits_; }

  /// A row for each of these frames. They are zeros unless the cost is finite.
  Grid logit_gradients(int first, int count) const;

 private:
  Grid logits_;
  std::unique_ptr<Solution> lattice_;
};

/// Shaped like the inputs.
struct HeadGradients {
  HeadGradients() = default;
  HeadGradients(const Grid& of_hidden, const Grid& of_weight);

  /// Takes the gradients of some frames' logits, from frame `first` on, back through the layer.
  void add(const Grid& of_hidden, const Grid& of_weight, int first, const Grid& by_logit);

  Grid hidden;
  Grid weight;
  Grid bias;  ///< One row.
};

}  // namespace rnntlab::reference
