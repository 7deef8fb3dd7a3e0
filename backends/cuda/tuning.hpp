#pragma once

// Every tuning constant of the CUDA kernels. Measured on sm_90.
namespace rnntlab::cuda {

constexpr int kWarpSize = 32;
constexpr int kVectorBytes = 16;

/// The widest strip of columns that a block sweeps at once. Shared memory may allow fewer.
constexpr int kMaxLatticeWarps = 13;
/// Chunks of arcs and of shares in flight, to cover DRAM's latency. Flow steps are quicker, so they look further.
constexpr int kArcChunksAhead = 3;
constexpr int kShareChunksAhead = 5;
constexpr int kCtcShareChunksAhead = 4;
/// Cells of a gathered gradient for each block that clears its padding, and the most blocks for one utterance.
constexpr int kCellsPerClearingBlock = 1 << 15;
constexpr int kMaxClearingBlocks = 16;

constexpr int kOffsetThreads = 256;
constexpr int kGatherThreads = 256;

constexpr int kNormaliserThreads = 128;
constexpr int kNormaliserBlockBytes = 32 << 10;
constexpr int kVectorsInFlight = 4;
/// Rows up to this long that straddle vectors go through shared memory, a thread to a row.
constexpr int kMaxStagedRowBytes = 256;

constexpr int kGradientThreads = 256;
constexpr int kGradientVectorsPerThread = 4;

constexpr int kCtcRowWarps = 4;
/// The part of a CTC gradient row that one warp writes.
constexpr int kCtcSegmentClasses = 1024;

}  // namespace rnntlab::cuda
