#include "gemm/portable_kernel.cuh"
#include "ops/linear_ctc/cuda/job.cuh"

namespace rnntlab::linear_ctc::cuda {

void run_job_portably(const Gpu& gpu, const Problem& problem, const JobArguments& arguments) {
  with_element(problem.element_type,
               [&]<class Element>(Element) { gemm::run_portably<Job<Element>>(gpu, arguments, stream_of(problem)); });
}

}  // namespace rnntlab::linear_ctc::cuda
