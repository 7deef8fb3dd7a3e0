#pragma once

#include <cstddef>
#include <cstdint>

#include "gemm/panels.hpp"
#include "ops/joiner/selection.hpp"
#include "ops/joiner/softmax.hpp"

namespace rnntlab::joiner::cuda {

using namespace rnntlab::cuda;
using gemm::kPanelElements;
using gemm::kPanelSide;
using gemm::kRowLanes;
using gemm::kRowsAcrossWarp;
using gemm::kTileSide;
using gemm::Matrix;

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

/// A stretch of the list of cells. Each of its cells becomes a row of the products.
struct Chunk {
  std::int64_t ordinal;
  std::int64_t first;
  int rows;        ///< 0 for a chunk before the first or past the last.
  int buffer_row;  ///< Where it starts in an array that holds two chunks, so that one can be built while another is
                   ///< used.

  RNNTLAB_HOST_DEVICE static Chunk of(std::int64_t list_length, int capacity, std::int64_t ordinal) {
    const std::int64_t left = ordinal < 0 ? 0 : core::larger<std::int64_t>(list_length - ordinal * capacity, 0);
    return {ordinal, ordinal * capacity, static_cast<int>(core::smaller<std::int64_t>(left, capacity)),
            static_cast<int>(ordinal & 1) * capacity};
  }

  RNNTLAB_HOST_DEVICE int padded_rows() const { return rounded_up(rows, kTileSide); }
};

/// The classes that one of the backward's products takes.
struct ClassBlock {
  int first;
  int tiles;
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

/// Of one piece of a hidden row. hidden.cuh explains them.
using Gates = std::uint16_t;

/// The operand that both passes build. Each array holds two chunks.
struct HiddenRows {
  int capacity;  ///< Of one chunk.
  int rows;
  Matrix values;
  int* labels;
  Gates* gates;  ///< (panels of H, rows, pieces of a panel) Only the backward has them.

  RNNTLAB_HOST_DEVICE Gates* gates_at(unsigned row, unsigned k) const {
    return gates + (std::int64_t{k / kPanelSide} * rows + row) * kRowLanes + k % kPanelSide / kPieceSize;
  }
};

/// Each array holds two chunks.
struct ForwardChunks {
  HiddenRows hidden;
  RowSum* row_sums;  ///< (tiles of rows, tiles of classes, rows of a tile)
  Arcs* arc_logits;
};

/// They reuse the forward's memory.
struct BackwardChunks {
  HiddenRows hidden;
  RowGradient* rows;          ///< For two chunks,
  float* duration_gradients;  ///< and likewise.
  Matrix logit_gradients;     ///< (capacity, a block's classes)
  float* warp_bias_sums;      ///< (capacity / 32, a block's classes) The logit gradients, summed over each warp's rows.
  // Each of these is (panels of H, capacity, 64).
  void* hidden_gradients;  ///< Of the type HiddenGradient.
  float* unfinished;       ///< The same, over the blocks of classes so far. Only where there are several.
  float* strip_sums;       ///< sums.cuh explains them.

  float* segment_sums;  ///< (capacity / kLeastSegmentColumns, padded H) sums.cuh explains these too.

  RNNTLAB_HOST_DEVICE std::int64_t offset(int row, unsigned k) const {
    return (std::int64_t{k / kPanelSide} * hidden.capacity + row) * kPanelSide + k % kPanelSide;
  }
};

/// Everything that a kernel needs to know: the problem's options and buffers, and the parts of the workspace.
struct Plan {
  Plan(const Problem& problem, core::Arena& arena);

  RNNTLAB_HOST_DEVICE Totals& totals_of(std::int64_t n, int tally) const {
    return totals[tally * lattice.utterances + n];
  }
  RNNTLAB_HOST_DEVICE int class_tiles() const { return padded_classes / kTileSide; }
  RNNTLAB_HOST_DEVICE ClassBlock class_block(int ordinal) const {
    return {ordinal * block_tiles * kTileSide, core::smaller(block_tiles, class_tiles() - ordinal * block_tiles)};
  }
  RNNTLAB_HOST_DEVICE bool wants_input_gradients() const {
    return encoder_gradient != nullptr || predictor_gradient != nullptr;
  }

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
  int block_tiles;
  int class_blocks;

  const void* encoder;
  const void* predictor;
  void* encoder_gradient;
  void* predictor_gradient;
  /// Whether every row of those four starts on a 16-byte boundary and is a whole number of pieces.
  bool has_vector_rows;
  bool wants_weight_gradient;
  bool wants_bias_gradient;

  // The forward fills these, and the backward only reads them.
  Matrix weight;       ///< (padded classes, padded hidden size), with its rows interleaved.
  float* base2_bias;   ///< (padded classes) -inf for durations and in the padding.
  int* float32_parts;  ///< By what the forward was told of TF32, so that the backward computes the same logits.
  ListLengths* list_lengths;
  std::int64_t* list;  ///< Indices of cells. Each round makes a new list, and the last list holds the bands.
  Totals* totals;      ///< (kBandTally + 1, N)
  Band* bands;         ///< (N, T)
  FrameSpan* spans;    ///< (N, U)

  // The backward's sums, which last from one chunk to the next.
  Matrix transposed_weight;  ///< (padded hidden size, a block's classes), with its rows interleaved.
  float* gradient_scale;     ///< A power of two that keeps logit gradients within the range of float16.
  Counter* claimed_strips;
  int weight_splits;
  int bias_splits;
  float* weight_sums;   ///< (weight splits, padded classes, padded hidden size)
  float* bias_sums;     ///< (bias splits, padded classes)
  float* carried_sums;  ///< (2, U + 1, padded hidden size) For the columns and the frame that a chunk's end cuts.

  ForwardChunks forward;
  BackwardChunks backward;

 private:
  void place_chunks(const Problem& problem, core::Arena& arena);
};

}  // namespace rnntlab::joiner::cuda
