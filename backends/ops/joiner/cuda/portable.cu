#include "gemm/portable_kernel.cuh"
#include "ops/joiner/cuda/jobs.cuh"

namespace rnntlab::joiner::cuda {
void run_job_portably(const Call& call, JobKind kind, const Counter* list_length) {
  with_job(call, kind, list_length, [&]<class Job>(const JobArguments& arguments, cudaStream_t stream) {
    gemm::run_portably<Job>(call.gpu, arguments, stream);
  });
}

}  // namespace rnntlab::joiner::cuda
