#pragma once

#include "ops/joiner/cuda/logit_products.cuh"

// The two products that take the gradient of the logits back through the output layer. One phase runs both, so that
// the short tiles of the second fill the gaps between the long tiles of the first. An unwanted one has no tiles.
namespace rnntlab::joiner::cuda {

using gemm::NothingPrefetched;

/// (classes, hidden size), summed over the chunk's rows. Each split of that sum adds to its own copy of the result.
template <class Element>
struct WeightGradient {
  static constexpr bool kTransposed = true;
  const Plan& plan;
  Chunk chunk;
  ClassBlock block;

  __device__ Matrix left() const { return plan.backward.logit_gradients; }
  __device__ Matrix right() const { return plan.backward.hidden.values.from_row(chunk.buffer_row); }
  __device__ Tiling tiling() const {
    return {plan.wants_weight_gradient ? block.tiles : 0, plan.padded_hidden_size / kTileSide,
            ceil_div(chunk.rows, kPanelSide), parts_of<Element>(plan), plan.weight_splits};
  }

  __device__ NothingPrefetched prefetch(const Tile& /*tile*/) const { return {}; }

  /// The hidden rows' columns are not interleaved, so a thread's results come in pairs.
  __device__ __forceinline__ void finish(const Tile& tile, NothingPrefetched, Accumulators& products) const {
    float* sums =
        plan.weight_sums + (std::int64_t{tile.split} * plan.padded_classes + block.first) * plan.padded_hidden_size;
    products.for_each_pair(tile, sums, plan.padded_hidden_size,
                           [](float* place, float2 terms) { add_without_waiting(place, terms); });
  }
};

/// (rows, hidden size), summed over the classes.
template <class Element>
struct HiddenGradients {
  static constexpr bool kTransposed = false;
  const Plan& plan;
  Chunk chunk;
  ClassBlock block;

  __device__ Matrix left() const { return plan.backward.logit_gradients; }
  __device__ Matrix right() const { return plan.transposed_weight; }
  __device__ Tiling tiling() const {
    return {plan.wants_input_gradients() ? ceil_div(chunk.rows, kTileSide) : 0, plan.padded_hidden_size / kTileSide,
            ceil_div(min(plan.classes - block.first, block.tiles * kTileSide), kPanelSide), parts_of<Element>(plan)};
  }

  __device__ NothingPrefetched prefetch(const Tile& /*tile*/) const { return {}; }

  __device__ __forceinline__ void finish(const Tile& tile, NothingPrefetched, Accumulators& products) const {
    using Gradient = HiddenGradient<Element>;
    const BackwardChunks& arrays = plan.backward;
    const auto for_each_piece = [&](auto* values, auto visit) {
      auto* first = values + arrays.offset(Accumulators::row(tile, 0), Accumulators::first_column(tile, 0));
      auto* second = first + arrays.offset(0, kPanelSide);
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
#pragma unroll
        for (int p = 0; p < Accumulators::kPieces; ++p)
          visit(r, p,
                (p < 2 ? first : second) + Accumulators::row_distance(r) * kPanelSide +
                    p % 2 * Accumulators::kPieceStride);
      }
    };
    if (block.first > 0) {
      for_each_piece(arrays.unfinished, [&](int r, int p, const float* place) {
        products.add(r, p, gemm::QuadPiece<float>::load(place).widened());
      });
    }
    const auto store = [&]<class Value>(int r, int p, Value* place) {
      gemm::QuadPiece<Value>::store(place, products.piece(r, p));
    };
    const bool is_last = block.first + block.tiles * kTileSide == plan.padded_classes;
    is_last ? for_each_piece(static_cast<Gradient*>(arrays.hidden_gradients), store)
            : for_each_piece(arrays.unfinished, store);
  }
};

}  // namespace rnntlab::joiner::cuda
