#include "ops/joiner/write_mask.hpp"

#include "gpu/grid.hpp"
#include "gpu/steps/on_either.hpp"

namespace rnntlab::joiner {

void write_on(DeviceKind device, const DropoutMask& mask, void* stream) {
  const WriteMask step{mask, Dropout(mask.probability), rnntlab::cuda::ceil_div(mask.hidden_size, kPieceSize)};
  core::for_each_on(device, mask.utterances * mask.frames * mask.rows * step.pieces_of_row, step, stream);
}

}  // namespace rnntlab::joiner
