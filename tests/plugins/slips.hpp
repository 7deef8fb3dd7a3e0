#pragma once

#include <array>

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
  bool is_ctc;
  const char* check;  ///< The check that must find it.
};

inline constexpr std::array kWrongKernels{
    WrongKernel{Slip::kFastEmitOnBlank, "fastemit-on-blank", false, "gradient"},
    WrongKernel{Slip::kFastEmitIgnored, "fastemit-ignored", false, "gradient"},
    WrongKernel{Slip::kFastEmitInCost, "fastemit-in-cost", false, "cost"},
    WrongKernel{Slip::kLastBlankDropped, "last-blank-dropped", false, "cost"},
    WrongKernel{Slip::kNarrowOffset, "narrow-offset", false, "cost"},
    WrongKernel{Slip::kLabelIndexWraps, "label-index-wraps", false, "cost"},
    WrongKernel{Slip::kHalfAccumulator, "half-accumulator", false, "cost"},
    WrongKernel{Slip::kOnePercentOff, "one-percent-off", false, "gradient"},
    WrongKernel{Slip::kBlankIsZero, "blank-is-zero", false, "cost"},
    WrongKernel{Slip::kUnguardedLogAdd, "unguarded-log-add", false, "cost"},
    WrongKernel{Slip::kNoMaxSubtracted, "no-max-subtracted", false, "cost"},
    WrongKernel{Slip::kProbabilityDomain, "probability-domain", false, "cost"},
    WrongKernel{Slip::kPaddedFramesUsed, "padded-frames-used", false, "cost"},
    WrongKernel{Slip::kPaddingUnwritten, "padding-unwritten", false, "unwritten"},
    WrongKernel{Slip::kPaddingGetsGradient, "padding-gets-gradient", false, "padding-gradient"},
    WrongKernel{Slip::kPaddingMultipliedByZero, "padding-times-zero", false, "padding-read"},
    WrongKernel{Slip::kEmptyTranscriptSkipped, "empty-transcript-skipped", false, "unwritten"},
    WrongKernel{Slip::kWorkspaceAssumedZero, "workspace-assumed-zero", false, "workspace"},
    WrongKernel{Slip::kWritesPastEnd, "writes-past-end", false, "guards"},
    WrongKernel{Slip::kWritesBeforeStart, "writes-before-start", false, "guards"},
    WrongKernel{Slip::kSoftmaxInPlace, "softmax-in-place", false, "inputs-altered"},
    WrongKernel{Slip::kNanLeaksAcrossBatch, "nan-leaks-across-batch", false, "isolation"},
    WrongKernel{Slip::kCachedByAddress, "cached-by-address", false, "address-cache"},
    WrongKernel{Slip::kNoisyButClaimsDeterminism, "noisy", false, "determinism"},
    WrongKernel{Slip::kFirstWeightForAll, "first-weight-for-all", false, "gradient"},
    WrongKernel{Slip::kOneSidedClamp, "one-sided-clamp", false, "gradient"},
    WrongKernel{Slip::kGridLimit, "grid-limit", false, "unwritten"},
    WrongKernel{Slip::kBlockLimit, "block-limit", false, "cost"},
    WrongKernel{Slip::kNoPathCostsZero, "ctc-no-path-costs-zero", true, "cost"},
    WrongKernel{Slip::kSkipsBetweenRepeats, "ctc-skips-between-repeats", true, "cost"},
    WrongKernel{Slip::kEndsOnBlankOnly, "ctc-ends-on-blank-only", true, "cost"},
    WrongKernel{Slip::kRepeatsOverwrite, "ctc-repeats-overwrite", true, "gradient"},
    WrongKernel{Slip::kSoftmaxAddedToLogProbs, "ctc-softmax-added-to-log-probs", true, "gradient"},
    WrongKernel{Slip::kBatchMajorAssumed, "ctc-batch-major-assumed", true, "cost"},
    WrongKernel{Slip::kNormByTimesInCost, "ctc-norm-by-times-in-cost", true, "cost"},
};

}  // namespace rnntlab::tests
