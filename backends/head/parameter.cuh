#pragma once

#include "gemm/product.cuh"

namespace rnntlab::head {

using core::kPieceSize;
using core::Piece;
using cuda::Stored;

/// A caller's tensor, such as a parameter or its gradient, which is of the element type or else float32.
template <class Element>
struct Parameter {
  void* data;
  bool is_float;

  template <class Work>
  __device__ __forceinline__ auto at(std::int64_t i, Work work) const {
    return is_float ? work(static_cast<float*>(data) + i) : work(static_cast<Element*>(data) + i);
  }

  __device__ float load(std::int64_t i) const {
    return at(i, [](const auto* place) { return static_cast<float>(*place); });
  }
  __device__ void store(std::int64_t i, float value) const {
    at(i, [&]<class Value>(Value* place) { *place = static_cast<Value>(value); });
  }

  /// These take a piece, or `count` elements if that is fewer.
  __device__ Piece load(std::int64_t i, int count) const {
    return at(i, [&]<class Value>(const Value* place) {
      return (is_whole(place, count) ? Stored<Value>::load(place) : Stored<Value>::load_some(place, count)).widened();
    });
  }
  __device__ void store(std::int64_t i, const Piece& piece, int count) const {
    at(i, [&]<class Value>(Value* place) {
      is_whole(place, count) ? Stored<Value>::rounded(piece).store(place)
                             : Stored<Value>::store_some(place, piece, count);
    });
  }

  /// For an epilogue. `piece_of(r, p)` goes to `starts[r]` plus its column, unless that start is negative. Rows of
  /// whole vectors have code of their own, since code that is skipped after each piece would still fill the instruction
  /// cache.
  template <class PieceOf>
  __device__ __forceinline__ void store_tile(const gemm::Tile& tile,
                                             const std::int64_t (&starts)[gemm::Accumulators::kRows], int width,
                                             PieceOf piece_of) const {
    at(0, [&]<class Value>(Value* first) {
      const auto for_each_piece = [&](auto store) {
#pragma unroll
        for (int r = 0; r < gemm::Accumulators::kRows; ++r) {
#pragma unroll
          for (int p = 0; p < gemm::Accumulators::kPieces; ++p) {
            const int k = gemm::Accumulators::first_column(tile, p);
            const Piece piece = piece_of(r, p);
            if (starts[r] >= 0 && k < width) store(first + starts[r] + k, piece, width - k);
          }
        }
      };
      bool has_vectors = width % kPieceSize == 0;
#pragma unroll
      for (const std::int64_t start : starts) has_vectors &= start < 0 || is_whole(first + start, kPieceSize);
      if (!__all_sync(cuda::kAllLanes, has_vectors))
        return for_each_piece(
            [](Value* place, const Piece& piece, int count) { Stored<Value>::store_some(place, piece, count); });
      for_each_piece(
          [](Value* place, const Piece& piece, int /*count*/) { Stored<Value>::rounded(piece).store(place); });
    });
  }

  __device__ static bool is_whole(const void* place, int count) {
    return count >= kPieceSize && reinterpret_cast<std::uintptr_t>(place) % cuda::kVectorBytes == 0;
  }
};

struct WeightPiece {
  int v;
  int k;
  Piece values;
};

/// Moves one piece of the weight to the right operand of the logits, and returns it. Items count through the padded
/// rows.
template <class Element>
__device__ __forceinline__ WeightPiece pack_weight_piece(Parameter<Element> weight, int classes, int hidden_size,
                                                         const gemm::Matrix& packed, int parts, std::int64_t item) {
  const int row_pieces = packed.width / kPieceSize;
  const int v = static_cast<int>(item / row_pieces);
  const int k = static_cast<int>(item % row_pieces) * kPieceSize;
  const Piece piece = v < classes ? weight.load(std::int64_t{v} * hidden_size + k, hidden_size - k) : Piece{};
  gemm::store_parts<true>(packed, packed.at(gemm::interleaved(v), k), Stored<Element>::rounded(piece), parts);
  return {v, k, piece};
}

}  // namespace rnntlab::head
