#include "batch/offsets.hpp"
#include "lattice/general/cuda/device.cuh"
#include "lattice/general/passes.hpp"
#include "rows/write_gradients.cuh"

namespace rnntlab::transducer {

void find_offsets(cuda::OnGpu device, const Plan& plan) {
  cuda::sum_offsets(plan.batch.lattices, plan.workspace.offsets, device.stream);
}

void write_scores_gradient(cuda::OnGpu /*device*/, const Plan& plan) { cuda::write_rows(plan); }

void run_on_gpu(const Problem& problem, api::Pass pass) {
  run_pass(cuda::OnGpu{cuda::stream_of(problem)}, problem, pass);
}

}  // namespace rnntlab::transducer
