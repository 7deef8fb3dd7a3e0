#pragma once

// The tuning constants of the wavefront and of the kernels for rows. They were measured on sm_90.
namespace rnntlab::cuda {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFFU;
constexpr int kVectorBytes = 16;

/// The widest strip of columns that a block takes at once. Shared memory may allow fewer.
constexpr int kMaxLatticeWarps = 11;
/// With fewer frames, too few warps are at work at once to repay the rounds that each block of a cluster adds.
constexpr int kMinSpreadFrames = 128;
/// With their producers, these have each of an SM's four schedulers to themselves.
constexpr int kMinWarpsPerSpreadBlock = 2;
/// The most that CUDA allows without a special request. Some GPUs allow fewer.
constexpr int kMaxClusterBlocks = 8;
/// How many chunks a block of a cluster may run ahead of the next.
constexpr int kChannelSlots = 8;
/// Chunks of arcs and of shares in flight, to cover DRAM's latency. Flow steps are quicker, so they look further.
constexpr int kArcChunksAhead = 4;
constexpr int kShareChunksAhead = 5;

constexpr int kCutLoadsInFlight = 2;

constexpr int kStepThreads = 128;
/// The lanes of a step on a whole utterance.
constexpr int kUtteranceThreads = 512;
/// With more items than this many blocks have threads, each thread takes several.
constexpr int kMaxStepBlocks = 1 << 20;

constexpr int kOffsetThreads = 256;
constexpr int kGatherThreads = 256;

constexpr int kNormaliserThreads = 128;
constexpr int kNormaliserBlockBytes = 32 << 10;
constexpr int kVectorsInFlight = 4;
/// Rows up to this long that straddle vectors go through shared memory, a thread to a row.
constexpr int kMaxStagedRowBytes = 256;

constexpr int kGradientThreads = 256;
constexpr int kGradientVectorsPerThread = 4;
/// The most shared memory for the table of a tile's rows. Very short rows get smaller tiles to stay within it.
constexpr int kGradientTableBytes = 32 << 10;

}  // namespace rnntlab::cuda
