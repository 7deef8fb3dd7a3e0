#pragma once

#include <cstdint>

#include "gpu/tuning/products.hpp"

// Every tuning constant of the CTC head. The CUDA ones were chosen on sm_90.
namespace rnntlab::linear_ctc {

/// The workspace grows to this, and one float32 copy of the weight, in order to keep logits for the backward.
constexpr std::int64_t kWorkspaceBudget = 500 << 20;

/// With more classes than this, a compiler is told to reserve the whole budget, and not room for every logit.
constexpr int kFewClasses = 2048;

// The CPU.

/// The frames of one utterance, and the classes, whose logits one thread computes.
constexpr int kStripFrames = gemm::kCpuBlock;
constexpr int kStripClasses = gemm::kCpuBlock;

/// A chunk has as many rows as fit in this, and at least a strip's.
constexpr std::int64_t kCpuChunkBytes = 32 << 20;

// CUDA.

/// The slabs get this much even when the rest of the workspace has used up the budget.
constexpr std::int64_t kMinSlabBytes = 128 << 20;

/// A block of the weight has at most this many elements, so that it stays in the L2 cache while the rows go by.
constexpr std::int64_t kBlockWeightElements = 8 << 20;

/// A chunk has at most this many tiles of rows, and at most kChunkAspect times the root of a slab's tiles.
constexpr int kMaxChunkTiles = 256;
constexpr int kChunkAspect = 3;

/// The weight gradient's sum over rows is split until it has this many pairs of tiles, which is half the SMs.
constexpr int kWeightGradientPairs = 66;

}  // namespace rnntlab::linear_ctc
