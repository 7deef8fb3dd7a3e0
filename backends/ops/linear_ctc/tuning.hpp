#pragma once

#include <cstdint>

#include "gpu/tuning/products.hpp"

// Every tuning constant of the CTC head. The CUDA ones were chosen on sm_90.
namespace rnntlab::linear_ctc {

/// The workspace grows to this, and one float32 copy of the weight, in order to keep logits for the backward.
constexpr std::int64_t kWorkspaceBudget = 508 << 20;

/// With more classes than this, a compiler is told to reserve the whole budget, and not room for every logit.
constexpr int kFewClasses = 512;

// The CPU.

/// The frames of one utterance, and the classes, whose logits one thread computes.
constexpr int kStripFrames = gemm::kCpuBlock;
constexpr int kStripClasses = gemm::kCpuBlock;

/// A strip has fewer frames if their logits would take more than this.
constexpr std::int64_t kMaxStripBytes = 160 << 20;

/// A chunk has as many rows as fit in this, and at least a strip's. Past a few thousand rows the threads gain nothing.
constexpr std::int64_t kMaxCpuChunkRows = 4096;
constexpr std::int64_t kCpuChunkBytes = 128 << 20;

// CUDA.

/// The slabs get this much even when the rest of the workspace has used up the budget.
constexpr std::int64_t kMinSlabBytes = 128 << 20;

/// A block of the weight has at most this many elements, so that the rows find much of it in the L2 cache.
constexpr std::int64_t kBlockWeightElements = 16 << 20;

/// A chunk has at most this many tiles of rows, and at most kChunkAspect times the root of a slab's tiles.
constexpr int kMaxChunkTiles = 256;
constexpr int kChunkAspect = 3;

/// The weight gradient's sum over rows is split until it has this many pairs of tiles, which is half the SMs.
constexpr int kWeightGradientPairs = 66;

}  // namespace rnntlab::linear_ctc
