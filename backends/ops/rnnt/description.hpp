#pragma once

#include "lattice/general/problem.hpp"

// The RNN-Transducer loss. docs/conventions.md defines it.
namespace rnntlab::core {

transducer::Problem decode_rnnt_call(const api::Call& call, api::Pass pass);

// A problem that the plain lattice's kernels cannot take goes to lattice/general/.
Count rnnt_workspace(DeviceKind device, const transducer::Problem& problem, api::Pass pass);
void run_rnnt(DeviceKind device, const transducer::Problem& problem, api::Pass pass);

// For the plain lattice. A build without CUDA does not define the second.
void run_rnnt_on_cpu(const LatticeProblem& problem, api::Pass pass);
void run_rnnt_on_gpu(const LatticeProblem& problem, api::Pass pass);

std::unique_ptr<api::Kernel> make_cuda_baseline(api::KernelInfo info);

}  // namespace rnntlab::core
