#pragma once

#include <cstdint>

// The tuning constants of the matrix products. Those of a GPU were measured on sm_90.
namespace rnntlab::gemm {

/// What starting and finishing a tile costs, in steps of its product. It is used to balance work between blocks.
constexpr int kTileOverheadSteps = 2;

/// Operand slots of 16 KiB that fit in the shared memory of an sm_90 block.
constexpr int kSharedSlots = 14;
/// The left operand's rows stay in shared memory only if they leave this many slots for the right one to stream
/// through.
constexpr int kMinStreamingSlots = 4;
/// Registers for each thread of a wgmma kernel. Its three warpgroups share 504, and only a consumer holds a tile.
constexpr int kChoreRegisters = 104;
constexpr int kConsumerRegisters = 200;

/// A tile's exponentials are summed again without their maximum if the others add up to less than this.
constexpr float kSmallestPlainRest = 0x1p-8F;

/// The CPU cuts products into cubes of up to this side. The build lets Eigen pack operands of that size on the stack.
constexpr int kCpuBlock = 256;
/// A result with fewer blocks than this is cut into smaller ones.
constexpr int kFewCpuBlocks = 32;

/// A thread sums this many adjacent values over a matrix's rows. They fill whole cache lines.
constexpr int kCpuSummedValues = 32;

/// A loop over fewer values than this is not worth waking the threads for.
constexpr std::int64_t kCpuParallelValues = 1 << 16;

}  // namespace rnntlab::gemm
