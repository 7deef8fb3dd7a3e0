#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "ops/joiner/cuda/plan.hpp"

// Pieces of eight elements, as they lie in memory and as floats.
namespace rnntlab::joiner::cuda {

template <class Element>
constexpr bool kIsBFloat16 = std::is_same_v<Element, __nv_bfloat16>;

/// The type in which a chunk's hidden gradients are stored. They could overflow float16, whatever the gradient scale.
template <class Element>
using HiddenGradient = std::conditional_t<kIsBFloat16<Element>, Element, float>;

/// Adjacent lanes take the pieces of one row of a panel, so that their accesses fill whole cache lines.
constexpr int kRowLanes = kPanelSide / kPieceSize;

template <class Element>
struct alignas(16) Stored {
  std::uint32_t words[kPieceSize * sizeof(Element) / 4];

  /// `source` must be on a 16-byte boundary.
  __device__ __forceinline__ static Stored load(const Element* source) {
    return *reinterpret_cast<const Stored*>(source);
  }
  __device__ __forceinline__ void store(Element* target) const { *reinterpret_cast<Stored*>(target) = *this; }

  __device__ __forceinline__ static Stored rounded(const Piece& piece) {
    Stored result;
#pragma unroll
    for (int i = 0; i < kPieceSize; i += 2) {
      if constexpr (std::is_same_v<Element, float>) {
        result.words[i] = __float_as_uint(piece.at[i]);
        result.words[i + 1] = __float_as_uint(piece.at[i + 1]);
      } else if constexpr (kIsBFloat16<Element>) {
        result.words[i / 2] = word_of(__floats2bfloat162_rn(piece.at[i], piece.at[i + 1]));
      } else {
        result.words[i / 2] = word_of(__floats2half2_rn(piece.at[i], piece.at[i + 1]));
      }
    }
    return result;
  }

  __device__ __forceinline__ Piece widened() const {
    Piece piece;
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) {
      if constexpr (std::is_same_v<Element, float>) {
        piece.at[i] = __uint_as_float(words[i]);
      } else if constexpr (kIsBFloat16<Element>) {
        piece.at[i] = __uint_as_float(i % 2 == 0 ? words[i / 2] << 16U : words[i / 2] & 0xFFFF0000U);
      } else {
        piece.at[i] = __half2float(__ushort_as_half(static_cast<unsigned short>(words[i / 2] >> (i % 2 * 16))));
      }
    }
    return piece;
  }

 private:
  template <class Pair>
  __device__ __forceinline__ static std::uint32_t word_of(Pair pair) {
    return reinterpret_cast<const std::uint32_t&>(pair);
  }
};

/// Reads `count` elements, or a whole piece if that is fewer, from any address. The rest of the piece is 0.
/// Such rows are rare, so this is a loop through local memory, which takes little code wherever it is inlined.
template <class Element>
__device__ __forceinline__ Stored<Element> load_elements(const Element* source, int count) {
  Stored<Element> result{};
#pragma unroll 1
  for (int i = 0; i < min(count, kPieceSize); ++i) {
    using Bits = std::conditional_t<sizeof(Element) == 4, std::uint32_t, std::uint16_t>;
    constexpr int kPerWord = 4 / sizeof(Element);
    result.words[i / kPerWord] |= std::uint32_t{reinterpret_cast<const Bits*>(source)[i]} << (i % kPerWord * 16);
  }
  return result;
}

/// Piece i starts at `k_of(i)`, which is less than H, in `row_of(i)`, which is a row of the encoder or the predictor.
template <class Element, int kCount, class RowOf, class KOf>
__device__ __forceinline__ void load_inputs(const Plan& plan, Stored<Element> (&pieces)[kCount], RowOf row_of,
                                            KOf k_of) {
  if (plan.has_vector_rows) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) pieces[i] = Stored<Element>::load(row_of(i) + k_of(i));
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) pieces[i] = load_elements(row_of(i) + k_of(i), plan.hidden_size - k_of(i));
  }
}

template <class Element>
__device__ __forceinline__ Stored<Element> load_input(const Plan& plan, const Element* row, int k) {
  return plan.has_vector_rows ? Stored<Element>::load(row + k) : load_elements(row + k, plan.hidden_size - k);
}

/// Writes the piece that starts at k < H in a row of the encoder's or the predictor's gradient.
template <class Element>
__device__ __forceinline__ void store_input_gradient(const Plan& plan, Element* row, int k, const Piece& piece) {
  if (plan.has_vector_rows) return Stored<Element>::rounded(piece).store(row + k);
#pragma unroll
  for (int i = 0; i < kPieceSize; ++i) {
    if (k + i < plan.hidden_size) row[k + i] = static_cast<Element>(piece.at[i]);
  }
}

template <class Element>
__device__ __forceinline__ Stored<Element> weight_piece(const Plan& plan, int v, int k) {
  const auto* weight = static_cast<const Element*>(plan.weight);
  return Stored<Element>::load(weight + matrix_offset(interleaved(v), k, plan.padded_hidden_size));
}

template <class Element>
__device__ __forceinline__ const Element* encoder_row(const Plan& plan, Cell cell) {
  return static_cast<const Element*>(plan.encoder) + plan.lattice.frame_index(cell) * plan.hidden_size;
}

template <class Element>
__device__ __forceinline__ const Element* predictor_row(const Plan& plan, Cell cell) {
  return static_cast<const Element*>(plan.predictor) + plan.lattice.column_index(cell) * plan.hidden_size;
}

}  // namespace rnntlab::joiner::cuda
