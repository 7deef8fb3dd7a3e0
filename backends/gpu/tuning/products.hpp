#pragma once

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

/// The CPU cuts products into cubes of up to this side. The build lets Eigen pack operands of that size on the stack.
constexpr int kCpuBlock = 256;
/// A result with fewer blocks than this is cut into smaller ones.
constexpr int kFewCpuBlocks = 32;

}  // namespace rnntlab::gemm
