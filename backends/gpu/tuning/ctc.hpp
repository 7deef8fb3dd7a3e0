#pragma once

// CTC's own tuning constants. They were measured on sm_90.
namespace rnntlab::cuda {

/// Chunks of shares in flight, to cover DRAM's latency.
constexpr int kCtcShareChunksAhead = 4;

/// The columns of an alignment's window, and how many of them are ghosts if the lattice is wider than one.
constexpr int kWindowColumns = 512;
constexpr int kGhostColumns = 128;

constexpr int kCtcRowWarps = 4;
/// The part of a CTC gradient row that one warp writes.
constexpr int kCtcSegmentClasses = 1024;

}  // namespace rnntlab::cuda
