#pragma once

#include "gpu/description.hpp"
#include "ops/joiner/cuda/plan.hpp"

// The joiner's kernels, and what decides among them.
namespace rnntlab::joiner::cuda {

/// What every launch is given.
struct Call {
  const Problem& problem;
  Plan plan;
  Gpu gpu;
};

/// What a job of gemm/job.cuh is launched with. Only the device knows how long the list of cells is.
struct JobArguments {
  Plan plan;
  const Counter* list_length;
};

enum class JobKind {
  kArcs,       ///< From the listed cells to their true arcs.
  kGradients,  ///< From the bands' cells to the gradients of the encoder and the predictor, and to the parameters'
               ///< sums.
};

/// Only a build for sm_90 defines these two.
bool can_run_wgmma(const Gpu& gpu);
void run_job_with_wgmma(const Call& call, JobKind kind, const Counter* list_length);
void run_job_portably(const Call& call, JobKind kind, const Counter* list_length);

// The kernels, in the order in which they run. Each function only queues work on the problem's stream.

/// Copies the lengths, labels and seed, clears the counters, and lists the samples.
void begin_forward(const Call& call);
void pack_parameters(const Call& call);
void fill_durations(const Call& call);
void choose_bounded_utterances(const Call& call);
void fill_bounds(const Call& call);
/// `ordinal` is a round, or kBandTally.
void tally_cells(const Call& call, int ordinal);
void list_round(const Call& call, int round);

void list_bands(const Call& call);
void write_cell_counts(const Call& call);

/// Chooses the gradient scale, clears the sums, and writes the gradients of frames and columns that no band touches.
void begin_backward(const Call& call);
void write_parameter_gradients(const Call& call);

}  // namespace rnntlab::joiner::cuda
