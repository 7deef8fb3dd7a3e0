#pragma once

#include "gemm/product.cuh"
#include "head/tile_sums.cuh"
#include "ops/joiner/cuda/pieces.cuh"

// The two products that compute logits. The logits never leave the registers.
namespace rnntlab::joiner::cuda {

using gemm::Accumulators;
using gemm::Tile;
using gemm::Tiling;

/// A chunk's hidden rows times a block of the weight.
template <class Element>
struct Logits {
  static constexpr bool kTransposed = false;
  const Plan& plan;
  const HiddenRows& hidden;
  Chunk chunk;
  ClassBlock block;

  __device__ Matrix left() const { return hidden.values.from_row(chunk.buffer_row); }
  __device__ Matrix right() const { return plan.weight.from_row(block.first); }
  __device__ Tiling tiling() const {
    return {ceil_div(chunk.rows, kTileSide), block.tiles, ceil_div(plan.hidden_size, kPanelSide),
            parts_of<Element>(plan)};
  }

  /// Of this thread's row r, in the arrays that hold two chunks.
  __device__ int buffer_row(const Tile& tile, int r) const { return chunk.buffer_row + Accumulators::row(tile, r); }

  /// With the biases of the thread's first few pieces.
  template <int kBiases>
  struct BiasesAndLabels {
    Piece biases[kBiases];
    int labels[Accumulators::kRows];

    __device__ __forceinline__ BiasesAndLabels(const Logits& product, const Tile& tile) {
#pragma unroll
      for (int p = 0; p < kBiases; ++p) biases[p] = product.bias_piece(tile, p);
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) labels[r] = product.hidden.labels[product.buffer_row(tile, r)];
    }
  };

  __device__ __forceinline__ Piece bias_piece(const Tile& tile, int p) const {
    return Stored<float>::load(plan.base2_bias + block.first + Accumulators::first_column(tile, p)).widened();
  }

  __device__ __forceinline__ Piece logits(Piece products, const Piece& biases) const {
    return head::base2_logits(products, biases, plan.dropout.scale);
  }
};

__device__ __forceinline__ RowSum& row_sum(const Plan& plan, unsigned row, int class_tile) {
  return plan.forward
      .row_sums[(std::int64_t{row / kTileSide} * plan.class_tiles() + class_tile) * kTileSide + row % kTileSide];
}

/// Reduces each row of a tile to a RowSum, and keeps the logits of the blank and the label if the tile holds them.
template <class Element>
struct RowSums : Logits<Element> {
  using Prefetched = typename Logits<Element>::template BiasesAndLabels<Accumulators::kPieces>;
  using Row = head::TileRow;

  __device__ RowSums(const Plan& whole, const Chunk& own)
      : Logits<Element>{whole, whole.forward.hidden, own, {0, whole.class_tiles()}} {}

  __device__ __forceinline__ Prefetched prefetch(const Tile& tile) const { return {*this, tile}; }

  __device__ __forceinline__ void finish(const Tile& tile, const Prefetched& prefetched, Accumulators& products) const {
    const ForwardChunks& arrays = this->plan.forward;
    Row logits[Accumulators::kRows];
    RowSum sums[Accumulators::kRows];
    head::sum_tile_rows(
        this->plan.tokens - tile.column * kTileSide, logits, sums,
        [&](int r, int p) { return this->logits(products.piece(r, p), prefetched.biases[p]); },
        [](int /*r*/, int /*p*/, const Piece& /*exponentials*/) {});
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
      const int row = this->buffer_row(tile, r);
      if (lane() % Accumulators::kRowLanes == r) row_sum(this->plan, row, tile.column) = sums[r];
      keep_if_held(logits[r], this->plan.blank - Accumulators::first_column(tile, 0), arrays.arc_logits[row].blank);
      // A row with no label keeps class 0's logit, which is then ignored, so that nothing reads unwritten memory.
      keep_if_held(logits[r], max(prefetched.labels[r], 0) - Accumulators::first_column(tile, 0),
                   arrays.arc_logits[row].label);
    }
  }

 private:
  /// `offset` is a class less this thread's first. Indexing by it would move the row from registers to local memory.
  __device__ __forceinline__ static void keep_if_held(const Row& logits, int offset, float& kept) {
    if (offset < 0 || offset >= kTileSide || offset % Accumulators::kPieceStride >= kPieceSize) return;
    Piece piece = logits[0];
#pragma unroll
    for (int p = 1; p < Accumulators::kPieces; ++p) {
#pragma unroll
      for (int i = 0; i < kPieceSize; ++i)
        piece.at[i] = offset >= p * Accumulators::kPieceStride ? logits[p].at[i] : piece.at[i];
    }
    kept = core::element_at(piece, offset % kPieceSize);
  }
};

/// Turns a tile of logits into their gradient. The bias's gradient is summed here, before that is rounded.
template <class Element>
struct LogitGradients : Logits<Element> {
  struct Prefetched : Logits<Element>::template BiasesAndLabels<1> {
    RowGradient rows[Accumulators::kRows];
  };

  __device__ LogitGradients(const Plan& whole, const Chunk& own, ClassBlock classes)
      : Logits<Element>{whole, whole.backward.hidden, own, classes} {}

  __device__ __forceinline__ Prefetched prefetch(const Tile& tile) const {
    Prefetched result{{*this, tile}};
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) result.rows[r] = this->plan.backward.rows[this->buffer_row(tile, r)];
    return result;
  }

  __device__ __forceinline__ void finish(const Tile& tile, const Prefetched& prefetched, Accumulators& products) const {
    const Plan& plan = this->plan;
    const Matrix& target = plan.backward.logit_gradients;
    Piece next_biases = prefetched.biases[0];
#pragma unroll
    for (int p = 0; p < Accumulators::kPieces; ++p) {
      const int column = Accumulators::first_column(tile, p);
      const int first_class = this->block.first + column;
      const Piece biases = next_biases;
      if (p + 1 < Accumulators::kPieces) next_biases = this->bias_piece(tile, p + 1);
      Piece gradients[Accumulators::kRows];
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
        gradients[r] = mapped(this->logits(products.piece(r, p), biases),
                              [&](float logit) { return prefetched.rows[r].softmax_term(logit); });
      }
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
        const int label = prefetched.labels[r];
        if (is_held_by_warp(label, first_class)) replace(gradients[r], label - first_class, prefetched.rows[r].label);
      }
      if (is_held_by_warp(plan.blank, first_class)) {
#pragma unroll
        for (int r = 0; r < Accumulators::kRows; ++r)
          replace(gradients[r], plan.blank - first_class, prefetched.rows[r].blank);
      }
      if (plan.rule.limit < INFINITY) {
#pragma unroll
        for (int r = 0; r < Accumulators::kRows; ++r) {
          // Loaded again, so that the limits take no registers when there is no clamp.
          const float limit = plan.backward.rows[this->buffer_row(tile, r)].limit;
          gradients[r] = mapped(gradients[r], [&](float value) { return core::limited(value, limit); });
        }
      }
      if (plan.lattice.durations > 0 &&
          __any_sync(kAllLanes, first_class + kPieceSize > plan.tokens && first_class < plan.classes)) {
#pragma unroll
        for (int r = 0; r < Accumulators::kRows; ++r)
          insert_durations(gradients[r], this->buffer_row(tile, r), first_class);
      }
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
        gemm::store_parts(target, Accumulators::place(target, tile, r, p), Stored<Element>::rounded(gradients[r]),
                          this->tiling().parts);
      }
      if (!plan.wants_bias_gradient) continue;
      const std::int64_t warp = tile.row * gemm::kTileWarps + Accumulators::warp();
      plan.backward.warp_bias_sums[warp * target.width + column + lane() / Accumulators::kRowLanes] =
          dealt_sums<Accumulators::kRowLanes>((gradients[0] + gradients[1]) + (gradients[2] + gradients[3])).at[0];
    }
  }

 private:
  /// The vote makes the whole warp branch together. Without it the compiler would run the rare case's code every time.
  __device__ __forceinline__ static bool is_held_by_warp(int v, int first_class) {
    return __any_sync(kAllLanes, v >= first_class && v < first_class + kPieceSize);
  }

  __device__ __forceinline__ static void replace(Piece& piece, int offset, float gradient) {
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) {
      if (offset == i) piece.at[i] = gradient;
    }
  }

  __device__ __forceinline__ void insert_durations(Piece& piece, int row, int first_class) const {
    const Plan& plan = this->plan;
    const float* gradients = plan.backward.duration_gradients + std::int64_t{row} * plan.lattice.durations;
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) {
      if (first_class + i >= plan.tokens && first_class + i < plan.classes)
        piece.at[i] = gradients[first_class + i - plan.tokens];
    }
  }
};

}  // namespace rnntlab::joiner::cuda
