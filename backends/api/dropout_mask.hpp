#pragma once

#include <cstdint>

#include "api/layout.hpp"

// The joiner never stores its dropout's mask. The Python package asks for it here when a program reads the logits of a
// fused loss, so that the loss and the logits have one mask.
namespace rnntlab::joiner {

struct DropoutMask {
  const std::int64_t* seed;
  float probability;
  /// (N, T, rows): the column of the lattice that each row stands for. If null, a row's place is its column.
  const std::int64_t* columns;
  std::int64_t utterances;
  std::int64_t frames;
  std::int64_t rows;
  std::int64_t hidden_size;
  std::uint8_t* is_kept;  ///< (N, T, rows, H)
};

RNNTLAB_API void write_on(DeviceKind device, const DropoutMask& mask, void* stream);

}  // namespace rnntlab::joiner
