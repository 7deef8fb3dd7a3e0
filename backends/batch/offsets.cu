#include <cub/block/block_scan.cuh>

#include "batch/offsets.hpp"
#include "gpu/launch.cuh"
#include "gpu/reduce.cuh"

namespace rnntlab::cuda {
namespace {

using core::Offsets;

__global__ void offsets_kernel(core::BatchIndex batch, Offsets* offsets) {
  using Scan = cub::BlockScan<Offsets, kOffsetThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  Offsets carried{0, 0};
  if (threadIdx.x == 0) offsets[0] = carried;
  for (std::int64_t first = 0; first < batch.utterances(); first += kOffsetThreads) {
    const std::int64_t n = first + threadIdx.x;
    Offsets sum = n < batch.utterances() ? batch.extent(n) : Offsets{0, 0};
    Offsets block_sum;
    Scan(storage).InclusiveScan(sum, sum, core::Plus{}, block_sum);
    if (n < batch.utterances()) offsets[n + 1] = carried + sum;
    carried = carried + block_sum;
    __syncthreads();
  }
}

}  // namespace

void sum_offsets(const core::BatchIndex& batch, Offsets* offsets, void* stream) {
  RNNTLAB_CUDA_CHECK(launch(offsets_kernel, {1, kOffsetThreads}, static_cast<cudaStream_t>(stream), batch, offsets));
}

}  // namespace rnntlab::cuda
