#pragma once

#include <optional>

#include "api/arena.hpp"
#include "api/kernel.hpp"
#include "head/layer.hpp"
#include "ops/ctc/description.hpp"
#include "ops/linear_ctc/tuning.hpp"

// A linear layer and its CTC loss in one call:
//
//     logits[t,n] = weight * hidden[t,n] + bias        V values
//
// An utterance's paths use only its *own classes*, which are the blank and its labels. So the forward reduces each
// frame to a normaliser and the log-probs of those few classes, and the CTC kernels solve that small problem. The
// gradient of any other logit is just its softmax, which the backward makes from the exponentials that the forward
// summed. The workspace keeps as many of those as its budget allows, and the backward computes the others again.
//
// That is three products when all are kept and four when none are. Nothing is summed before the utterances' weights
// arrive, so any weights, and any loss scale, cost the same.
namespace rnntlab::linear_ctc {

/// A checked call. It has no scores.
struct Problem : head::WithLayer<core::LatticeProblem> {
  core::CtcRows rows{};                          ///< Of the hidden states and their gradient.
  std::optional<std::int64_t> logit_bytes = {};  ///< The memory for logits. By default it is what the budget leaves.

  const void* hidden = nullptr;  ///< (T, N, H)

  void* hidden_gradient = nullptr;

  std::int64_t workspace_budget() const {
    return kWorkspaceBudget + classes * hidden_size * std::int64_t{sizeof(float)};
  }

  /// Whether a workspace's formula should allow for keeping every logit, and not for the whole budget.
  bool has_few_logits() const { return classes <= kFewClasses && !logit_bytes; }
};

// Each device's own. Given a null workspace, `place` only measures it. A build without CUDA defines only the CPU's.
namespace cpu {
void place(const Problem& problem, core::Arena& arena);
void run(const Problem& problem, api::Pass pass);
}  // namespace cpu
namespace cuda {
void place(const Problem& problem, core::Arena& arena);
void run(const Problem& problem, api::Pass pass);
}  // namespace cuda

}  // namespace rnntlab::linear_ctc
