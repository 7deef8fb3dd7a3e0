#pragma once

#include <algorithm>

#include "gpu/description.hpp"
#include "gpu/grid.hpp"
#include "gpu/tuning/constants.hpp"

// How many warps, blocks and bytes a wavefront gets on a given GPU. wavefront.cuh explains the terms.
namespace rnntlab::cuda {

/// What one kind of wavefront needs of a block.
struct WavefrontNeeds {
  int roles;  ///< Warps for each 32 columns: a consumer, and perhaps a producer.
  int halo_bytes;
  int bytes_per_warp;

  /// For so many warps of columns: the consumers, then the producers, then two halo warps.
  constexpr int threads(int warps) const { return (roles * warps + 2) * kWarpSize; }

  /// One block for each of `lattices`, with strips of even width that fit the shared memory.
  Grid grid(const Gpu& gpu, std::int64_t lattices, std::int64_t columns) const {
    const int most_warps = std::min(kMaxLatticeWarps, (gpu.dynamic_shared_bytes() - halo_bytes) / bytes_per_warp);
    const int all_warps = ceil_div(static_cast<int>(columns), kWarpSize);
    const int warps = ceil_div(all_warps, ceil_div(all_warps, most_warps));
    // One warp of columns needs no halo warps, whose registers would halve the blocks that an SM holds.
    return {lattices, all_warps == 1 ? roles * kWarpSize : threads(warps),
            static_cast<std::size_t>(halo_bytes + warps * bytes_per_warp)};
  }

  /// The same, over more SMs if there are any to spare: a cluster along y for each lattice. Whatever the kernel does
  /// outside the wavefront it must then share out, or leave to the block with y = 0.
  Grid spread_grid(const Gpu& gpu, std::int64_t lattices, std::int64_t frames, std::int64_t columns) const {
    const Grid single = grid(gpu, lattices, columns);
    const int all_warps = ceil_div(static_cast<int>(columns), kWarpSize);
    const int most_blocks =
        std::min({static_cast<int>(gpu.multiprocessors / lattices), gpu.cluster_blocks, kMaxClusterBlocks});
    if (all_warps <= kMinWarpsPerSpreadBlock || frames < kMinSpreadFrames || most_blocks < 2) return single;

    const int warps = std::max(ceil_div(all_warps, most_blocks), kMinWarpsPerSpreadBlock);
    Grid spread = grid(gpu, lattices, std::int64_t{warps} * kWarpSize);
    if (spread.threads != threads(warps)) return single;  // Such a strip does not fit a block.
    spread.cluster_blocks = ceil_div(all_warps, warps);
    // Too much for two blocks to share an SM. A launch that overlaps the one before it finds most SMs taken, and would
    // otherwise pile its blocks on the few that are not.
    const std::size_t half_an_sm = std::min(gpu.shared_bytes_per_multiprocessor / 2, gpu.dynamic_shared_bytes());
    spread.shared_bytes = std::max(spread.shared_bytes, half_an_sm);
    return spread;
  }
};

}  // namespace rnntlab::cuda
