// Finds each frame's band, and lists the bands' cells in order: by utterance, then by frame, then by column. The
// backward sums over rows, so unlike the forward it needs the same order in every run.
#include <climits>

#include "gpu/prefix_sum.cuh"
#include "ops/joiner/cuda/threads.cuh"

namespace rnntlab::joiner::cuda {
namespace {

constexpr int kScanThreads = 1024;

/// Calls `visit(frame, cell)` in a whole warp for each of its frames. The cell is the frame's first.
template <class Visit>
__device__ __forceinline__ void for_each_frame(const Lattice& lattice, Visit visit) {
  const std::int64_t frames = lattice.utterances * lattice.frames;
  for (std::int64_t frame = grid_thread() / kWarpSize; frame < frames; frame += grid_threads() / kWarpSize) {
    visit(frame, Cell{static_cast<int>(frame / lattice.frames), static_cast<int>(frame % lattice.frames), 0});
  }
}

__global__ void find_bands_kernel(const __grid_constant__ Plan plan) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  for_each_frame(lattice, [&](std::int64_t frame, Cell cell) {
    const Columns kept = lattice.kept_columns(cell);
    const float threshold = plan.selection.band_threshold(plan.totals_of(cell.n, kBandTally));
    int first = INT_MAX;
    int end = 0;
#pragma unroll 4
    for (int u = kept.first + lane(); u < kept.end; u += kWarpSize) {
      if (lattice.occupancy(lattice.index({cell.n, cell.t, u})) <= threshold) continue;
      first = min(first, u);
      end = u + 1;
    }
    end = lane_maximum<kWarpSize>(end);
    first = min(-lane_maximum<kWarpSize>(-first), end);
    if (lane() == 0) plan.bands[frame] = {0, first, end - first};
  });
}

/// Runs as one block. A warp takes a run of frames, and its lanes take adjacent ones so that they share cache lines.
__global__ void __launch_bounds__(kScanThreads) place_bands_kernel(const __grid_constant__ Plan plan) {
  follow_previous_kernel();
  const std::int64_t frames = plan.lattice.utterances * plan.lattice.frames;
  std::int64_t placed = 0;
  for (std::int64_t start = 0; start < frames; start += kScanThreads * kFramesPerScanningThread) {
    const std::int64_t first = start + (threadIdx.x - lane()) * kFramesPerScanningThread + lane();
    int widths[kFramesPerScanningThread];
    std::int64_t own_rows = 0;
#pragma unroll
    for (int i = 0; i < kFramesPerScanningThread; ++i) {
      widths[i] = first + i * kWarpSize < frames ? plan.bands[first + i * kWarpSize].width : 0;
      own_rows += widths[i];
    }
    const PrefixSum rows = block_prefix_sum(own_rows);
    std::int64_t row = placed + __shfl_sync(kAllLanes, rows.before, 0);
#pragma unroll
    for (int i = 0; i < kFramesPerScanningThread; ++i) {
      const std::int64_t end = row + warp_running_sum(widths[i]);
      if (widths[i] > 0) plan.bands[first + i * kWarpSize].first_row = end - widths[i];
      row = __shfl_sync(kAllLanes, end, kWarpSize - 1);
    }
    placed += rows.total;
  }
  if (threadIdx.x == 0) plan.list_lengths->bands = placed;
}

__device__ bool holds(const Band& band, int u) { return u >= band.first_column && u < band.first_column + band.width; }

__global__ void list_bands_kernel(const __grid_constant__ Plan plan) {
  follow_previous_kernel();
  const Lattice& lattice = plan.lattice;
  for_each_frame(lattice, [&](std::int64_t frame, Cell cell) {
    const Band band = plan.bands[frame];
    const Band before = cell.t > 0 ? plan.bands[frame - 1] : Band{};
    const Band after = cell.t + 1 < lattice.frames ? plan.bands[frame + 1] : Band{};
    for (int i = lane(); i < band.width; i += kWarpSize) {
      cell.u = band.first_column + i;
      plan.list[band.first_row + i] = lattice.index(cell);
      // A column's span can only end where the column enters or leaves the bands, so few cells need an atomic.
      FrameSpan& span = plan.spans[lattice.column_index(cell)];
      if (!holds(before, cell.u)) atomicMin(&span.first, cell.t);
      if (!holds(after, cell.u)) atomicMax(&span.last, cell.t);
    }
  });
}

}  // namespace

void list_bands(const Call& call) {
  const Grid warp_per_frame = striding_threads(call, call.problem.utterances * call.problem.frames * kWarpSize);
  if (call.plan.selection.leaves_cells_out()) tally_cells(call, kBandTally);
  launch(call, find_bands_kernel, warp_per_frame);
  launch(call, place_bands_kernel, Grid{1, kScanThreads}.overlapping());
  launch(call, list_bands_kernel, warp_per_frame);
}

}  // namespace rnntlab::joiner::cuda
