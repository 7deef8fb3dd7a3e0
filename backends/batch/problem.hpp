#pragma once

#include "api/kernel.hpp"

namespace rnntlab::core {

/// A checked call of a loss over one tensor of scores, decoded once for its kernels. Each operation's description says
/// what the tensors and options mean.
struct LatticeProblem {
  Layout layout = Layout::kDense;
  InputKind input = InputKind::kLogits;
  ElementType element_type = ElementType::kFloat32;

  std::int64_t utterances = 0;
  std::int64_t frames = 0;   ///< In a packed layout this is only a bound,
  std::int64_t columns = 0;  ///< and so is this.
  std::int64_t classes = 0;
  std::int64_t packed_cells = 0;
  std::int64_t packed_labels = 0;

  std::int64_t blank = 0;
  float fastemit_lambda = 0;
  float clamp = 0;
  float delay_penalty = 0;
  bool zero_infinity = false;
  bool has_normalised_log_probs = false;  ///< A caller's log-probs need not be, but those that we make are.

  /// For solving some utterances of a batch again. One with a bad length then keeps its cost, status and gradient, and
  /// no padding is written. Only gathered float32 log-probs take it, with no weights, clamp or FastEmit.
  bool is_partial = false;

  const void* scores = nullptr;
  IndexArray labels;
  IndexArray frame_lengths;
  IndexArray label_lengths;
  const float* weights = nullptr;
  int weight_stride = 1;

  float* costs = nullptr;
  void* gradients = nullptr;  ///< Null unless this pass writes them.
  UtteranceStatus* statuses = nullptr;
  Alignment alignment;

  void* workspace = nullptr;
  void* stream = nullptr;
  PhaseObserver* observer = nullptr;

  std::int64_t cells() const { return is_packed(layout) ? packed_cells : utterances * frames * columns; }
  BatchCounts counts() const {
    return is_packed(layout) ? BatchCounts::packed(utterances, packed_labels + utterances, packed_cells)
                             : BatchCounts::padded(utterances, frames, columns);
  }
  std::int64_t row_width() const { return is_gathered(layout) ? 2 : classes; }
};

}  // namespace rnntlab::core
