#pragma once

#include "head/parameter.cuh"
#include "ops/linear_ctc/cuda/slabs.cuh"

// The two products that take a slab's logit gradients back through the layer.
namespace rnntlab::linear_ctc::cuda {

/// (a block's classes, hidden size), summed over a chunk's rows.
template <class Element>
struct WeightGradient {
  static constexpr bool kTransposed = true;

  const Plan& plan;
  Slab slab;
  int splits;

  __device__ Matrix left() const { return slab.values(plan); }
  __device__ Matrix right() const { return plan.hidden.from_row(slab.first_row); }
  __device__ Tiling tiling() const {
    return {plan.weight_gradient != nullptr ? slab.class_tiles(plan) : 0, plan.padded_hidden_size / kTileSide,
            ceil_div(slab.rows, kPanelSide), parts_of<Element>(plan), splits};
  }
  __device__ gemm::NothingPrefetched prefetch(const Tile& /*tile*/) const { return {}; }

  __device__ __forceinline__ void finish(const Tile& tile, gemm::NothingPrefetched, Accumulators& products) const {
    if (!plan.cuts.sums_weight_gradient) return write(tile, products);
    float* sums = slab.weight_sums(plan, tile.split);
    if (slab.first_row == 0)
      return products.for_each_pair(tile, sums, plan.padded_hidden_size,
                                    [](float* place, float2 terms) { store_whole(place, terms); });
    products.for_each_pair(tile, sums, plan.padded_hidden_size,
                           [](float* place, float2 terms) { add_without_waiting(place, terms); });
  }

 private:
  __device__ __forceinline__ void write(const Tile& tile, Accumulators& products) const {
    const float scale = plan.state->gradient_scale;
    const head::Parameter<Element> gradient{plan.weight_gradient, plan.float_parameters};
    std::int64_t starts[Accumulators::kRows];
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
      const std::int64_t v = slab.first_class(plan) + Accumulators::row(tile, r);
      starts[r] = v < plan.classes ? v * plan.hidden_size : -1;
    }
    gradient.store_tile(tile, starts, plan.hidden_size,
                        [&](int r, int p) { return unscaled<Element>(products.exchanged_piece(r, p), scale); });
  }
};

/// (a chunk's rows, hidden size), summed over a block's classes.
template <class Element>
struct HiddenGradient {
  static constexpr bool kTransposed = false;

  const Plan& plan;
  Slab slab;

  __device__ Matrix left() const { return slab.values(plan); }
  __device__ Matrix right() const { return slab.transposed_weight(plan); }
  __device__ Tiling tiling() const {
    return {plan.hidden_gradient != nullptr ? slab.row_tiles() : 0, plan.padded_hidden_size / kTileSide,
            ceil_div(min(plan.classes - slab.first_class(plan), plan.block_classes()), kPanelSide),
            parts_of<Element>(plan)};
  }
  __device__ __forceinline__ TileFrames prefetch(const Tile& tile) const { return {plan, slab, tile}; }

  __device__ __forceinline__ void finish(const Tile& tile, const TileFrames& frames, Accumulators& products) const {
    using Sums = gemm::QuadPiece<float>;
    float* sums = plan.hidden_sums +
                  std::int64_t{slab.first_row + Accumulators::row(tile, 0)} * plan.padded_hidden_size +
                  Accumulators::first_column(tile, 0);
    const auto for_each_piece = [&](auto visit) {
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
#pragma unroll
        for (int p = 0; p < Accumulators::kPieces; ++p)
          visit(r, p,
                sums + std::int64_t{Accumulators::row_distance(r)} * plan.padded_hidden_size +
                    p * Accumulators::kPieceStride);
      }
    };
    if (slab.block + 1 == plan.cuts.blocks) {
      if (slab.block > 0)
        for_each_piece([&](int r, int p, const float* place) { products.add(r, p, Sums::load(place).widened()); });
      return write(tile, frames, products);
    }
    if (slab.block == 0)
      return for_each_piece([&](int r, int p, float* place) { Sums::store(place, products.piece(r, p)); });
    for_each_piece([&](int r, int p, float* place) { Sums::add(place, products.piece(r, p)); });
  }

 private:
  __device__ __forceinline__ void write(const Tile& tile, const TileFrames& frames, Accumulators& products) const {
    const float scale = plan.state->gradient_scale;
    const head::Parameter<Element> gradient{plan.hidden_gradient, false};
    std::int64_t starts[Accumulators::kRows];
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r)
      starts[r] = frames.at[r].n < 0 ? -1 : plan.hidden_rows.start(frames.at[r].n, frames.at[r].t);
    gradient.store_tile(tile, starts, plan.hidden_size,
                        [&](int r, int p) { return unscaled<Element>(products.piece(r, p), scale); });
  }
};

}  // namespace rnntlab::linear_ctc::cuda
