#pragma once

#include <string>
#include <utility>

#include "core/batch_index.hpp"
#include "core/outputs.hpp"
#include "core/workspace.hpp"
#include "rnntlab/backend.hpp"

namespace rnntlab::core {

/// What every phase of a tuned RNN-T run is given.
struct Plan {
  const Problem& problem;
  Workspace workspace;
  BatchIndex batch;

  Plan(const Problem& checked, const Workspace& placed)
      : problem(checked), workspace(placed), batch(checked, placed.offsets) {}
  Plan(const Problem& checked, DeviceKind device) : Plan(checked, Workspace(checked, device, checked.workspace)) {}
};

inline BackendInfo tuned_rnnt_info(std::string name, DeviceKind device, Layout layout) {
  BackendInfo info{std::move(name),
                   Operation::kRnnt,
                   device,
                   {layout},
                   {InputKind::kLogits, InputKind::kLogProbs},
                   {ElementType::kFloat32, ElementType::kFloat16, ElementType::kBFloat16},
                   Grade::kStrict,
                   kFastEmit | kWeights | kClamp | kZeroInfinity | kCostsOnly | kForwardBackward | kInPlace |
                       kInt64Indices | kUnalignedScores | kChecksInputs | kDeterministic};
  if (device == DeviceKind::kCuda) info.features |= kStreamOrdered | kGraphSafe;
  if (is_gathered(layout)) {
    info.layouts.push_back(Layout::kPackedGather);
    info.inputs = {InputKind::kLogProbs};
  }
  return info;
}

}  // namespace rnntlab::core
