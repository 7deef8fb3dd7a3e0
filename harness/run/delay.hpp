#pragma once

#include <cuda_runtime_api.h>

namespace rnntlab::harness {

/// Keeps a stream busy. For a fixed time, and not until the host says so: a kernel that waits for the device inside
/// its call would then wait for ever.
void delay_stream(cudaStream_t stream, double seconds);

}  // namespace rnntlab::harness
