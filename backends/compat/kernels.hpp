#pragma once

#include "ops/rnnt/plan.hpp"

// What warp-rnnt's interface needs beyond the phases of an ordinary run.
namespace rnntlab::compat {

/// As cuda::recurse, and beside it whole recursions that write log alpha (unless null) and log beta for every cell.
void recurse_with_logs(const core::Plan& plan, float* alphas, float* betas);

/// Posteriors to the two elements of each row that are not zero.
void scatter_posteriors(const core::Plan& plan);

/// In place of cuda::sum_offsets, for a caller that has its own.
void copy_offsets(const core::Plan& plan, const unsigned* first_cells);

struct PackedRows {
  const unsigned* frame_lengths;
  const unsigned* label_lengths;
  const unsigned* first_cells;
  const unsigned* first_labels;
  unsigned classes;
  unsigned blank;
};

void gather_packed(PackedRows rows, std::int64_t utterances, std::int64_t most_cells, const float* scores,
                   const int* labels, float* gathered, long* label_classes);

struct ScatterJob {
  const float* weights;
  const float* gathered;
  const long* label_classes;
  const int* end_cells;
  float* gradients;
  unsigned cells;
  unsigned utterances;
  unsigned classes;
  unsigned blank;
};

void scatter_packed(const ScatterJob& job);

}  // namespace rnntlab::compat
