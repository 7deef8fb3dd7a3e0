// The first and last kernels of the forward. They take in the caller's transcripts, and give back statuses and counts.
#include <climits>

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
    *plan.allows_tf32 = allows_tf32;
  }
  for (std::int64_t n = blockIdx.x; n < lattice.utterances; n += gridDim.x) {
    bool is_legal = true;
    for (int u = threadIdx.x; u < lattice.columns; u += blockDim.x) {
      is_legal &= transcripts.copy_label(lattice, n, u);
      plan.spans[n * lattice.columns + u] = {INT_MAX, -1};
    }
    is_legal = __syncthreads_and(is_legal);
    bool has_legal_ranges = true;
    for (int t = threadIdx.x; lattice.range_width > 0 && t < lattice.frames; t += blockDim.x)
      has_legal_ranges &= transcripts.copy_range(lattice, n, t);
    has_legal_ranges = __syncthreads_and(has_legal_ranges);
    if (threadIdx.x == 0) transcripts.copy_lengths(lattice, n, is_legal, has_legal_ranges);
    __syncthreads();
    if (threadIdx.x <= kBandTally) plan.totals_of(n, threadIdx.x) = {};
    if (threadIdx.x < kSampleCells) {
      plan.list[n * kSampleCells + threadIdx.x] =
          lattice.live_cells(n) > 0 ? lattice.index(Selection::sample(lattice, n, threadIdx.x)) : kNoCell;
    }
  }
}

__global__ void end_forward_kernel(const __grid_constant__ Plan plan, UtteranceStatus* statuses, CellCounts* counts) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  std::int64_t live = 0;
  for (std::int64_t n = threadIdx.x; n < lattice.utterances; n += blockDim.x) {
    if (statuses != nullptr && lattice.input_statuses[n] != UtteranceStatus::kOk)
      statuses[n] = lattice.input_statuses[n];
    live += lattice.live_cells(n);
  }
  live = block_prefix_sum(live).total;
  if (threadIdx.x != 0 || counts == nullptr) return;
  Counter computed = 0;
  for (const Counter listed : plan.list_lengths->rounds) computed += listed;
  *counts = {live, static_cast<std::int64_t>(computed), static_cast<std::int64_t>(plan.list_lengths->bands)};
}

}  // namespace

void begin_forward(const Call& call) {
  const Problem& problem = call.problem;
  launch(call, begin_forward_kernel, striding_blocks(call, problem.utterances).overlapping(false),
         Transcripts::of(problem), problem.dropout > 0 ? problem.seed : nullptr, problem.allow_tf32);
}

void end_forward(const Call& call) {
  const Problem& problem = call.problem;
  if (problem.statuses == nullptr && problem.cell_counts == nullptr) return;
  launch(call, end_forward_kernel, striding_blocks(call, 1), problem.statuses, problem.cell_counts);
}

}  // namespace rnntlab::joiner::cuda
