#pragma once

#include "gpu/description.hpp"
#include "ops/joiner/cuda/plan.hpp"

// The joiner's kernels, and what decides among them.
namespace rnntlab::joiner::cuda {

/// What every launch is given.
struct Call {
  const Problem& problem;
  Plan plan;
  rnntlab::cuda::Gpu gpu;
};

/// The products of one chunk. The first two stages begin by building its hidden rows.
enum class Stage {
  kRowSums,         ///< hidden * weight, reduced to each row's sums and to the logits of its arcs.
  kLogitGradients,  ///< hidden * weight again, turned into the gradient of the logits.
  kLayerGradients,  ///< That gradient times hidden, for the weight, and times the weight, for hidden.
};

/// Whether the build holds the wgmma kernels, and this GPU can run them.
bool can_run_wgmma(const rnntlab::cuda::Gpu& gpu);
/// Whether a tile of whole hidden rows fits in a wgmma kernel's shared memory.
constexpr bool rows_fit(int hidden_size) { return hidden_size <= (kSharedSlots - kMinStreamingSlots) * kPanelSide; }
/// Whether the wgmma forward also builds those rows itself.
inline bool wgmma_builds_rows(const Plan& plan) { return rows_fit(plan.hidden_size) && plan.is_plain(); }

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

/// With `for_backward`, also gives each row its RowGradient.
void build_hidden(const Call& call, Chunk chunk, bool for_backward);
void multiply_portably(const Call& call, Stage stage, Chunk chunk);
/// For 16-bit elements.
void multiply_with_wgmma(const Call& call, Stage stage, Chunk chunk);
void store_arcs(const Call& call, Chunk chunk);

void list_bands(const Call& call);
/// Corrects the statuses of bad labels and ranges, and writes the counts of cells.
void end_forward(const Call& call);

/// Chooses the gradient scale, clears the sums, and writes the gradients of frames and columns that no band touches.
void begin_backward(const Call& call);
void transpose_weight(const Call& call);
/// The product leaves zeros in the durations' columns of a chunk's logit gradients. This fills them in.
void store_duration_gradients(const Call& call, Chunk chunk);
/// Adds a chunk's rows to the gradients of the encoder, the predictor and the bias.
void sum_rows(const Call& call, Chunk chunk);
void write_parameter_gradients(const Call& call);

}  // namespace rnntlab::joiner::cuda
