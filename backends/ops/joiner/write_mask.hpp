#pragma once

#include "api/dropout_mask.hpp"
#include "ops/joiner/dropout.hpp"

namespace rnntlab::joiner {

/// A step for each piece of each row.
struct WriteMask {
  DropoutMask mask;
  Dropout dropout;
  std::int64_t pieces_of_row;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t row = item / pieces_of_row;
    const std::int64_t frame = row / mask.rows;
    const int first = static_cast<int>(item % pieces_of_row) * kPieceSize;
    const Cell cell{static_cast<int>(frame / mask.frames), static_cast<int>(frame % mask.frames),
                    static_cast<int>(mask.columns == nullptr ? row % mask.rows : mask.columns[row])};
    const Piece ones = mapped(Piece{}, [](float) { return 1.0F; });
    const Piece kept = dropout.applied(ones, static_cast<std::uint64_t>(*mask.seed), cell, first);
    for (int i = 0; i < kPieceSize && first + i < mask.hidden_size; ++i) {
      mask.is_kept[row * mask.hidden_size + first + i] = kept.at[i] == 0 ? 0 : 1;
    }
  }
};

/// A build without CUDA does not define this.
void run_on_gpu(const WriteMask& step, std::int64_t pieces, void* stream);

}  // namespace rnntlab::joiner
