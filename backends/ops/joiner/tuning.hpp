#pragma once

#include <cstdint>

// Every tuning constant of the joiner. The CUDA ones were chosen on sm_90.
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

/// Products are cut into cubes of this side, for which Eigen keeps its packed operands on the stack.
constexpr int kCpuBlock = 128;
constexpr std::int64_t kCpuChunkBytes = 32 << 20;
/// A loop over fewer values than this is not worth waking the threads for.
constexpr std::int64_t kCpuParallelValues = 1 << 16;

// CUDA.

/// Chunks grow until the workspace is this large, which leaves room for the gradients within 512 MiB.
constexpr std::int64_t kWorkspaceBudget = 440 << 20;
/// Chunks get this much even when the lattice has used up the budget.
constexpr std::int64_t kMinChunkBytes = 128 << 20;
/// The arrays that the budget does not count, and their alignment, add less than this.
constexpr std::int64_t kBudgetMargin = 8 << 20;

/// A tile's exponentials are summed again without their maximum if the others add up to less than this.
constexpr float kSmallestPlainRest = 0x1p-8F;

/// The weight gradient's sum over rows is split until it has about this many pairs of tiles, or one for each SM.
constexpr int kWeightGradientPairs = 132;
/// The bias gradient's sum over rows is split this many ways.
constexpr int kBiasGradientSplits = 64;
/// What starting and finishing a tile costs, in steps of its product. It is used to balance work between blocks.
constexpr int kTileOverheadSteps = 2;

/// Operand slots of 16 KiB that fit in the shared memory of an sm_90 block.
constexpr int kSharedSlots = 14;
/// Hidden rows stay in shared memory only if they leave this many slots for the weight to stream through.
constexpr int kMinStreamingSlots = 4;
/// Registers for each thread of a wgmma kernel's warpgroups. One producer and two consumers share 512.
constexpr int kProducerRegisters = 40;
constexpr int kConsumerRegisters = 232;
constexpr int kPortableBlocksPerSm = 2;

/// For the kernels that are not products.
constexpr int kBlockThreads = 256;
constexpr int kBlocksPerSm = 8;
constexpr int kCellsPerSelectingThread = 8;
constexpr int kFramesPerScanningThread = 8;
/// The kernels that build hidden rows and that sum their gradients keep to the registers that this many blocks leave.
constexpr int kHiddenBlocksPerSm = 4;
constexpr int kSummingBlocksPerSm = 2;
/// Likewise those of the bound and of the durations.
constexpr int kFewLogitsBlocksPerSm = 2;
/// Pieces of a hidden row that a thread loads at once for a plain activation. A consumer warp has more registers to
/// spare.
constexpr int kPlainPiecesInFlight = 4;
constexpr int kConsumerReluPiecesInFlight = 10;
constexpr int kConsumerTanhPiecesInFlight = 8;
/// Frames that share one load of a column's predictor and weights, in the bound and the durations without mma.
constexpr int kFewLogitsFramesPerThread = 4;
/// Duration logits that share one computation of the hidden values.
constexpr int kDurationsAtOnce = 5;
/// Rows that a thread loads at once while it sums an encoder or predictor gradient.
constexpr int kSummedRowsInFlight = 4;

}  // namespace rnntlab::joiner
