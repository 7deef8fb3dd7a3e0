#pragma once

// The checks' names, which results show and result files store. docs/verify.md says what each one does.
namespace rnntlab::harness::check {

constexpr const char* kRuns = "runs";
constexpr const char* kUnwritten = "unwritten";
constexpr const char* kCost = "cost";
constexpr const char* kGradient = "gradient";
constexpr const char* kPaddingGradient = "padding-gradient";
constexpr const char* kOverflow = "overflow";
constexpr const char* kStatus = "status";
constexpr const char* kClosedForm = "closed-form";
constexpr const char* kIdentities = "identities";
constexpr const char* kRowSums = "row-sums";
constexpr const char* kReport = "report";
constexpr const char* kGuards = "guards";
constexpr const char* kInputsAltered = "inputs-altered";
constexpr const char* kWorkspace = "workspace";
constexpr const char* kPaddingRead = "padding-read";
constexpr const char* kIsolation = "isolation";
constexpr const char* kAddressCache = "address-cache";
constexpr const char* kCostsOnly = "costs-only";
constexpr const char* kForwardBackward = "forward-backward";
constexpr const char* kInPlace = "in-place";
constexpr const char* kTwoForwards = "two-forwards";
constexpr const char* kSecondBackward = "second-backward";
constexpr const char* kExpandedUpstream = "expanded-upstream";
constexpr const char* kLossScale = "loss-scale";
constexpr const char* kNoGradient = "no-gradient";
constexpr const char* kNonContiguous = "non-contiguous";
constexpr const char* kFrozenInput = "frozen-input";
constexpr const char* kWithoutBias = "without-bias";
constexpr const char* kTimedCalls = "timed-calls";
constexpr const char* kAlignment = "alignment";
constexpr const char* kDeterminism = "determinism";
constexpr const char* kStream = "stream";
constexpr const char* kGraph = "graph";

}  // namespace rnntlab::harness::check
