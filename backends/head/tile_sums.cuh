#pragma once

#include "gemm/product.cuh"
#include "gpu/tuning/products.hpp"
#include "head/row_sum.hpp"

// The epilogue's share of a softmax.
namespace rnntlab::head {

using core::Piece;
using gemm::Accumulators;

__device__ __forceinline__ Piece base2_logits(Piece products, const Piece& biases, float scale = 1) {
#pragma unroll
  for (int i = 0; i < core::kPieceSize; ++i) products.at[i] = base2_logit(products.at[i], biases.at[i], scale);
  return products;
}

/// A thread's part of one row of a tile.
using TileRow = Piece[Accumulators::kPieces];

__device__ __forceinline__ float maximum_of(const TileRow& logits) {
  float maximum = core::kLowestMaximum;
#pragma unroll
  for (const Piece& piece : logits) {
#pragma unroll
    for (const float logit : piece.at) maximum = fmaxf(maximum, logit);
  }
  return cuda::lane_maximum<Accumulators::kRowLanes>(maximum);
}

template <bool kWithoutMaximum, class Visit>
__device__ __forceinline__ float sum_of(const TileRow& logits, float maximum, Visit visit) {
  float sum = 0;
#pragma unroll
  for (int p = 0; p < Accumulators::kPieces; ++p) {
    const Piece terms = mapped(logits[p], [&](float logit) {
      return core::fast_exp2((kWithoutMaximum && logit == maximum ? -INFINITY : logit) - maximum);
    });
#pragma unroll
    for (const float term : terms.at) sum += term;
    visit(p, terms);
  }
  return cuda::lane_sum<Accumulators::kRowLanes>(sum);
}

/// Fills in a thread's `logits` from `logits_of(r, p)`, and reduces each row of the tile to a RowSum. It shows
/// `visit(r, p, exponentials)` each piece's terms, which are relative to its row's maximum in the tile. `classes`
/// counts the softmax's classes from the tile's first on.
template <class LogitsOf, class Visit>
__device__ __forceinline__ void sum_tile_rows(int classes, TileRow (&logits)[Accumulators::kRows],
                                              RowSum (&sums)[Accumulators::kRows], LogitsOf logits_of, Visit visit) {
  const auto is_dwarfed = [](RowSum sum) { return fabsf(sum.rest) < gemm::kSmallestPlainRest; };
  bool is_any_dwarfed = false;
#pragma unroll
  for (int r = 0; r < Accumulators::kRows; ++r) {
#pragma unroll
    for (int p = 0; p < Accumulators::kPieces; ++p) logits[r][p] = logits_of(r, p);
    sums[r].maximum = maximum_of(logits[r]);
    sums[r].rest =
        sum_of<false>(logits[r], sums[r].maximum, [&](int p, const Piece& terms) { visit(r, p, terms); }) - 1;
    is_any_dwarfed |= is_dwarfed(sums[r]);
  }
  // Leaving the maximum out of every sum would slow all rows, for the few in which it dwarfs the other terms.
  if (classes > 1 && __any_sync(cuda::kAllLanes, is_any_dwarfed)) {
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
      const float rest = sum_of<true>(logits[r], sums[r].maximum, [](int /*p*/, const Piece& /*terms*/) {});
      if (is_dwarfed(sums[r])) sums[r].rest = rest;
    }
  }
}

}  // namespace rnntlab::head
