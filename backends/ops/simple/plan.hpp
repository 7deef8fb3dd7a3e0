#pragma once

#include "lattice/general/plan.hpp"
#include "ops/simple/problem.hpp"

namespace rnntlab::simple {

using core::Cell;
using core::Utterance;

/// Terms flush to 0 below 2^-126, which cannot matter to a sum above this.
constexpr float kFaintSum = 0x1p-64F;

/// The am's or the lm's part of the workspace.
struct Side {
  bool is_am;
  int rows;             ///< For each utterance: T or U.
  float* maxima;        ///< (N, rows)
  float* exponentials;  ///< (N, rows, V)
  /// (N, rows) The log-normaliser of the side's own term in a smoothed loss, less the row's maximum.
  double* log_sums;
  float* gradient_sums;  ///< (N, rows, V) The backward's scratch.

  Side(const Problem& problem, bool am, core::Arena& arena)
      : is_am(am), rows(static_cast<int>(am ? problem.lattice.frames : problem.lattice.columns)) {
    const core::Count all_rows = am ? problem.lattice.counts().frames : problem.lattice.counts().columns;
    maxima = arena.take<float>(all_rows);
    exponentials = arena.take<float>(all_rows * problem.lattice.classes);
    log_sums = arena.take<double>(all_rows);
    gradient_sums = arena.take<float>(all_rows * problem.lattice.classes);
  }

  RNNTLAB_HOST_DEVICE int live_rows(const Utterance& utterance) const {
    return is_am ? utterance.frames : utterance.columns;
  }
};

struct Arrays {
  int classes;
  double lm_only_scale;
  double am_only_scale;
  Side am;
  Side lm;
  float* sums;             ///< (N, T, U)
  double* log_sums;        ///< (N, T, U) Right for a faint node too.
  float* coefficients;     ///< (N, T, U) The occupancy over the sum; 0 for a faint node.
  int* next_same_labels;   ///< (N, U) The next column with this column's label, or kNoLabel.
  bool* are_first_labels;  ///< (N, U) Whether no earlier column has this column's label.
  // For am_only_scale alone. The unigram is the mean of softmax(lm) over every row of the padded batch.
  double* log_unigram;                     ///< (V)
  double* unigram_parts;                   ///< (N, V) Each utterance's part of a sum over the batch.
  double* unigram_gradient;                ///< (V)
  core::ArcPair<float>* frame_posteriors;  ///< (N, T) Summed over the frame's nodes.

  Arrays(const Problem& problem, core::Arena& arena)
      : classes(static_cast<int>(problem.lattice.classes)),
        lm_only_scale(problem.lm_only_scale),
        am_only_scale(problem.am_only_scale),
        am(problem, true, arena),
        lm(problem, false, arena) {
    const core::BatchCounts batch = problem.lattice.counts();
    sums = arena.take<float>(batch.cells);
    log_sums = arena.take<double>(batch.cells);
    coefficients = arena.take<float>(batch.cells);
    next_same_labels = arena.take<int>(batch.columns);
    are_first_labels = arena.take<bool>(batch.columns);
    log_unigram = arena.take<double>(classes);
    unigram_parts = arena.take<double>(batch.utterances * classes);
    unigram_gradient = arena.take<double>(classes);
    frame_posteriors = arena.take<core::ArcPair<float>>(batch.frames);
  }

  /// Two scales that add up to 1 may leave a rounding below 0 here.
  RNNTLAB_HOST_DEVICE double joint_scale() const { return core::larger(1 - lm_only_scale - am_only_scale, 0.0); }
};

/// What every step is given.
template <class Element>
struct View : Arrays {
  transducer::Lattices lattices;
  const Element* am_scores;
  const Element* lm_scores;

  RNNTLAB_HOST_DEVICE Utterance utterance(std::int64_t n) const { return lattices.batch.lattices.utterance(n); }

  /// A score less its row's maximum. Rows count through the whole padded batch.
  RNNTLAB_HOST_DEVICE double shifted(const Side& side, std::int64_t row, int v) const {
    return static_cast<double>(score(side, row, v)) - side.maxima[row];
  }

  RNNTLAB_HOST_DEVICE float score(const Side& side, std::int64_t row, int v) const {
    return static_cast<float>((side.is_am ? am_scores : lm_scores)[row * classes + v]);
  }

  RNNTLAB_HOST_DEVICE double joint_logit(std::int64_t am_row, std::int64_t lm_row, int v) const {
    return shifted(am, am_row, v) + shifted(lm, lm_row, v);
  }

  /// The log-prob of class v under the side's own term of the smoothed loss.
  RNNTLAB_HOST_DEVICE double own_log_prob(const Side& side, std::int64_t row, int v) const {
    return shifted(side, row, v) + (side.is_am ? log_unigram[v] : 0) - side.log_sums[row];
  }
};

/// For each utterance, result(i, j) = the sum over k of left(i, k) * right(k, j), over its live rows and columns.
struct Product {
  enum class Extent { kFrames, kColumns, kClasses };

  struct Matrix {
    float* data;
    std::int64_t utterance_stride;
    int row_stride;
    int column_stride;

    RNNTLAB_HOST_DEVICE float& at(std::int64_t n, int row, int column) const {
      return data[n * utterance_stride + std::int64_t{row} * row_stride + std::int64_t{column} * column_stride];
    }
    Matrix transposed() const { return {data, utterance_stride, column_stride, row_stride}; }
  };

  core::BatchIndex batch;
  Matrix result;
  Matrix left;
  Matrix right;
  Extent rows;
  Extent columns;
  Extent terms;

  RNNTLAB_HOST_DEVICE int size(Extent extent, const Utterance& utterance) const {
    return extent == Extent::kFrames    ? utterance.frames
           : extent == Extent::kColumns ? utterance.columns
                                        : batch.row_width();
  }
};

}  // namespace rnntlab::simple
