#include "gpu/steps/on_gpu.cuh"
#include "ops/ranges/steps.hpp"

void rnntlab::ranges::run_on_gpu(const Problem& problem) {
  choose_ranges(cuda::OnGpu{cuda::stream_of(problem.batch)}, problem);
}
