#pragma once

#include <memory>

#include "rnntlab/backend.hpp"

namespace rnntlab::core {

std::unique_ptr<Backend> make_cpu_rnnt(BackendInfo info);

// Without CUDA, cuda/absent.cpp gives these as backends that are listed and say why they cannot run.
std::unique_ptr<Backend> make_cuda_rnnt(BackendInfo info);
std::unique_ptr<Backend> make_cuda_baseline(BackendInfo info);

}  // namespace rnntlab::core
