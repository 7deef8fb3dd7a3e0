#pragma once

#include "ops/joiner/cuda/few_logits_mma.cuh"

// The logits of a few classes, for every live cell. Each hidden value is used only a few times, so it is never stored.
namespace rnntlab::joiner::cuda {

constexpr int kPatchFrames = kWarpSize / kRowLanes * kFewLogitsFramesPerThread;

/// Without tensor cores, for the whole warp. Its patch has one column. Eight lanes share the H values of four frames,
/// so the predictor and the weight are loaded once for four cells. `finish(cell, products)` is called for each cell.
template <class Element, int kClasses, class Finish>
__device__ __forceinline__ void multiply_few(const Plan& plan, const Patch& patch, const int (&classes)[kClasses],
                                             Finish finish) {
  const AnyHidden<Element> variant{plan, *plan.lattice.seed};
  const int first_frame = lane() / kRowLanes * kFewLogitsFramesPerThread;
  const auto cell_of = [&](int i) { return patch.cell(first_frame + i, 0); };
  const Element* encoder_rows[kFewLogitsFramesPerThread];
#pragma unroll
  for (int i = 0; i < kFewLogitsFramesPerThread; ++i) encoder_rows[i] = encoder_row<Element>(plan, cell_of(i));
  float products[kFewLogitsFramesPerThread][kClasses] = {};
#pragma unroll 1
  for (int k = lane() % kRowLanes * kPieceSize; k < plan.hidden_size; k += kPanelSide) {
    Stored<Element> stored_weights[kClasses];
#pragma unroll
    for (int c = 0; c < kClasses; ++c) stored_weights[c] = weight_piece<Element>(plan, classes[c], k);
    const Stored<Element> predictor = load_input(plan, predictor_row<Element>(plan, patch.first), k);
    Stored<Element> pieces[kFewLogitsFramesPerThread];
#pragma unroll
    for (int i = 0; i < kFewLogitsFramesPerThread; ++i) pieces[i] = variant.load(encoder_rows[i], k);
#pragma unroll
    for (int i = 0; i < kFewLogitsFramesPerThread; ++i) {
      const Piece hidden = variant.values(pieces[i], predictor, cell_of(i), k).values.widened();
#pragma unroll
      for (int c = 0; c < kClasses; ++c) {
        const Piece weights = stored_weights[c].widened();
#pragma unroll
        for (int j = 0; j < kPieceSize; ++j) products[i][c] += hidden.at[j] * weights.at[j];
      }
    }
  }
  const int own = lane() % kRowLanes;
  float own_products[kClasses] = {};
#pragma unroll
  for (int i = 0; i < kFewLogitsFramesPerThread; ++i) {
#pragma unroll
    for (int c = 0; c < kClasses; ++c) {
      const float sum = lane_sum<kRowLanes>(products[i][c]);
      if (i == own) own_products[c] = sum;
    }
  }
  if (own < kFewLogitsFramesPerThread && first_frame + own < patch.frames) finish(cell_of(own), own_products);
}

/// Multiplies the hidden values by the weights of kShared classes from `first_class` on and, with kWithLabel, by those
/// of the cell's label. Calls `finish(cell, shared products, label's product)` for each live cell of the utterances
/// that `frame_counts` does not skip. The product of a class or a label that does not exist is to be ignored.
template <class Element, int kShared, bool kWithLabel, class Finish>
__device__ __forceinline__ void compute_few_logits(const Plan& plan, const int* frame_counts, int first_class,
                                                   Finish finish) {
  // The GPUs and types that have fixed variants also have the mma that this needs.
  if constexpr (kHasFixedHidden<Element>) {
    MmaFewLogits<Element, kShared, kWithLabel>::compute(plan, frame_counts, first_class, finish);
  } else {
    for_each_patch<kPatchFrames, 1>(plan.lattice, frame_counts, [&](const Patch& patch) {
      constexpr int kClasses = kShared + (kWithLabel ? 1 : 0);
      int classes[kClasses];
#pragma unroll
      for (int i = 0; i < kClasses; ++i) {
        classes[i] = i < kShared ? min(first_class + i, plan.classes - 1)
                                 : max(plan.lattice.labels[plan.lattice.column_index(patch.first)], 0);
      }
      multiply_few<Element>(plan, patch, classes,
                            [&](Cell cell, const float* products) { finish(cell, products, products[kClasses - 1]); });
    });
  }
}

inline Grid few_logits_grid(const Call& call) {
  const Lattice& lattice = call.plan.lattice;
  const std::int64_t warps = lattice.utterances * ceil_div(lattice.frames, kPatchFrames) * lattice.columns;
  const int most_blocks = call.gpu.multiprocessors * kFewLogitsBlocksPerSm * kFewLogitsWaves;
  return Grid{std::min<std::int64_t>(ceil_div(warps, kFewLogitsThreads / kWarpSize), most_blocks), kFewLogitsThreads}
      .overlapping();
}

}  // namespace rnntlab::joiner::cuda
