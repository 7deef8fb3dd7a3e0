#pragma once

#include "gemm/panels.hpp"
#include "gpu/lanes.cuh"
#include "gpu/stored.cuh"

// Reads and writes pieces of a Matrix.
namespace rnntlab::gemm {

using cuda::lane;
using cuda::Stored;

/// Pieces in a private array, where four adjacent lanes have four adjacent pieces. A piece of floats takes two
/// instructions, and each would write half of every 32-byte sector, which the L2 cache does far more slowly than whole
/// ones. So the four first halves are stored together, and then the four second halves.
template <class Value>
struct QuadPiece {
  __device__ __forceinline__ static Stored<Value> load(const Value* place) { return Stored<Value>::load(place); }
  __device__ __forceinline__ static void store(Value* place, const Piece& piece) {
    Stored<Value>::rounded(piece).store(place);
  }
};

template <>
struct QuadPiece<float> {
  __device__ __forceinline__ static Stored<float> load(const float* place) {
    const auto first = cuda::load_whole<uint4>(place + half(0));
    const auto second = cuda::load_whole<uint4>(place + half(1));
    return {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
  }
  __device__ __forceinline__ static void store(float* place, const Piece& piece) {
#pragma unroll
    for (int i = 0; i < 2; ++i) cuda::store_whole(place + half(i), four(piece, i));
  }
  __device__ __forceinline__ static void add(float* place, const Piece& piece) {
#pragma unroll
    for (int i = 0; i < 2; ++i) cuda::add_without_waiting(place + half(i), four(piece, i));
  }

 private:
  __device__ static int half(int i) { return 16 * i - lane() % 4 * 4; }
  __device__ __forceinline__ static float4 four(const Piece& piece, int i) {
    return {piece.at[4 * i], piece.at[4 * i + 1], piece.at[4 * i + 2], piece.at[4 * i + 3]};
  }
};

/// The type in which a matrix of these elements is stored.
template <class Element>
using Part = std::conditional_t<std::is_same_v<Element, float>, __nv_bfloat16, Element>;

template <class Element>
constexpr int kMostParts = std::is_same_v<Element, float> ? kFloat32Parts : 1;

/// An infinity goes in the last part alone. That meets only the other operand's first part, which has the whole's sign.
template <bool kMayBeInfinite = false, class Element>
__device__ __forceinline__ void store_parts(const Matrix& matrix, std::uint16_t* place, const Stored<Element>& piece,
                                            int parts = kMostParts<Element>) {
  if constexpr (kMostParts<Element> == 1) {
    piece.store(place);
  } else {
    Piece rest = piece.widened();
#pragma unroll
    for (int i = 0; i < kFloat32Parts; ++i) {
      const bool holds_back = kMayBeInfinite && i + 1 < parts;
      const auto part = Stored<Part<Element>>::rounded(
          mapped(rest, [&](float value) { return holds_back && isinf(value) ? 0.0F : value; }));
      if (i < parts) part.store(place + i * matrix.part_stride);
      rest = rest + mapped(part.widened(), [](float value) { return -value; });
    }
  }
}

template <class Element>
__device__ __forceinline__ Stored<Element> load_parts(const Matrix& matrix, const std::uint16_t* place,
                                                      int parts = kMostParts<Element>) {
  if constexpr (kMostParts<Element> == 1) {
    return Stored<Element>::load(place);
  } else {
    Piece sum{};
#pragma unroll
    for (int i = kFloat32Parts - 1; i >= 0; --i) {
      if (i < parts) sum = sum + Stored<Part<Element>>::load(place + i * matrix.part_stride).widened();
    }
    return Stored<float>::rounded(sum);
  }
}

/// Writes one piece of the transposition of a matrix. The rows of both are interleaved. Items count from 0 to the
/// number of pieces, and adjacent ones gather adjacent columns, which share their cache lines.
__device__ __forceinline__ void transpose_piece(const Matrix& source, const Matrix& target, std::int64_t item,
                                                int parts) {
  // Two adjacent pieces fill a sector of the result, so two adjacent lanes write them.
  const int column = static_cast<int>(item / 2 % source.width);
  const int row = static_cast<int>(item / 2 / source.width * 2 + item % 2) * kPieceSize;
  for (int part = 0; part < parts; ++part) {
    Stored<__half> piece{};
#pragma unroll
    for (int i = 0; i < kPieceSize; ++i)
      piece.words[i / 2] |= std::uint32_t{source.at(interleaved(row + i), column)[part * source.part_stride]}
                            << (i % 2 * 16);
    piece.store(target.at(interleaved(column), row) + part * target.part_stride);
  }
}

/// The chores of a job that transpose the first tiles of rows of a matrix.
template <class Chores>
__device__ __forceinline__ void transpose(const Matrix& source, int tiles, const Matrix& target, int parts,
                                          Chores& chores) {
  chores.for_each(std::int64_t{tiles} * (kTileSide / kPieceSize) * (source.width / kWarpSize),
                  [&](std::int64_t i) { transpose_piece(source, target, i * kWarpSize + lane(), parts); });
}

}  // namespace rnntlab::gemm
