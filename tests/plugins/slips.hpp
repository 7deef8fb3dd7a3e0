#pragma once

#include <array>
#include <string_view>

namespace rnntlab::tests {

/// Each is one realistic mistake in an otherwise correct float32 kernel.
enum class Slip {
  kNone,
  kFastEmitOnBlank,
  kFastEmitIgnored,
  kFastEmitInCost,
  kLastBlankDropped,
  kNarrowOffset,
  kLabelIndexWraps,
  kHalfAccumulator,
  kOnePercentOff,
  kBlankIsZero,
  kUnguardedLogAdd,
  kNoMaxSubtracted,
  kProbabilityDomain,
  kPaddedFramesUsed,
  kPaddingUnwritten,
  kPaddingGetsGradient,
  kPaddingMultipliedByZero,
  kEmptyTranscriptSkipped,
  kWorkspaceAssumedZero,
  kWritesPastEnd,
  kWritesBeforeStart,
  kSoftmaxInPlace,
  kNanLeaksAcrossBatch,
  kCachedByAddress,
  kNoisyButClaimsDeterminism,
  kFirstWeightForAll,
  kOneSidedClamp,
  kGridLimit,
  kBlockLimit,
  kFramesCapped,
  kSoftmaxTermHalved,
  kSmallTermsFlushed,
  kPaddingAddedIn,
  kWeightThroughHalf,
  kJustPastBound,
  kOverrunsInPlace,
  kReadsWhatItWroteInPlace,
  kNoPathCostsZero,
  kSkipsBetweenRepeats,
  kEndsOnBlankOnly,
  kRepeatsOverwrite,
  kSoftmaxAddedToLogProbs,
  kBatchMajorAssumed,
  kNormByTimesInCost,
};

struct WrongKernel {
  Slip slip;
  const char* name;
  const char* check;  ///< The check that must find it,
  const char* kind;   ///< on this kind of input,
  const char* sweep;  ///< in the sweeps of the ci suite whose names start like this.

  bool is_ctc() const { return std::string_view(name).starts_with("ctc-"); }
};

inline constexpr std::array kWrongKernels{
    WrongKernel{Slip::kFastEmitOnBlank, "fastemit-on-blank", "gradient", "ordinary", "ordinary"},
    WrongKernel{Slip::kFastEmitIgnored, "fastemit-ignored", "gradient", "ordinary", "ordinary"},
    WrongKernel{Slip::kFastEmitInCost, "fastemit-in-cost", "cost", "ordinary", "ordinary"},
    WrongKernel{Slip::kLastBlankDropped, "last-blank-dropped", "cost", "ordinary", "ordinary"},
    WrongKernel{Slip::kNarrowOffset, "narrow-offset", "cost", "ordinary", "rows around"},
    WrongKernel{Slip::kLabelIndexWraps, "label-index-wraps", "cost", "ordinary", "more labels"},
    WrongKernel{Slip::kHalfAccumulator, "half-accumulator", "cost", "ordinary", "ordinary"},
    WrongKernel{Slip::kOnePercentOff, "one-percent-off", "gradient", "ordinary", "ordinary"},
    WrongKernel{Slip::kBlankIsZero, "blank-is-zero", "cost", "ordinary", "blank assumed"},
    WrongKernel{Slip::kUnguardedLogAdd, "unguarded-log-add", "cost", "corner", "forbidden arcs"},
    WrongKernel{Slip::kNoMaxSubtracted, "no-max-subtracted", "cost", "corner", "scores that overflow"},
    WrongKernel{Slip::kProbabilityDomain, "probability-domain", "cost", "ordinary", "scores that overflow"},
    WrongKernel{Slip::kPaddedFramesUsed, "padded-frames-used", "cost", "ordinary", "ordinary"},
    WrongKernel{Slip::kPaddingUnwritten, "padding-unwritten", "unwritten", "ordinary", "ordinary"},
    WrongKernel{Slip::kPaddingGetsGradient, "padding-gets-gradient", "padding-gradient", "ordinary", "ordinary"},
    WrongKernel{Slip::kPaddingMultipliedByZero, "padding-times-zero", "padding-read", "hostile", "hostile padding"},
    WrongKernel{Slip::kPaddingAddedIn, "padding-added-in", "padding-read", "ordinary", "ordinary"},
    WrongKernel{Slip::kEmptyTranscriptSkipped, "empty-transcript-skipped", "unwritten", "corner", "one frame"},
    WrongKernel{Slip::kWorkspaceAssumedZero, "workspace-assumed-zero", "workspace", "ordinary", "ordinary"},
    WrongKernel{Slip::kWritesPastEnd, "writes-past-end", "guards", "ordinary", "ordinary"},
    WrongKernel{Slip::kWritesBeforeStart, "writes-before-start", "guards", "ordinary", "ordinary"},
    WrongKernel{Slip::kSoftmaxInPlace, "softmax-in-place", "inputs-altered", "ordinary", "ordinary"},
    WrongKernel{Slip::kNanLeaksAcrossBatch, "nan-leaks-across-batch", "isolation", "hostile", "ordinary"},
    WrongKernel{Slip::kCachedByAddress, "cached-by-address", "address-cache", "ordinary", "ordinary"},
    WrongKernel{Slip::kNoisyButClaimsDeterminism, "noisy", "determinism", "ordinary", "ordinary"},
    WrongKernel{Slip::kFirstWeightForAll, "first-weight-for-all", "gradient", "ordinary", "weights"},
    WrongKernel{Slip::kWeightThroughHalf, "weight-through-half", "loss-scale", "ordinary", "ordinary"},
    WrongKernel{Slip::kOneSidedClamp, "one-sided-clamp", "gradient", "ordinary", "a two-sided"},
    WrongKernel{Slip::kGridLimit, "grid-limit", "unwritten", "corner", "more utterances"},
    WrongKernel{Slip::kBlockLimit, "block-limit", "cost", "corner", "lattices around a block"},
    WrongKernel{Slip::kFramesCapped, "frames-capped", "cost", "corner", "thousands of frames"},
    WrongKernel{Slip::kSoftmaxTermHalved, "softmax-term-halved", "row-sums", "corner", "softmax terms"},
    WrongKernel{Slip::kSmallTermsFlushed, "small-terms-flushed", "row-sums", "corner", "softmax terms"},
    WrongKernel{Slip::kOverrunsInPlace, "overruns-in-place", "guards", "ordinary", "ordinary"},
    WrongKernel{Slip::kReadsWhatItWroteInPlace, "reads-what-it-wrote", "in-place", "ordinary", "ordinary"},
    WrongKernel{Slip::kNoPathCostsZero, "ctc-no-path-costs-zero", "cost", "corner", "no path"},
    WrongKernel{Slip::kSkipsBetweenRepeats, "ctc-skips-between-repeats", "cost", "ordinary", "repeated labels"},
    WrongKernel{Slip::kEndsOnBlankOnly, "ctc-ends-on-blank-only", "cost", "ordinary", "ordinary"},
    WrongKernel{Slip::kRepeatsOverwrite, "ctc-repeats-overwrite", "gradient", "ordinary", "repeated labels"},
    WrongKernel{Slip::kSoftmaxAddedToLogProbs, "ctc-softmax-added-to-log-probs", "gradient", "ordinary", "ordinary"},
    WrongKernel{Slip::kBatchMajorAssumed, "ctc-batch-major-assumed", "cost", "ordinary", "ordinary"},
    WrongKernel{Slip::kNormByTimesInCost, "ctc-norm-by-times-in-cost", "cost", "ordinary", "weights"},
};

}  // namespace rnntlab::tests
