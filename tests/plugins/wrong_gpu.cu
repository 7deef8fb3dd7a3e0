// Slips that only a GPU kernel can make, each wrapped round cuda-dense.
#include <cuda_runtime.h>

#include <array>

#include "tests/plugins/kernel_table.hpp"

namespace rnntlab::tests {
namespace {

const char* correct(const rnntlab_problem* problem) {
  return rnntlab_run("cuda-dense", problem) == RNNTLAB_OK ? nullptr : rnntlab_last_error();
}

cudaStream_t stream_of(const rnntlab_problem* problem) { return static_cast<cudaStream_t>(problem->stream); }

const char* text_of(cudaError_t code) { return code == cudaSuccess ? nullptr : cudaGetErrorString(code); }

const char* default_stream(const void*, const rnntlab_problem* problem) {
  rnntlab_problem moved = *problem;
  moved.stream = nullptr;
  return correct(&moved);
}

const char* waits(const void*, const rnntlab_problem* problem) {
  const char* error = correct(problem);
  return error != nullptr ? error : text_of(cudaStreamSynchronize(stream_of(problem)));
}

/// Touches each utterance's first gradient, through an offset that is an int.
__global__ void touch(volatile float* gradients, int utterance_size) {
  const int offset = static_cast<int>(blockIdx.x * utterance_size);
  gradients[offset] = gradients[offset];
}

const char* narrow_offset(const void*, const rnntlab_problem* p) {
  if (const char* error = correct(p)) return error;
  touch<<<p->utterances, 1, 0, stream_of(p)>>>(static_cast<float*>(p->gradients), p->frames * p->columns * p->classes);
  return text_of(cudaGetLastError());
}

const char* faults(const void*, const rnntlab_problem* problem) {
  if (problem->frames == 3) touch<<<1, 1, 0, stream_of(problem)>>>(nullptr, 0);
  return correct(problem);
}

rnntlab_kernel describe(const char* name, RunKernel run) {
  rnntlab_kernel kernel = plain_kernel(name, run);
  kernel.device = RNNTLAB_CUDA;
  kernel.features = RNNTLAB_STREAM_ORDERED | RNNTLAB_GRAPH_SAFE;
  kernel.workspace_bytes = [](const void*, const rnntlab_problem* problem) {
    size_t bytes = 0;
    rnntlab_workspace_bytes("cuda-dense", problem, &bytes);
    return bytes;
  };
  return kernel;
}

}  // namespace
}  // namespace rnntlab::tests

const rnntlab_plugin* rnntlab_plugin_entry() {
  using namespace rnntlab::tests;
  static const std::array kernels{describe("default-stream", default_stream), describe("waits", waits),
                                  describe("narrow-offset", narrow_offset), describe("faults", faults)};
  return plugin_of(kernels);
}
