#pragma once

#include "ops/joiner/cuda/product.cuh"

// The two products that take the gradient of the logits back through the output layer. One kernel runs both, so that
// the short tiles of the second fill the gaps between the long tiles of the first. An unwanted one has no tiles.
namespace rnntlab::joiner::cuda {

struct NothingPrefetched {};

/// (classes, hidden size), summed over the chunk's rows. Each split of that sum adds to its own copy of the result.
template <class Element>
struct WeightGradient {
  static constexpr bool kTransposed = true;
  const Plan& plan;
  int rows;

  __device__ Operand<Element> left() const {
    return Operand<Element>::template of<true>(plan.backward.logit_gradients, plan.padded_classes);
  }
  __device__ Operand<Element> right() const {
    return Operand<Element>::template of<true>(plan.hidden, plan.padded_hidden_size);
  }
  __device__ Tiling tiling() const {
    return {plan.wants_weight_gradient ? plan.padded_classes / kTileSide : 0, plan.padded_hidden_size / kTileSide,
            ceil_div(rows, kPanelSide), plan.weight_splits};
  }

  __device__ NothingPrefetched prefetch(const Tile& /*tile*/) const { return {}; }

  /// The hidden rows' columns are not interleaved, so a thread's results come in pairs.
  __device__ __forceinline__ void finish(const Tile& tile, NothingPrefetched, Accumulators& products) const {
    constexpr int kBlocks = kTileSide / 8;
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
      const std::int64_t row = std::int64_t{tile.split} * plan.padded_classes + Accumulators::row(tile, r);
      auto* sums =
          reinterpret_cast<float2*>(plan.weight_sums + row * plan.padded_hidden_size + tile.column * kTileSide) +
          lane() % Accumulators::kRowLanes;
      float2 earlier[kBlocks];
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) earlier[block] = sums[block * Accumulators::kRowLanes];
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        sums[block * Accumulators::kRowLanes] = {earlier[block].x + products.at(r, block, 0),
                                                 earlier[block].y + products.at(r, block, 1)};
      }
    }
  }
};

/// (rows, hidden size), summed over the classes.
template <class Element>
struct HiddenGradients {
  static constexpr bool kTransposed = false;
  const Plan& plan;
  int rows;

  __device__ Operand<Element> left() const {
    return Operand<Element>::template of<false>(plan.backward.logit_gradients, plan.padded_classes);
  }
  __device__ Operand<Element> right() const {
    return Operand<Element>::template of<false>(plan.transposed_weight, plan.padded_classes);
  }
  __device__ Tiling tiling() const {
    const bool is_wanted = plan.encoder_gradient != nullptr || plan.predictor_gradient != nullptr;
    return {is_wanted ? ceil_div(rows, kTileSide) : 0, plan.padded_hidden_size / kTileSide,
            ceil_div(plan.classes, kPanelSide)};
  }

  __device__ NothingPrefetched prefetch(const Tile& /*tile*/) const { return {}; }

  __device__ __forceinline__ void finish(const Tile& tile, NothingPrefetched, Accumulators& products) const {
    using Gradient = HiddenGradient<Element>;
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
      Gradient* row = static_cast<Gradient*>(plan.backward.hidden_gradients) +
                      std::int64_t{Accumulators::row(tile, r)} * plan.padded_hidden_size;
#pragma unroll
      for (int p = 0; p < Accumulators::kPieces; ++p) {
        Stored<Gradient>::rounded(products.piece(r, p)).store(row + Accumulators::first_column(tile, p));
      }
    }
  }
};

}  // namespace rnntlab::joiner::cuda
