// Slips that only a GPU kernel can make, each wrapped round cuda-dense.
#include <cuda_runtime.h>

#include <array>

#include "tests/plugins/kernel_table.hpp"

namespace rnntlab::tests {
namespace {

void* gradient_of(const rnntlab_call* call) { return rnntlab_find_tensor(call, "scores")->gradient; }

const char* correct(const rnntlab_call* call) {
  const int pass = gradient_of(call) == nullptr ? RNNTLAB_PASS_FORWARD : RNNTLAB_PASS_BACKWARD;
  return rnntlab_call_run("cuda-dense", call, pass) == RNNTLAB_OK ? nullptr : rnntlab_last_error();
}

cudaStream_t stream_of(const rnntlab_call* call) { return static_cast<cudaStream_t>(call->stream); }

const char* text_of(cudaError_t code) { return code == cudaSuccess ? nullptr : cudaGetErrorString(code); }

const char* default_stream(const void*, const rnntlab_call* call) {
  rnntlab_call moved = *call;
  moved.stream = nullptr;
  return correct(&moved);
}

const char* waits(const void*, const rnntlab_call* call) {
  const char* error = correct(call);
  return error != nullptr ? error : text_of(cudaStreamSynchronize(stream_of(call)));
}

/// Touches each utterance's first gradient, through an offset that is an int.
__global__ void touch(volatile float* gradients, int utterance_size) {
  const int offset = static_cast<int>(blockIdx.x * utterance_size);
  gradients[offset] = gradients[offset];
}

const char* narrow_offset(const void*, const rnntlab_call* call) {
  if (const char* error = correct(call); error != nullptr || gradient_of(call) == nullptr) return error;
  const int64_t* shape = rnntlab_find_tensor(call, "scores")->shape;
  touch<<<shape[0], 1, 0, stream_of(call)>>>(static_cast<float*>(gradient_of(call)), shape[1] * shape[2] * shape[3]);
  return text_of(cudaGetLastError());
}

const char* faults(const void*, const rnntlab_call* call) {
  if (rnntlab_find_option(call, "T")->number == 3) touch<<<1, 1, 0, stream_of(call)>>>(nullptr, 0);
  return correct(call);
}

rnntlab_kernel_v2 describe(const char* name, RunKernel run) {
  rnntlab_kernel_v2 kernel = plain_kernel(name, run);
  kernel.device = RNNTLAB_CUDA;
  kernel.features = RNNTLAB_STREAM_ORDERED | RNNTLAB_GRAPH_SAFE;
  kernel.workspace_bytes = [](const void*, const rnntlab_call* call) {
    size_t bytes = 0;
    rnntlab_call_workspace_bytes("cuda-dense", call, RNNTLAB_PASS_FORWARD, &bytes);
    return bytes;
  };
  return kernel;
}

}  // namespace
}  // namespace rnntlab::tests

const rnntlab_plugin_v2* rnntlab_plugin_v2_entry() {
  using namespace rnntlab::tests;
  static const std::array kernels{describe("default-stream", default_stream), describe("waits", waits),
                                  describe("narrow-offset", narrow_offset), describe("faults", faults)};
  return plugin_of(kernels);
}
