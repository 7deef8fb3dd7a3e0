// Built in place of cuda_device.cpp where there is no toolkit.
#include "harness/run/device.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {

Device& cuda_device() { throw UsageError("{}", api::kNoCuda); }

void select_cuda_device(int index) { throw UsageError("--device {}: {}", index, api::kNoCuda); }

std::string cuda_runtime_version() { return ""; }

}  // namespace rnntlab::harness
