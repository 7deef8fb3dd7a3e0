#pragma once

#include "api/nvtx_range.hpp"

namespace rnntlab {

/// Told on the calling thread as each phase of a run is about to be queued, so that a profiler can time it.
class PhaseObserver {
 public:
  virtual ~PhaseObserver() = default;
  virtual void begin_phase(const char* name) = 0;
};

}  // namespace rnntlab

namespace rnntlab::core {

// Result files, NVTX ranges and observers see these names, so they cannot change. That is why the recursion for alpha
// and beta is called "sweep" here, though everywhere else a sweep is a grid of cases.
constexpr const char* kOffsetsPhase = "offsets";
constexpr const char* kReadPhase = "read";
constexpr const char* kRecursionPhase = "sweep";
constexpr const char* kFlowPhase = "flow";
constexpr const char* kWritePhase = "write";

/// Runs `work` under a name that Nsight and the problem's observer see.
template <class AnyProblem, class Work>
void in_phase(const AnyProblem& problem, const char* name, const Work& work) {
  const NvtxRange range(name);
  if (problem.observer != nullptr) problem.observer->begin_phase(name);
  work();
}

}  // namespace rnntlab::core
