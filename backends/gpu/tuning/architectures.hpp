#pragma once

#include "rnntlab/export.h"

// The tuning that differs between architectures. The other files of this folder fix the shapes of shared memory and of
// workspaces, which the host and every architecture's code must agree on.
namespace rnntlab::cuda {

struct Tuning {
  int filling_blocks_per_sm;   ///< Of 256 threads, for a kernel that strides over its work.
  int gradient_blocks_per_sm;  ///< The kernel that writes gradient rows keeps to the registers that this many leave.
  int product_blocks_per_sm;   ///< On mma.sync. One block can multiply while another loads or finishes a tile.
  int product_stages;          ///< Steps of such a product that a block holds. A second needs copies in the background.
  bool has_bfloat16_mma;
};

/// By `Gpu::code_architecture`. The second row was measured on sm_90. The first follows from what an SM of sm_75 holds.
RNNTLAB_HOST_DEVICE constexpr Tuning tuning_for(int architecture) {
  if (architecture < 80) return {4, 4, 2, 1, false};
  return {8, 6, 2, 2, true};
}

#ifdef __CUDA_ARCH__
constexpr int kCompiledArchitecture = __CUDA_ARCH__ / 10;
#else
constexpr int kCompiledArchitecture = 0;
#endif

/// For device code. The host must ask `tuning_for`.
constexpr Tuning kTuning = tuning_for(kCompiledArchitecture);

}  // namespace rnntlab::cuda
