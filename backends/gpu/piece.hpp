#pragma once

#include "gpu/steps/unroll.hpp"
#include "rnntlab/export.h"

namespace rnntlab::core {

/// Values are handled eight at a time. That is 16 bytes of a 16-bit type, and one draw of dropout's generator. It also
/// spreads the cost of any choice that is made at run time, which keeps the kernels few.
constexpr int kPieceSize = 8;

struct Piece {
  float at[kPieceSize];
};

template <class Function>
RNNTLAB_HOST_DEVICE Piece mapped(Piece piece, Function function) {
  RNNTLAB_UNROLL
  for (float& value : piece.at) value = function(value);
  return piece;
}

/// Indexing by a variable would move the piece from a GPU's registers to its local memory.
RNNTLAB_HOST_DEVICE float element_at(const Piece& piece, int index) {
  float value = piece.at[0];
  RNNTLAB_UNROLL
  for (int i = 1; i < kPieceSize; ++i) value = index >= i ? piece.at[i] : value;
  return value;
}

template <class Predicate>
RNNTLAB_HOST_DEVICE bool holds_for_all(const Piece& piece, Predicate predicate) {
  bool holds = true;
  RNNTLAB_UNROLL
  for (const float value : piece.at) holds &= predicate(value);
  return holds;
}

RNNTLAB_HOST_DEVICE Piece operator+(Piece a, const Piece& b) {
  RNNTLAB_UNROLL
  for (int i = 0; i < kPieceSize; ++i) a.at[i] += b.at[i];
  return a;
}

RNNTLAB_HOST_DEVICE Piece operator*(Piece a, const Piece& b) {
  RNNTLAB_UNROLL
  for (int i = 0; i < kPieceSize; ++i) a.at[i] *= b.at[i];
  return a;
}

}  // namespace rnntlab::core
