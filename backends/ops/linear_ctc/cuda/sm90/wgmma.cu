// This file is compiled for sm_90a alone, whose code no other GPU can run.
#include "gemm/sm90/wgmma_kernel.cuh"
#include "ops/linear_ctc/cuda/job.cuh"

namespace rnntlab::linear_ctc::cuda {

bool can_run_wgmma(const Gpu& gpu) { return gemm::can_run_with_wgmma<Job<__nv_bfloat16>>(gpu); }

void run_job_with_wgmma(const Gpu& gpu, const Problem& problem, const JobArguments& arguments) {
  with_element(problem.element_type,
               [&]<class Element>(Element) { gemm::run_with_wgmma<Job<Element>>(gpu, arguments, stream_of(problem)); });
}

}  // namespace rnntlab::linear_ctc::cuda
