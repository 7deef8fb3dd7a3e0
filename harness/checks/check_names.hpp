#pragma once

// The checks' names, which results show and result files store. docs/verify.md says what each one does.
namespace rnntlab::harness::check {

constexpr const char* kRuns = "runs";
constexpr const char* kUnwritten = "unwritten";
constexpr const char* kCost = "cost";
constexpr const char* kGradient = "gradient";
constexpr const char* kPaddingGradient = "padding-gradient";
constexpr const char* kStatus = "status";
constexpr const char* kClosedForm = "closed-form";
constexpr const char* kIdentities = "identities";
constexpr const char* kGuards = "guards";
constexpr const char* kInputsAltered = "inputs-altered";
constexpr const char* kWorkspace = "workspace";
constexpr const char* kPaddingRead = "padding-read";
constexpr const char* kIsolation = "isolation";
constexpr const char* kAddressCache = "address-cache";
constexpr const char* kCostsOnly = "costs-only";
constexpr const char* kForwardBackward = "forward-backward";
constexpr const char* kInPlace = "in-place";
constexpr const char* kAlignment = "alignment";
constexpr const char* kDeterminism = "determinism";
constexpr const char* kStream = "stream";
constexpr const char* kGraph = "graph";

}  // namespace rnntlab::harness::check
