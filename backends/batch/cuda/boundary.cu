#include "api/boundary.hpp"
#include "gpu/steps/on_gpu.cuh"

namespace rnntlab::transcripts {

void run_on_gpu(const SplitBoundary& step, std::int64_t utterances, void* stream) {
  cuda::OnGpu{static_cast<cudaStream_t>(stream)}.for_each(utterances, step);
}

}  // namespace rnntlab::transcripts
