#pragma once

#include "gemm/panels.hpp"
#include "gpu/description.hpp"
#include "ops/linear_ctc/lattice.hpp"

// The live frames are packed into *rows*. The logits of all rows are cut into *slabs*, each of a *chunk* of rows by a
// *block* of classes, and the workspace has *slots* for a few slabs.
namespace rnntlab::linear_ctc::cuda {

using namespace rnntlab::cuda;
using gemm::kPanelSide;
using gemm::kRowLanes;
using gemm::kRowsAcrossWarp;
using gemm::kTileSide;
using gemm::Matrix;

/// The frame that a row holds.
struct alignas(8) Frame {
  int n;  ///< -1 in a row that only fills up the last tile.
  int t;
};

/// How the logits are cut into slabs, in tiles. Only the first chunk need be whole.
struct Cuts {
  int chunk_tiles;
  int block_tiles;
  int blocks;
  int slots;  ///< For whole chunks. There are at least two, unless there is only one slab.
  int weight_splits;
  bool sums_weight_gradient;  ///< If not, the products write it themselves.
};

/// What goes with each tile of a slab.
union TileNotes {
  struct {
    RowSum row_sums[kTileSide];  ///< The exponentials are relative to these maxima.
    float bias_sums[kTileSide];
  } kept;
  float warp_bias_sums[gemm::kTileWarps][kTileSide];  ///< For a slab that the forward does not keep.
};

/// What the device keeps from one kernel to the next.
struct State {
  int rows;             ///< The live frames.
  int float32_parts;    ///< By what the forward was told of TF32, so that the backward computes the same logits.
  bool holds_forward;   ///< Whether the slots still have the forward's exponentials. A backward overwrites them.
  bool reuses_forward;  ///< The same, as this backward began.
  float gradient_scale;
};

/// Everything that a kernel needs to know: the problem's buffers, and the parts of the workspace.
struct Plan {
  Plan(const Problem& problem, core::Arena& arena);

  RNNTLAB_HOST_DEVICE int class_tiles() const { return padded_classes / kTileSide; }
  RNNTLAB_HOST_DEVICE int block_classes() const { return cuts.block_tiles * kTileSide; }
  RNNTLAB_HOST_DEVICE std::int64_t block_elements() const { return std::int64_t{block_classes()} * padded_hidden_size; }

  int hidden_size;
  int classes;
  int padded_hidden_size;  ///< A whole number of tiles,
  int padded_classes;      ///< and likewise.
  Lattice lattice;
  Cuts cuts{};
  core::CtcRows hidden_rows;
  bool float_parameters;
  void* hidden_gradient;
  void* weight_gradient;
  void* bias_gradient;

  // The forward fills these, and the backward only reads them.
  State* state;
  int* first_rows;    ///< (N)
  Frame* frames;      ///< (rows)
  Matrix hidden;      ///< (rows, padded hidden size)
  Matrix weight;      ///< (padded classes, padded hidden size), with its rows interleaved.
  float* base2_bias;  ///< (padded classes) -inf in the padding.

  // The backward's own.
  FrameGradient* frame_gradients;  ///< (rows)
  float* own_gradients;  ///< (rows, lattice's width) Of the own classes' logits, weighted, in the classes' order.
  float* bias_sums;      ///< (padded classes) Over the chunks so far.
  float* hidden_sums = nullptr;  ///< (rows, padded hidden size) Over the blocks so far.

  // Each of these has room for two blocks, so that one can be made while the other is used.
  Matrix transposed_weight{};    ///< (padded hidden size, a block's classes), with its rows interleaved.
  float* weight_sums = nullptr;  ///< (splits, a block's classes, padded hidden size)

  // The slots, one after another. Each has a chunk's rows and a block's classes.
  Matrix slabs{};
  TileNotes* notes = nullptr;  ///< (tiles of rows, tiles of classes)

 private:
  void place_slabs(const Problem& problem, core::Arena& arena);
};

// Each of these only queues work on the problem's stream.
void begin_forward(const Problem& problem, const Plan& plan, bool prepares_backward);
void find_log_probs(const Problem& problem, const Plan& plan);
void begin_backward(const Problem& problem, const Plan& plan);

/// What the job is launched with.
struct JobArguments {
  Plan plan;
  bool is_backward;
};

/// Only a build for sm_90 defines these two.
bool can_run_wgmma(const Gpu& gpu);
void run_job_with_wgmma(const Gpu& gpu, const Problem& problem, const JobArguments& arguments);
void run_job_portably(const Gpu& gpu, const Problem& problem, const JobArguments& arguments);

}  // namespace rnntlab::linear_ctc::cuda
