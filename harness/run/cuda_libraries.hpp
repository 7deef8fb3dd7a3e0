#pragma once

#include <string>
#include <vector>

#include "harness/run/device.hpp"

// What the harness asks of cuBLAS, NVML and the driver, on the current GPU. They are opened at run time and are never
// closed, so that the harness builds and runs without them.
namespace rnntlab::harness {

/// Queues the product on the default stream. False if cuBLAS is not installed, or lacks this type on this GPU.
bool multiply_with_cublas(const SquareProduct& product);

/// Empty if NVML is not installed, or cannot tell.
std::vector<std::string> throttle_reasons_from_nvml();

/// These need a driver for CUDA 12.5 or later, and do nothing without one. `event` is a cudaEvent_t.
/// All later work, on any stream, waits for the event.
void hold_every_stream_until(void* event);
/// The event passes when all work so far, on any stream, has ended. Returns whether it was recorded.
bool record_after_every_stream(void* event);

}  // namespace rnntlab::harness
