#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace rnntlab::cuda {

inline void check(cudaError_t code, const char* expression, const char* file, int line) {
  if (code == cudaSuccess) return;
  // Reported here, so it must not be found again by the next caller of cudaGetLastError.
  static_cast<void>(cudaGetLastError());
  throw std::runtime_error(std::string(expression) + " failed at " + file + ":" + std::to_string(line) + ": " +
                           cudaGetErrorString(code));
}

}  // namespace rnntlab::cuda

#define RNNTLAB_CUDA_CHECK(expression) ::rnntlab::cuda::check((expression), #expression, __FILE__, __LINE__)
