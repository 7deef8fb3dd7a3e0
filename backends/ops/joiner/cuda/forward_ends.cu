// The first and last kernels of the forward. They take in the caller's transcripts, and give back the counts of cells.
#include <climits>

#include "gpu/prefix_sum.cuh"
#include "gpu/steps/on_gpu.cuh"
#include "ops/joiner/cuda/threads.cuh"
#include "ops/joiner/transcripts.hpp"

namespace rnntlab::joiner::cuda {
namespace {

__global__ void begin_forward_kernel(const __grid_constant__ Plan plan, Transcripts transcripts,
                                     const std::uint64_t* seed, bool allows_tf32) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  if (grid_thread() == 0) {
    *plan.list_lengths = {static_cast<Counter>(lattice.utterances * kSampleCells), {}, 0};
    *lattice.seed = seed == nullptr ? 0 : *seed;
    *lattice.has_unsafe_weight = false;
    *plan.float32_parts = allows_tf32 ? gemm::kTf32Parts : gemm::kFloat32Parts;
  }
  for (std::int64_t n = blockIdx.x; n < lattice.utterances; n += gridDim.x) {
    transcripts.copy(lattice, n, BlockLanes{static_cast<int>(threadIdx.x)});
    for (int u = threadIdx.x; u < lattice.columns; u += blockDim.x) plan.spans[n * lattice.columns + u] = {INT_MAX, -1};
    __syncthreads();
    if (threadIdx.x == 0 && plan.selection.uses_bound()) lattice.use_bound(n);
    if (threadIdx.x <= kBandTally) plan.totals_of(n, threadIdx.x) = {};
    if (threadIdx.x < kSampleCells) {
      plan.list[n * kSampleCells + threadIdx.x] =
          lattice.live_cells(n) > 0 ? lattice.index(Selection::sample(lattice, n, threadIdx.x)) : kNoCell;
    }
  }
}

__global__ void cell_counts_kernel(const __grid_constant__ Plan plan, CellCounts* counts) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  std::int64_t live = 0;
  for (std::int64_t n = threadIdx.x; n < lattice.utterances; n += blockDim.x) {
    live += lattice.live_cells(n);
  }
  live = block_prefix_sum(live).total;
  if (threadIdx.x != 0) return;
  Counter computed = 0;
  for (const Counter listed : plan.list_lengths->rounds) computed += listed;
  *counts = {live, static_cast<std::int64_t>(computed), static_cast<std::int64_t>(plan.list_lengths->bands)};
}

}  // namespace

void begin_forward(const Call& call) {
  const Problem& problem = call.problem;
  launch(call, begin_forward_kernel, Grid{striding_blocks(call, problem.utterances).blocks, BlockLanes::kCount},
         Transcripts(problem), problem.dropout > 0 ? problem.seed : nullptr, problem.allow_tf32);
}

void write_cell_counts(const Call& call) {
  launch(call, cell_counts_kernel, striding_blocks(call, 1), call.problem.cell_counts);
}

}  // namespace rnntlab::joiner::cuda
