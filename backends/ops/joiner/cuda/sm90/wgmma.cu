// This file is compiled for sm_90a alone, whose code no other GPU can run.
#include "gemm/sm90/wgmma_kernel.cuh"
#include "ops/joiner/cuda/jobs.cuh"

namespace rnntlab::joiner::cuda {
bool can_run_wgmma(const Gpu& gpu) { return gemm::can_run_with_wgmma<ArcsJob<__nv_bfloat16>>(gpu); }

void run_job_with_wgmma(const Call& call, JobKind kind, const Counter* list_length) {
  with_job(call, kind, list_length, [&]<class Job>(const JobArguments& arguments, cudaStream_t stream) {
    gemm::run_with_wgmma<Job>(call.gpu, arguments, stream);
  });
}

}  // namespace rnntlab::joiner::cuda
