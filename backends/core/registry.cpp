#include "rnntlab/registry.hpp"

#include <vector>

#include "core/factories.hpp"
#include "core/tuned_rnnt.hpp"

namespace rnntlab {
namespace {

BackendInfo baseline_info() {
  return {"cuda-baseline",
          Operation::kRnnt,
          DeviceKind::kCuda,
          {Layout::kDense},
          {InputKind::kLogits, InputKind::kLogProbs},
          {ElementType::kFloat32},
          Grade::kFloat32,
          kFastEmit | kWeights | kClamp | kZeroInfinity | kCostsOnly | kForwardBackward | kInt64Indices |
              kUnalignedScores | kChecksInputs | kDeterministic | kStreamOrdered | kGraphSafe};
}

}  // namespace

std::span<const Backend* const> backends() {
  using core::tuned_rnnt_info;
  static const std::unique_ptr<Backend> owned[] = {
      core::make_cuda_rnnt(tuned_rnnt_info("cuda-dense", DeviceKind::kCuda, Layout::kDense)),
      core::make_cuda_rnnt(tuned_rnnt_info("cuda-gather", DeviceKind::kCuda, Layout::kGather)),
      core::make_cuda_rnnt(tuned_rnnt_info("cuda-compact", DeviceKind::kCuda, Layout::kCompact)),
      core::make_cuda_baseline(baseline_info()),
      core::make_cpu_rnnt(tuned_rnnt_info("cpu-dense", DeviceKind::kCpu, Layout::kDense)),
      core::make_cpu_rnnt(tuned_rnnt_info("cpu-gather", DeviceKind::kCpu, Layout::kGather)),
      core::make_cpu_rnnt(tuned_rnnt_info("cpu-compact", DeviceKind::kCpu, Layout::kCompact)),
  };
  static const std::vector<const Backend*> listed = [] {
    std::vector<const Backend*> pointers;
    for (const auto& backend : owned) pointers.push_back(backend.get());
    return pointers;
  }();
  return listed;
}

const Backend* find_backend(std::string_view name) {
  for (const Backend* backend : backends()) {
    if (backend->info().name == name) return backend;
  }
  return nullptr;
}

}  // namespace rnntlab
