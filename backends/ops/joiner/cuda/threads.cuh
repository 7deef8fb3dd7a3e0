#pragma once

#include <algorithm>

#include "gpu/elements.cuh"
#include "gpu/lanes.cuh"
#include "gpu/launch.cuh"
#include "gpu/tuning/architectures.hpp"
#include "ops/joiner/cuda/kernels.hpp"

// How the joiner's kernels are launched.
namespace rnntlab::joiner::cuda {

/// Every kernel takes the plan first.
template <class... Parameters>
void launch(const Call& call, void (*kernel)(Plan, Parameters...), Grid grid,
            std::type_identity_t<Parameters>... arguments) {
  RNNTLAB_CUDA_CHECK(rnntlab::cuda::launch(kernel, grid, stream_of(call.problem), call.plan, arguments...));
}

/// For a kernel whose blocks stride over up to this many blocks' worth of work.
inline Grid striding_blocks(const Call& call, std::int64_t blocks) {
  return Grid{std::min<std::int64_t>(
                  blocks, call.gpu.multiprocessors * tuning_for(call.gpu.code_architecture).filling_blocks_per_sm),
              kBlockThreads}
      .overlapping();
}

/// For a kernel whose threads stride over up to this many items.
inline Grid striding_threads(const Call& call, std::int64_t items) {
  return striding_blocks(call, ceil_div(items, kBlockThreads));
}

}  // namespace rnntlab::joiner::cuda
