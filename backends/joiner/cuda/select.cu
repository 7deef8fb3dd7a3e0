// Lists the cells that each round of the forward computes, by the rules of selection.hpp.
//
// A block takes a *stretch* of one utterance's live cells, and claims room in the list with one atomic addition. The
// list's order therefore changes from run to run, which does no harm because each row is computed by itself.
#include "joiner/cuda/threads.cuh"

namespace rnntlab::joiner::cuda {
namespace {

constexpr int kStretchCells = kBlockThreads * kCellsPerSelectingThread;
/// The limit on an utterance's doubt, in the fixed point in which doubts are summed.
constexpr float kFixedDoubtLimit = 0x1p28F;

__global__ void judge_samples_kernel(const __grid_constant__ Plan plan) {
  follow_previous_kernel();
  for (std::int64_t n = grid_thread(); n < plan.lattice.utterances; n += grid_threads()) {
    if (plan.lattice.live_cells(n) > 0) Selection::judge_samples(plan.lattice, n);
  }
}

RNNTLAB_HOST_DEVICE std::int64_t stretches_per_utterance(const Lattice& lattice) {
  return ceil_div(std::int64_t{lattice.frames} * lattice.columns, kStretchCells);
}

/// One thread's cells in a stretch, which are adjacent in the row-major order of the utterance's live cells.
struct StretchCells {
  std::int64_t indices[kCellsPerSelectingThread];  ///< kNoCell past the utterance's end.

  __device__ StretchCells(const Lattice& lattice, int n, std::int64_t first_cell) {
    const int columns = lattice.label_counts[n] + 1;
    const int frames = lattice.frame_counts[n];
    const std::int64_t first = first_cell + threadIdx.x * kCellsPerSelectingThread;
    Cell cell{n, static_cast<int>(first / columns), static_cast<int>(first % columns)};
#pragma unroll
    for (std::int64_t& index : indices) {
      index = cell.t < frames ? lattice.index(cell) : kNoCell;
      cell = cell.u + 1 < columns ? Cell{n, cell.t, cell.u + 1} : Cell{n, cell.t + 1, 0};
    }
  }
};

/// Calls `visit(n, cells)` in the whole block, for its stretches of the utterances that `is_wanted`.
template <class Filter, class Visit>
__device__ __forceinline__ void for_each_stretch(const Lattice& lattice, Filter is_wanted, Visit visit) {
  const std::int64_t stretches = stretches_per_utterance(lattice);
  for (std::int64_t stretch = blockIdx.x; stretch < lattice.utterances * stretches; stretch += gridDim.x) {
    const int n = static_cast<int>(stretch / stretches);
    const std::int64_t first_cell = stretch % stretches * kStretchCells;
    if (is_wanted(n) && first_cell < lattice.live_cells(n)) visit(n, StretchCells(lattice, n, first_cell));
  }
}

__device__ bool is_in_doubt(const Plan& plan, int n, int round) {
  return plan.doubts[round * plan.lattice.utterances + n] > static_cast<Counter>(kFixedDoubtLimit);
}

__global__ void sum_doubts_kernel(const __grid_constant__ Plan plan, int round) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  const auto is_unsettled = [&](int n) {
    return lattice.is_bounded(n) && (round == 0 || is_in_doubt(plan, n, round - 1));
  };
  for_each_stretch(lattice, is_unsettled, [&](int n, const StretchCells& cells) {
    float doubt = 0;
#pragma unroll
    for (const std::int64_t index : cells.indices) doubt += index == kNoCell ? 0.0F : Selection::doubt(lattice, index);
    doubt = lane_sum<kWarpSize>(doubt);
    if (lane() != 0 || doubt == 0) return;
    // Rounding up keeps the sum an upper bound, and the cap keeps it from overflowing.
    const float share = fminf(doubt / plan.selection.doubt_limit(), 2);
    atomicAdd(&plan.doubts[round * lattice.utterances + n], __float2ull_ru(share * kFixedDoubtLimit));
  });
}

__global__ void list_round_kernel(const __grid_constant__ Plan plan, int round) {
  follow_previous_kernel();
  __shared__ Counter first_row;
  const Lattice& lattice = plan.lattice;
  for (std::int64_t n = grid_thread(); n < lattice.utterances; n += grid_threads()) {
    if (!is_in_doubt(plan, n, round)) lattice.unsettled_frame_counts[n] = kSkipped;
  }
  const auto has_work = [&](int n) {
    return lattice.is_bounded(n) ? is_in_doubt(plan, n, round) : round == kLastRound;
  };
  for_each_stretch(lattice, has_work, [&](int n, StretchCells cells) {
    const bool is_bounded = lattice.is_bounded(n);
    const float threshold = plan.selection.round_threshold(lattice, n, round);
    int chosen = 0;
#pragma unroll
    for (std::int64_t& index : cells.indices) {
      if (index != kNoCell && is_bounded) {
        const bool is_wanted =
            round == kLastRound ? !lattice.is_exact[index] : Selection::doubt(lattice, index) > threshold;
        if (!is_wanted) index = kNoCell;
      }
      if (index != kNoCell && lattice.range_width > 0 && !lattice.is_kept(lattice.cell(index))) {
        store_no_arcs(lattice, index);
        index = kNoCell;
      }
      chosen += index != kNoCell;
    }
    const PrefixSum rows = block_prefix_sum(chosen);
    if (threadIdx.x == 0) first_row = atomicAdd(&plan.list_lengths->rounds[round], static_cast<Counter>(rows.total));
    __syncthreads();
    std::int64_t* next = plan.list + first_row + rows.before;
#pragma unroll
    for (const std::int64_t index : cells.indices) {
      if (index != kNoCell) *next++ = index;
    }
  });
}

}  // namespace

void judge_samples(const Call& call) {
  launch(call, judge_samples_kernel, striding_threads(call, call.problem.utterances));
}

void list_round(const Call& call, int round) {
  const Grid grid = striding_blocks(call, call.problem.utterances * stretches_per_utterance(call.plan.lattice));
  if (call.plan.selection.uses_bound()) launch(call, sum_doubts_kernel, grid, round);
  launch(call, list_round_kernel, grid, round);
}

}  // namespace rnntlab::joiner::cuda
