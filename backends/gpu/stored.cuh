#pragma once

#include "gpu/memory.cuh"
#include "gpu/piece.hpp"
#include "gpu/tuning/architectures.hpp"

namespace rnntlab::cuda {

using core::kPieceSize;
using core::Piece;

template <class Element>
constexpr bool kIsBFloat16 = std::is_same_v<Element, __nv_bfloat16>;

/// A piece as it lies in memory.
template <class Element>
struct alignas(16) Stored {
  std::uint32_t words[kPieceSize * sizeof(Element) / 4];

  /// `source` must be on a 16-byte boundary.
  __device__ __forceinline__ static Stored load(const void* source) { return *static_cast<const Stored*>(source); }
  __device__ __forceinline__ void store(void* target) const { *static_cast<Stored*>(target) = *this; }

  /// Reads `count` elements, or a whole piece if that is fewer, from any address. The rest of the piece is 0.
  /// Such rows are rare, so this is a loop through local memory, which takes little code wherever it is inlined.
  __device__ __forceinline__ static Stored load_some(const Element* source, int count) {
    Stored result{};
#pragma unroll 1
    for (int i = 0; i < min(count, kPieceSize); ++i) {
      using Bits = typename detail::Word<sizeof(Element)>::Type;
      constexpr int kPerWord = 4 / sizeof(Element);
      result.words[i / kPerWord] |= std::uint32_t{reinterpret_cast<const Bits*>(source)[i]} << (i % kPerWord * 16);
    }
    return result;
  }

  __device__ __forceinline__ static void store_some(Element* target, const Piece& piece, int count) {
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i) {
      if (i < count) target[i] = static_cast<Element>(piece.at[i]);
    }
  }

  __device__ __forceinline__ static Stored rounded(const Piece& piece) {
    constexpr int kPerVector = Vector<Element>::kSize;
    Vector<std::uint32_t> vectors[kPieceSize / kPerVector];
#pragma unroll
    for (int i = 0; i < kPieceSize; i += kPerVector) vectors[i / kPerVector] = narrow<Element>(piece.at + i);
    Stored result;
#pragma unroll
    for (int i = 0; i < sizeof(words) / 4; ++i) result.words[i] = vectors[i / 4].at[i % 4];
    return result;
  }

  __device__ __forceinline__ Piece widened() const {
    Piece piece;
#pragma unroll
    for (int i = 0; i < sizeof(words) / 4; i += 4)
      widen<Element>({words[i], words[i + 1], words[i + 2], words[i + 3]}, piece.at + i);
    return piece;
  }
};

/// Two 16-bit elements, on which one instruction works from sm_80 on.
template <class Element>
using Pair = std::conditional_t<kIsBFloat16<Element>, __nv_bfloat162, __half2>;

/// Applies `function` to the pairs in each place of some pieces.
template <class Function, class Element, class... Others>
__device__ __forceinline__ Stored<Element> by_pairs(Function function, Stored<Element> first, const Others&... others) {
#pragma unroll
  for (int i = 0; i < kPieceSize / 2; ++i) {
    const auto pair = [i](const Stored<Element>& piece) {
      return reinterpret_cast<const Pair<Element>&>(piece.words[i]);
    };
    first.words[i] = core::same_bits<std::uint32_t>(function(pair(first), pair(others)...));
  }
  return first;
}

}  // namespace rnntlab::cuda
