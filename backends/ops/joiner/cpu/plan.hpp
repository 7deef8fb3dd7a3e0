#pragma once

#include <algorithm>
#include <utility>

#include "gemm/cpu/product.hpp"
#include "head/on_cpu.hpp"
#include "ops/joiner/selection.hpp"
#include "ops/joiner/softmax.hpp"

// The joiner on the CPU. It chooses the same cells as the GPU does, and takes them an utterance at a time, in chunks.
// Operands are rounded to the element type but held as floats.
namespace rnntlab::joiner::cpu {

using gemm::kCpuSummedValues;
using gemm::row_major;
using head::is_worth_threads;
using head::narrow;
using head::round_to;
using head::widen;

/// The problem's options, and the parts of the workspace.
struct Plan {
  Plan(const Problem& checked, core::Arena& arena);

  const Problem& problem;
  Lattice lattice;
  Selection selection;
  Dropout dropout;
  int hidden_size;
  int classes;
  int chunk_capacity;

  // The forward fills these, and the backward only reads them.
  float* weight;           ///< (V, H)
  float* base2_bias;       ///< (V) -inf for a duration, which keeps it out of the softmax.
  float* band_thresholds;  ///< (N)

  // One utterance's inputs, and the sums of their gradients.
  float* encoder;         ///< (T, H)
  float* predictor;       ///< (U, H)
  float* encoder_sums;    ///< (T, H)
  float* predictor_sums;  ///< (U, H)

  float* weight_sums;  ///< (V, H)
  float* bias_sums;    ///< (V)

  // A chunk's arrays.
  Cell* cells;
  float* hidden;  ///< (rows, H) The backward overwrites it with its gradient.
  float* logits;  ///< (rows, V) Without the bias, and likewise.

  /// Encoder plus predictor, from value k on, for a cell of the utterance that was last loaded. Zeros follow the end.
  Piece sums(Cell cell, int k) const {
    return piece_at(encoder + std::int64_t{cell.t} * hidden_size, k) +
           piece_at(predictor + std::int64_t{cell.u} * hidden_size, k);
  }

  // For a row of H values. A whole piece has a copy of its own, which the compiler makes with vectors.
  Piece piece_at(const float* row, int k) const {
    Piece piece{};
    piece_size(k) == kPieceSize ? std::copy_n(row + k, kPieceSize, piece.at)
                                : std::copy_n(row + k, piece_size(k), piece.at);
    return piece;
  }
  void store(const Piece& piece, float* row, int k) const {
    piece_size(k) == kPieceSize ? std::copy_n(piece.at, kPieceSize, row + k)
                                : std::copy_n(piece.at, piece_size(k), row + k);
  }
  float* hidden_row(int row) const { return hidden + std::int64_t{row} * hidden_size; }
  float* logit_row(int row) const { return logits + std::int64_t{row} * classes; }

  int piece_size(int k) const { return std::min(kPieceSize, hidden_size - k); }
};

/// Widens the live rows of a valid utterance's encoder and predictor.
void load_utterance(const Plan& plan, int n);
/// A cell's hidden values from k on, before they are rounded.
Piece hidden_piece(const Plan& plan, Cell cell, int k);
/// Fills `hidden` and `logits` for the first `rows` of `cells`.
void compute_logits(const Plan& plan, int rows);

Columns band_of(const Plan& plan, int n, int t);

void forward(const Plan& plan, bool prepares_backward);
void backward(const Plan& plan);

/// Calls `work(rows)` on each chunk of the cells that `list(add)` adds. A chunk never mixes utterances, because Eigen's
/// order of additions depends on a row's place, and one utterance must not change the bits of another's cost.
template <class List, class Work>
void in_chunks(const Plan& plan, const List& list, const Work& work) {
  int rows = 0;
  list([&](Cell cell) {
    plan.cells[rows++] = cell;
    if (rows == plan.chunk_capacity) work(std::exchange(rows, 0));
  });
  if (rows > 0) work(rows);
}

}  // namespace rnntlab::joiner::cpu
