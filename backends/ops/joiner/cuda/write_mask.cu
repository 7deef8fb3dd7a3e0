#include "gpu/steps/on_gpu.cuh"
#include "ops/joiner/write_mask.hpp"

namespace rnntlab::joiner {

void run_on_gpu(const WriteMask& step, std::int64_t pieces, void* stream) {
  rnntlab::cuda::OnGpu{static_cast<cudaStream_t>(stream)}.for_each(pieces, step);
}

}  // namespace rnntlab::joiner
