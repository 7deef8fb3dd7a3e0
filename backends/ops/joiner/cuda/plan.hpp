#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/joiner/cuda/tiles.hpp"
#include "ops/joiner/selection.hpp"
#include "ops/joiner/softmax.hpp"

namespace rnntlab::joiner::cuda {

/// The cells are tallied before each round, and once more for the bands.
constexpr int kBandTally = kLastRound + 1;

/// Stands in the list of cells for a sample of an utterance that has no cells.
constexpr std::int64_t kNoCell = -1;

/// How many cells were listed by each use of the list.
struct ListLengths {
  Counter samples;
  Counter rounds[kLastRound + 1];
  Counter bands;
};

/// A stretch of the list of cells. Each of its cells becomes a row of the products. Only the device knows how long the
/// list is, so the host queues enough chunks for every cell, and the kernels of the spare ones return at once.
struct Chunk {
  const Counter* list_length;
  std::int64_t ordinal;
  int capacity;

  RNNTLAB_HOST_DEVICE std::int64_t first() const { return ordinal * capacity; }
  RNNTLAB_HOST_DEVICE int rows() const {
    const std::int64_t left = static_cast<std::int64_t>(*list_length) - first();
    return left < 0 ? 0 : left < capacity ? static_cast<int>(left) : capacity;
  }
};

/// A frame's band, and where its cells start in the list.
struct alignas(16) Band {
  std::int64_t first_row;
  int first_column;
  int width;
};

/// The first and last frames whose bands hold a column. The first is the greater if none does.
struct alignas(8) FrameSpan {
  int first;
  int last;
};

/// A block that builds its own hidden rows needs only three tiles of them at once. alternating_kernel.cuh says why.
constexpr int kRingTiles = 3;

/// A chunk's arrays in the forward.
struct ForwardChunk {
  int capacity;
  RowSum* row_sums;        ///< (tiles of classes, capacity)
  Arcs* arc_logits;        ///< (capacity)
  bool has_rings = false;  ///< Whether `hidden` holds a ring of tiles for each block, and not all the chunk's rows.
};

/// A chunk's arrays in the backward. They reuse the forward's memory.
struct BackwardChunk {
  int capacity;
  RowGradient* rows;
  void* logit_gradients;   ///< (capacity, padded classes), in panels.
  void* hidden_gradients;  ///< (capacity, padded hidden size), row by row, of the type HiddenGradient.
  float* warp_bias_sums;   ///< (capacity / 32, padded classes) The logit gradients, summed over each warp's rows.
};

/// Everything that a kernel needs to know: the problem's options and buffers, and the parts of the workspace.
struct Plan {
  Plan(const Problem& problem, core::Arena& arena);

  /// For a forward in which this many blocks build their own hidden rows. Where rings take less memory than the chunk's
  /// rows would, the chunks grow into what is saved, and so are far fewer.
  void use_rings(const Problem& problem, int blocks);

  RNNTLAB_HOST_DEVICE Totals& totals_of(std::int64_t n, int tally) const {
    return totals[tally * lattice.utterances + n];
  }
  RNNTLAB_HOST_DEVICE bool is_plain() const { return is_plain_relu || is_plain_tanh; }

  Lattice lattice;
  Selection selection;
  GradientRule rule;
  Dropout dropout;
  Activation activation;
  int blank;
  int hidden_size;
  int classes;
  int tokens;              ///< The classes that are not durations.
  int padded_hidden_size;  ///< A whole number of tiles,
  int padded_classes;      ///< and likewise.

  const void* encoder;
  const void* predictor;
  void* encoder_gradient;
  void* predictor_gradient;
  /// Whether every row of those four starts on a 16-byte boundary and is a whole number of pieces.
  bool has_vector_rows;
  bool is_plain_relu;         ///< ReLU on such rows, with no dropout.
  bool is_plain_tanh;         ///< Likewise tanh, in bfloat16, for which it is one instruction.
  bool is_relu_with_dropout;  ///< On such rows.
  bool wants_weight_gradient;
  bool wants_bias_gradient;

  // The forward fills these, and the backward only reads them.
  void* weight;       ///< (padded classes, padded hidden size), in panels, with its rows interleaved.
  float* base2_bias;  ///< (padded classes) -inf for durations and in the padding.
  bool* allows_tf32;  ///< As the forward was told, so that the backward computes the same logits.
  ListLengths* list_lengths;
  std::int64_t* list;  ///< Indices of cells. Each round makes a new list, and the last list holds the bands.
  Totals* totals;      ///< (kBandTally + 1, N)
  Band* bands;         ///< (N, T)
  FrameSpan* spans;    ///< (N, U)

  // The backward's sums, which last from one chunk to the next.
  void* transposed_weight;  ///< (padded hidden size, padded classes), in panels, with its rows interleaved.
  float* gradient_scale;    ///< A power of two that keeps logit gradients within the range of float16.
  int weight_splits;
  float* weight_sums;   ///< (weight splits, padded classes, padded hidden size)
  float* bias_sums;     ///< (kBiasGradientSplits, padded classes)
  float* carried_sums;  ///< (2, U + 1, padded hidden size) For the columns and the frame that a chunk's end cuts.

  // A chunk's arrays.
  void* hidden;     ///< (capacity, padded hidden size), in panels.
  int* row_labels;  ///< (capacity)
  ForwardChunk forward;
  BackwardChunk backward;

 private:
  void place_chunks(const Problem& problem, core::Arena& arena);

  std::int64_t chunk_bytes_;  ///< From `row_labels` to the end of the workspace.
};

}  // namespace rnntlab::joiner::cuda
