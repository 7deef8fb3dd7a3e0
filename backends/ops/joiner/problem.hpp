#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "api/count.hpp"
#include "api/layout.hpp"
#include "lattice/general/variant.hpp"
#include "ops/joiner/tuning.hpp"
#include "rnntlab/status.hpp"

// A transducer's joiner and its RNN-T loss in one call:
//
//     hidden[n,t,u] = dropout(activation(encoder[n,t] + predictor[n,u]))      H values
//     logits[n,t,u] = weight * hidden[n,t,u] + bias                           V values
//
// The logits are never stored for the whole batch. The forward reduces each cell's logits to a normaliser and two arcs,
// and the backward computes them again. Both passes leave out cells that cannot matter; selection.hpp says which, and
// why the result is still within the tolerance.
//
// The sum and the activation are computed in float32, and `hidden` is rounded once to the element type. Logits and
// all sums are float32.
namespace rnntlab::joiner {

/// GELU is the exact one, with erf. Leaky ReLU has a slope of 0.01 below zero.
enum class Activation : std::int32_t { kRelu, kTanh, kSigmoid, kGelu, kSilu, kLeakyRelu, kIdentity };

/// A backward needs the problem's inputs, options and workspace as kForward or kBoth left them. Its weights, gradients
/// and stream may differ, and it may be repeated.
enum class Pass { kCosts, kForward, kBackward, kBoth };

/// Summed over the batch.
struct CellCounts {
  std::int64_t live;      ///< Cells inside the lengths of the utterances whose lengths and labels are valid.
  std::int64_t forward;   ///< Cells whose true arcs entered the lattice.
  std::int64_t backward;  ///< Cells in the band that a backward goes through. 0 after Pass::kCosts.
};

/// The caller owns every buffer. All are contiguous, live on the device that runs the problem, and need only the
/// alignment of their element.
struct Problem {
  std::int64_t utterances = 0;   ///< N.
  std::int64_t frames = 0;       ///< T.
  std::int64_t columns = 0;      ///< U = labels + 1.
  std::int64_t hidden_size = 0;  ///< H.
  std::int64_t classes = 0;      ///< V, with the blank and any durations.

  ElementType element_type = ElementType::kFloat32;
  bool float_parameters = false;           ///< The weight and bias are float32. The weight is rounded as it is read.
  bool float_parameter_gradients = false;  ///< Their gradients are float32.
  bool allow_tf32 = false;                 ///< A GPU may round float32 operands of the products to TF32.

  std::int64_t blank = 0;
  Activation activation = Activation::kRelu;
  float dropout = 0;
  /// How far below the true cost a cost may lie. 0 visits every cell. The default follows the element type.
  std::optional<float> tolerance;
  float fastemit_lambda = 0;
  float clamp = 0;  ///< If positive, limits the gradient of each logit before it is weighted.
  bool zero_infinity = false;
  transducer::Variant variant;  ///< With durations, they are the last rows of the weight. It has no HAT or big blanks.
  /// With a width, only the cells (t, ranges[n, t, j]) have arcs.
  std::int64_t range_width = 0;

  const void* encoder = nullptr;        ///< (N, T, H)
  const void* predictor = nullptr;      ///< (N, U, H)
  const void* weight = nullptr;         ///< (V, H)
  const void* bias = nullptr;           ///< (V) Optional.
  IndexArray labels;                    ///< (N, U - 1)
  IndexArray frame_lengths;             ///< (N)
  IndexArray label_lengths;             ///< (N)
  IndexArray ranges;                    ///< (N, T, range_width)
  const std::uint64_t* seed = nullptr;  ///< Needed with dropout. The forward keeps a copy for the backward.
  const float* weights = nullptr;       ///< (N) Multiplies each utterance's gradient. Null means ones.
  int weight_stride = 1;

  float* costs = nullptr;               ///< (N)
  UtteranceStatus* statuses = nullptr;  ///< (N) Optional.
  CellCounts* cell_counts = nullptr;    ///< Optional. The forward writes it.

  // A null gradient marks a frozen input, whose product is then left out.
  void* encoder_gradient = nullptr;
  void* predictor_gradient = nullptr;
  void* weight_gradient = nullptr;
  void* bias_gradient = nullptr;

  void* workspace = nullptr;  ///< Any alignment and any contents.
  std::size_t workspace_bytes = 0;
  /// Cells go through the products in chunks of at most this many rows, and fewer if memory is short.
  std::int64_t max_chunk_rows = kMaxChunkRows;
  bool allow_wgmma = true;  ///< False makes an sm_90 GPU run the products that were written for the other GPUs.
  void* stream = nullptr;
  PhaseObserver* observer = nullptr;

  core::BatchCounts counts() const { return core::BatchCounts::padded(utterances, frames, columns); }
  std::int64_t tokens() const { return classes - std::ssize(variant.durations); }
  ElementType parameter_type() const { return float_parameters ? ElementType::kFloat32 : element_type; }
  ElementType parameter_gradient_type() const {
    return float_parameter_gradients ? ElementType::kFloat32 : element_type;
  }
  bool wants_input_gradients() const { return encoder_gradient != nullptr || predictor_gradient != nullptr; }
  bool wants_gradients() const {
    return wants_input_gradients() || weight_gradient != nullptr || bias_gradient != nullptr;
  }
};

/// Whether the shapes and options are valid. The buffers may still be null.
Status check_description(const Problem& problem);

/// Whether a problem with a valid description has the buffers that this pass needs.
Status check_buffers(const Problem& problem, Pass pass, const core::Count& workspace_size);

// `workspace_size` needs a valid description, and never looks at the buffers. `run` checks everything itself.
namespace cpu {
core::Count workspace_size(const Problem& problem);
Status run(const Problem& problem, Pass pass);
}  // namespace cpu

namespace cuda {
core::Count workspace_size(const Problem& problem);
Status run(const Problem& problem, Pass pass);
}  // namespace cuda

}  // namespace rnntlab::joiner
