#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "api/arena.hpp"
#include "head/layer.hpp"
#include "lattice/general/problem.hpp"
#include "ops/joiner/tuning.hpp"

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

/// Summed over the batch.
struct CellCounts {
  std::int64_t live;      ///< Cells inside the lengths of the utterances whose lengths and labels are valid.
  std::int64_t forward;   ///< Cells whose true arcs entered the lattice.
  std::int64_t backward;  ///< Cells in the band that a backward goes through. 0 after Pass::kCosts.
};

/// A checked call. It has no scores, and its variant has no HAT or big blanks. With durations, those are the last rows
/// of the weight. With ranges, only the cells (t, ranges[n, t, j]) have arcs.
struct Problem : head::WithLayer<transducer::Problem> {
  Activation activation = Activation::kRelu;
  float dropout = 0;
  /// How far below the true cost a cost may lie. 0 visits every cell. The default follows the element type.
  std::optional<float> tolerance;

  const void* encoder = nullptr;        ///< (N, T, H)
  const void* predictor = nullptr;      ///< (N, U, H)
  const std::uint64_t* seed = nullptr;  ///< Needed with dropout. The forward keeps a copy for the backward.
  CellCounts* cell_counts = nullptr;    ///< Optional. The forward writes it.

  void* encoder_gradient = nullptr;
  void* predictor_gradient = nullptr;

  // No call sets these. They let small tests reach the code for large batches and for other GPUs.
  std::int64_t max_chunk_rows = kMaxChunkRows;
  int max_block_tiles = kMaxBlockTiles;
  bool allow_wgmma = true;

  bool wants_input_gradients() const { return encoder_gradient != nullptr || predictor_gradient != nullptr; }
};

RNNTLAB_API core::Count workspace_size(DeviceKind device, const Problem& problem, api::Pass pass);
RNNTLAB_API void run_on(DeviceKind device, const Problem& problem, api::Pass pass);

// Each device's own. Given a null workspace, `place` only measures it. A build without CUDA defines only the CPU's.
namespace cpu {
void place(const Problem& problem, core::Arena& arena);
void run(const Problem& problem, api::Pass pass);
}  // namespace cpu

namespace cuda {
void place(const Problem& problem, core::Arena& arena);
void run(const Problem& problem, api::Pass pass);
}  // namespace cuda

}  // namespace rnntlab::joiner
