#pragma once

#include "api/kernel.hpp"
#include "api/v1/names.hpp"

// Between the first release's fixed structs, which know RNN-T and CTC, and a call of any operation.
namespace rnntlab::v1 {

/// The features that a call gives as options.
inline constexpr std::pair<Feature, const char*> kOptionFeatures[] = {{kFastEmit, "fastemit_lambda"},
                                                                      {kClamp, "clamp"},
                                                                      {kZeroInfinity, "zero_infinity"},
                                                                      {kNormByTimes, "norm_by_times"}};

/// The problem must have passed core::check_description.
RNNTLAB_API api::Call to_call(const Problem& problem, const Alignment& alignment = {});

/// The call must be of an operation that the first release had.
RNNTLAB_API Problem to_problem(const api::Call& call);

RNNTLAB_API api::KernelInfo to_kernel_info(const BackendInfo& info);
BackendInfo to_backend_info(const api::KernelInfo& info);

}  // namespace rnntlab::v1
