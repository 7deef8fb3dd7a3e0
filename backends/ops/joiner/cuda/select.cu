// Lists the cells that each round of the forward computes, by the rules of selection.hpp.
//
// A block takes a *stretch* of one utterance's live cells, and claims room in the list with one atomic addition. The
// list's order therefore changes from run to run, which does no harm because each row is computed by itself.
#include "gpu/prefix_sum.cuh"
#include "gpu/steps/on_gpu.cuh"
#include "ops/joiner/cuda/pieces.cuh"
#include "ops/joiner/cuda/threads.cuh"

namespace rnntlab::joiner::cuda {
namespace {

constexpr int kStretchCells = kBlockThreads * kCellsPerSelectingThread;

/// Takes the bound away from an utterance whose samples do not favour it, or that has a state which might overflow. A
/// warp reads each frame and each column.
template <class Element>
__global__ void screen_states_kernel(const __grid_constant__ Plan plan) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  const int lines = lattice.frames + lattice.columns;
  for (std::int64_t item = grid_thread() / kWarpSize; item < lattice.utterances * lines;
       item += grid_threads() / kWarpSize) {
    const int n = static_cast<int>(item / lines);
    const int line = static_cast<int>(item % lines);
    const bool is_frame = line < lattice.frames;
    const Cell cell{n, is_frame ? line : 0, is_frame ? 0 : line - lattice.frames};
    if (!lattice.is_kept(cell)) continue;
    if (!Selection::samples_favour_bound(lattice, n, WarpLanes{lane()})) {
      if (line == 0) lattice.go_without_bound(n);
      continue;
    }
    const Element* row = is_frame ? encoder_row<Element>(plan, cell) : predictor_row<Element>(plan, cell);
    bool is_safe = true;
    for (int k = lane() * kPieceSize; k < plan.hidden_size; k += kWarpSize * kPieceSize) {
      is_safe &= holds_for_all(load_input(plan, row, k).widened(),
                               [&](float state) { return plan.selection.is_safe_state(state); });
    }
    if (!is_safe) lattice.go_without_bound(n);
  }
}

RNNTLAB_HOST_DEVICE std::int64_t stretches_per_utterance(const Lattice& lattice) {
  return ceil_div(std::int64_t{lattice.frames} * lattice.pitch(), kStretchCells);
}

/// The places that a frame has for cells. A range may reach past the last live column.
__device__ int places_of_frame(const Lattice& lattice, int n) {
  return lattice.range_width > 0 ? lattice.range_width : lattice.label_counts[n] + 1;
}

/// One thread's cells in a stretch, which are adjacent in the row-major order of the utterance's live cells.
struct StretchCells {
  std::int64_t indices[kCellsPerSelectingThread];  ///< kNoCell past the utterance's end.

  __device__ StretchCells(const Lattice& lattice, int n, std::int64_t first_cell) {
    const int places = places_of_frame(lattice, n);
    const int last_column = lattice.label_counts[n];
    const std::int64_t first = first_cell + threadIdx.x * kCellsPerSelectingThread;
    const std::int64_t end_frame = lattice.frame_index({n, lattice.frame_counts[n], 0});
    std::int64_t frame = lattice.frame_index({n, 0, 0}) + first / places;
    int place = static_cast<int>(first % places);
#pragma unroll
    for (std::int64_t& index : indices) {
      index = frame < end_frame && lattice.first_column(frame) + place <= last_column ? frame * lattice.pitch() + place
                                                                                      : kNoCell;
      place = place + 1 < places ? place + 1 : 0;
      if (place == 0) ++frame;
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
    if (is_wanted(n) && first_cell < std::int64_t{lattice.frame_counts[n]} * places_of_frame(lattice, n))
      visit(n, StretchCells(lattice, n, first_cell));
  }
}

__device__ bool is_in_doubt(const Plan& plan, int n, int round) {
  return plan.selection.is_in_doubt(plan.totals_of(n, round));
}

/// `ordinal` is a round, or kBandTally.
__global__ void tally_kernel(const __grid_constant__ Plan plan, int ordinal) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  const auto is_wanted = [&](int n) {
    return (ordinal == kBandTally ? lattice.unsolved_frame_counts : lattice.unsettled_frame_counts)[n] != kSkipped;
  };
  for_each_stretch(lattice, is_wanted, [&](int n, const StretchCells& cells) {
    Tally<float> tally{};
#pragma unroll
    for (const std::int64_t index : cells.indices) {
      if (index != kNoCell) plan.selection.add_to(tally, lattice, index);
    }
#pragma unroll
    for (float& part : tally.parts) part = lane_sum<kWarpSize>(part);
    if (lane() != 0) return;
    const Totals own = plan.selection.in_fixed_point(tally);
#pragma unroll
    for (int part = 0; part < Totals::kParts; ++part) {
      if (own.parts[part] != 0) atomicAdd(&plan.totals_of(n, ordinal).parts[part], own.parts[part]);
    }
  });
}

__global__ void list_round_kernel(const __grid_constant__ Plan plan, int round) {
  follow_previous_kernel();
  __shared__ Counter first_row;
  const Lattice& lattice = plan.lattice;
  for (std::int64_t n = grid_thread(); n < lattice.utterances; n += grid_threads()) {
    if (lattice.unsettled_frame_counts[n] == kSkipped || is_in_doubt(plan, n, round)) continue;
    lattice.settle(n);
    plan.totals_of(n, kBandTally) = plan.totals_of(n, round);
  }
  const auto has_work = [&](int n) {
    return lattice.is_bounded(n) ? is_in_doubt(plan, n, round) : round == kLastRound;
  };
  for_each_stretch(lattice, has_work, [&](int n, StretchCells cells) {
    const bool is_bounded = lattice.is_bounded(n);
    const float threshold = plan.selection.round_threshold(lattice, n, round, plan.totals_of(n, round));
    int chosen = 0;
#pragma unroll
    for (std::int64_t& index : cells.indices) {
      if (index != kNoCell && is_bounded && !Selection::is_chosen(lattice, index, round, threshold)) index = kNoCell;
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

Grid block_per_stretch(const Call& call) {
  return striding_blocks(call, call.problem.utterances * stretches_per_utterance(call.plan.lattice));
}

}  // namespace

void choose_bounded_utterances(const Call& call) {
  const Problem& problem = call.problem;
  const Grid warp_per_line =
      striding_threads(call, problem.utterances * (problem.frames + problem.columns) * kWarpSize);
  with_element(problem.element_type,
               [&]<class Element>(Element) { launch(call, screen_states_kernel<Element>, warp_per_line); });
}

void tally_cells(const Call& call, int ordinal) { launch(call, tally_kernel, block_per_stretch(call), ordinal); }

void list_round(const Call& call, int round) {
  if (call.plan.selection.uses_bound()) tally_cells(call, round);
  launch(call, list_round_kernel, block_per_stretch(call), round);
}

}  // namespace rnntlab::joiner::cuda
