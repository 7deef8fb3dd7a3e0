#pragma once

#include <cstdint>

// The joiner's tuning constants. The CUDA ones were chosen on sm_90.
namespace rnntlab::joiner {

// Which cells are computed, on both devices.

struct TypeLimits {
  float tolerance;  ///< The default. It leaves an error well below the rounding of the type.
  /// At that tolerance, the most that the logit gradients which are left out may be, as a share of those that are kept.
  /// It is the type's rounding, or for float32 that of a product with a few hundred terms.
  float left_out_share;
  /// Two states below this add up to a value of the type, and any H products of such values to a float.
  float largest_safe_value;
};

/// In the order of ElementType: float32, float16 and bfloat16.
constexpr TypeLimits kTypeLimits[] = {
    {0x1p-24F, 0x1p-20F, 0x1p40F}, {0x1p-18F, 0x1p-11F, 32000}, {0x1p-15F, 0x1p-8F, 0x1p40F}};
/// However loose the tolerance, the share is no more than this.
constexpr float kMaxLeftOutShare = 0x1p-8F;
/// Kept gradients that sum to less than this count as this much. Otherwise a certain model would need every cell.
constexpr float kLeastKeptMagnitude = 1e-6F;
/// However loose the tolerance, the backward keeps cells above this occupancy, or a diffuse lattice would lose them
/// all.
constexpr float kMaxBandThreshold = 0x1p-12F;

/// Rounds that compute only likely cells. One more round then computes all that an unsettled utterance has left.
constexpr int kSelectiveRounds = 3;
/// The first round's threshold is the tolerance divided by this and by the number of diagonals.
constexpr float kFirstThresholdMargin = 8;
/// Each later round's threshold is this share of the one before.
constexpr float kThresholdDecay = 0x1p-4F;

/// Cells of each utterance on which the bound is tried before it is used.
constexpr int kSampleCells = 16;
/// The bound is tight in a cell whose blank and label together have more than this probability.
constexpr float kTightProbability = 0.25F;
/// With fewer tight samples than this, an utterance goes without the bound.
constexpr int kMinTightSamples = 3;

constexpr std::int64_t kMaxChunkRows = 1 << 22;

// The CPU.

constexpr std::int64_t kCpuChunkBytes = 32 << 20;
// CUDA.

/// Chunks grow until the workspace is this large, which leaves room for the gradients within 512 MiB.
constexpr std::int64_t kWorkspaceBudget = 440 << 20;
/// Chunks get this much even when the lattice or the weight has used up the budget, since each costs two barriers.
constexpr std::int64_t kMinChunkBytes = 224 << 20;
/// The arrays that the budget does not count, and their alignment, add less than this.
constexpr std::int64_t kBudgetMargin = 8 << 20;

/// The weight gradient's sum over rows is split until it has about this many pairs of tiles, or one for each SM.
constexpr int kWeightGradientPairs = 132;
/// The bias gradient's sum over rows is split until it has about this many chores, and at most this many ways.
constexpr int kBiasGradientChores = 512;
constexpr int kMaxBiasGradientSplits = 64;

/// With more tiles of classes than this, the backward takes them in blocks, of half as many at most.
constexpr int kMaxBlockTiles = 72;

/// For the kernels that are not products.
constexpr int kBlockThreads = 256;
constexpr int kCellsPerSelectingThread = 8;
constexpr int kFramesPerScanningThread = 8;
/// The kernels of the bound and of the durations have small blocks, so that warps with no live cells soon make room.
constexpr int kFewLogitsThreads = 64;
constexpr int kFewLogitsBlocksPerSm = 8;
constexpr int kFewLogitsWaves = 4;
/// Frames that share one load of a column's predictor and weights, in the bound and the durations without mma.
constexpr int kFewLogitsFramesPerThread = 4;
/// Duration logits that share one computation of the hidden values.
constexpr int kDurationsAtOnce = 5;
/// With fewer chores than this that build whole hidden rows, most warps would have none.
constexpr int kFewBuilds = 384;
/// Strips are cut into segments until a chunk has about this many chores, which is one for each warp of an H100.
constexpr int kSegmentChores = 1536;
/// A chunk has at least this many cells for each frame of each segment.
constexpr int kLeastSegmentColumns = 8;
/// How far ahead a strip's columns are called to the L2 cache.
constexpr int kStripColumnsPrefetched = 8;

}  // namespace rnntlab::joiner
