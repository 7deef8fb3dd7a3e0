#pragma once

#include "gpu/steps/on_gpu.cuh"
#include "lattice/general/plan.hpp"
#include "lattice/log_score.hpp"

// What passes.hpp needs of a GPU.
namespace rnntlab::transducer {

void find_offsets(cuda::OnGpu device, const Plan& plan);
void normalise_tokens(cuda::OnGpu device, const Plan& plan);
void recurse(cuda::OnGpu device, const Plan& plan, Scaled kind, bool with_alphas);
void recurse(cuda::OnGpu device, const Plan& plan, core::LogScore kind, bool with_alphas);
void write_scores_gradient(cuda::OnGpu device, const Plan& plan);

}  // namespace rnntlab::transducer
