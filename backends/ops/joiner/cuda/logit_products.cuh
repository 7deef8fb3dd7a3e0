#pragma once

#include "ops/joiner/cuda/product.cuh"

// The two products that compute logits. The logits never leave the registers.
namespace rnntlab::joiner::cuda {

/// Hidden rows times the weight.
template <class Element>
struct Logits {
  static constexpr bool kTransposed = false;
  const Plan& plan;
  int rows;

  __device__ Operand<Element> left() const {
    return Operand<Element>::template of<false>(plan.hidden, plan.padded_hidden_size);
  }
  __device__ Operand<Element> right() const {
    return Operand<Element>::template of<false>(plan.weight, plan.padded_hidden_size);
  }
  __device__ Tiling tiling() const {
    return {ceil_div(rows, kTileSide), plan.padded_classes / kTileSide, ceil_div(plan.hidden_size, kPanelSide)};
  }

  struct Prefetched {
    Piece biases[Accumulators::kPieces];
    int labels[Accumulators::kRows];
  };

  __device__ __forceinline__ Prefetched prefetch(const Tile& tile) const {
    Prefetched result;
#pragma unroll
    for (int p = 0; p < Accumulators::kPieces; ++p) {
      result.biases[p] = Stored<float>::load(plan.base2_bias + Accumulators::first_column(tile, p)).widened();
    }
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) result.labels[r] = plan.row_labels[Accumulators::row(tile, r)];
    return result;
  }

  __device__ __forceinline__ static Piece logits(Accumulators& products, const Prefetched& prefetched, int r, int p) {
    Piece piece = products.piece(r, p);
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) piece.at[i] = base2_logit(piece.at[i], prefetched.biases[p].at[i]);
    return piece;
  }
};

/// Reduces each row of a tile to a RowSum, and keeps the logits of the blank and the label if the tile holds them.
template <class Element>
struct RowSums : Logits<Element> {
  using typename Logits<Element>::Prefetched;
  using Row = Piece[Accumulators::kPieces];

  __device__ RowSums(const Plan& whole, int chunk_rows) : Logits<Element>{whole, chunk_rows} {}

  __device__ __forceinline__ void finish(const Tile& tile, const Prefetched& prefetched, Accumulators& products) const {
    const ForwardChunk& chunk = this->plan.forward;
    Row logits[Accumulators::kRows];
    RowSum sums[Accumulators::kRows];
    bool is_any_dwarfed = false;
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
#pragma unroll
      for (int p = 0; p < Accumulators::kPieces; ++p) logits[r][p] = this->logits(products, prefetched, r, p);
      sums[r].maximum = maximum_of(logits[r]);
      sums[r].rest = sum_of<false>(logits[r], sums[r].maximum) - 1;
      is_any_dwarfed |= is_dwarfed(sums[r]);
    }
    // Leaving the maximum out of every sum would slow all rows, for the few in which it dwarfs the other terms.
    const bool has_several_tokens = this->plan.tokens - tile.column * kTileSide > 1;
    if (has_several_tokens && __any_sync(kAllLanes, is_any_dwarfed)) {
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
        const float rest = sum_of<true>(logits[r], sums[r].maximum);
        if (is_dwarfed(sums[r])) sums[r].rest = rest;
      }
    }
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
      const int row = Accumulators::row(tile, r);
      if (lane() % Accumulators::kRowLanes == r)
        chunk.row_sums[std::int64_t{tile.column} * chunk.capacity + row] = sums[r];
      keep_if_held(logits[r], this->plan.blank - Accumulators::first_column(tile, 0), chunk.arc_logits[row].blank);
      keep_if_held(logits[r], prefetched.labels[r] - Accumulators::first_column(tile, 0), chunk.arc_logits[row].label);
    }
  }

 private:
  __device__ __forceinline__ static bool is_dwarfed(RowSum sum) { return fabsf(sum.rest) < kSmallestPlainRest; }

  __device__ __forceinline__ static float maximum_of(const Row& logits) {
    float maximum = kLowestMaximum;
#pragma unroll
    for (const Piece& piece : logits) {
#pragma unroll
      for (const float logit : piece.at) maximum = fmaxf(maximum, logit);
    }
    return lane_maximum<Accumulators::kRowLanes>(maximum);
  }

  template <bool kWithoutMaximum>
  __device__ __forceinline__ static float sum_of(const Row& logits, float maximum) {
    float sum = 0;
#pragma unroll
    for (const Piece& piece : logits) {
#pragma unroll
      for (const float logit : piece.at)
        sum += core::fast_exp2((kWithoutMaximum && logit == maximum ? -INFINITY : logit) - maximum);
    }
    return lane_sum<Accumulators::kRowLanes>(sum);
  }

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
    float logit = piece.at[0];
#pragma unroll
    for (int i = 1; i < kPieceSize; ++i) logit = offset % kPieceSize >= i ? piece.at[i] : logit;
    kept = logit;
  }
};

/// Turns a tile of logits into their gradient. The bias's gradient is summed here, before that is rounded.
template <class Element>
struct LogitGradients : Logits<Element> {
  struct Prefetched : Logits<Element>::Prefetched {
    RowGradient rows[Accumulators::kRows];
  };

  __device__ LogitGradients(const Plan& whole, int chunk_rows) : Logits<Element>{whole, chunk_rows} {}

  __device__ __forceinline__ Prefetched prefetch(const Tile& tile) const {
    Prefetched result{Logits<Element>::prefetch(tile)};
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) result.rows[r] = this->plan.backward.rows[Accumulators::row(tile, r)];
    return result;
  }

  __device__ __forceinline__ void finish(const Tile& tile, const Prefetched& prefetched, Accumulators& products) const {
    const Plan& plan = this->plan;
#pragma unroll
    for (int p = 0; p < Accumulators::kPieces; ++p) {
      const int first_class = Accumulators::first_column(tile, p);
      Piece gradients[Accumulators::kRows];
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
        gradients[r] = mapped(this->logits(products, prefetched, r, p),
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
      if (plan.rule.clamp > 0) {
#pragma unroll
        for (int r = 0; r < Accumulators::kRows; ++r) {
          gradients[r] = mapped(gradients[r], [&](float value) { return prefetched.rows[r].limited(value); });
        }
      }
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
        const std::int64_t offset = matrix_offset(Accumulators::row(tile, r), first_class, plan.padded_classes);
        Stored<Element>::rounded(gradients[r]).store(static_cast<Element*>(plan.backward.logit_gradients) + offset);
      }
      if (!plan.wants_bias_gradient) continue;
      const std::int64_t part = tile.row * kTileWarps + Accumulators::warp();
      plan.backward.warp_bias_sums[part * plan.padded_classes + first_class + lane() / Accumulators::kRowLanes] =
          column_sum((gradients[0] + gradients[1]) + (gradients[2] + gradients[3]));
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

  /// Sums a piece over the eight lanes that hold the same columns, and gives the i-th of those lanes column i. In each
  /// exchange a lane hands over half of its columns and keeps the other half, so seven shuffles do the work of 24.
  __device__ __forceinline__ static float column_sum(Piece piece) {
#pragma unroll
    for (int kept = kPieceSize / 2; kept >= 1; kept /= 2) {
      const int distance = kept * Accumulators::kRowLanes;
      const bool keeps_upper = (lane() & distance) != 0;
#pragma unroll
      for (int i = 0; i < kPieceSize / 2; ++i) {
        if (i >= kept) continue;
        const float lower = piece.at[i];
        const float upper = piece.at[i + kept];
        piece.at[i] = (keeps_upper ? upper : lower) + __shfl_xor_sync(kAllLanes, keeps_upper ? lower : upper, distance);
      }
    }
    return piece.at[0];
  }
};

}  // namespace rnntlab::joiner::cuda
