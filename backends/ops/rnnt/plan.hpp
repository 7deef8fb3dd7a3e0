#pragma once

#include "batch/batch_index.hpp"
#include "lattice/outputs.hpp"
#include "ops/rnnt/workspace.hpp"

namespace rnntlab::core {

/// What every phase of a tuned RNN-T run is given.
struct Plan {
  const LatticeProblem& problem;
  Workspace workspace;
  BatchIndex batch;

  Plan(const LatticeProblem& checked, WorkspaceNeeds needs) : Plan(checked, needs, Arena(checked.workspace)) {}

 private:
  Plan(const LatticeProblem& checked, WorkspaceNeeds needs, Arena arena)
      : problem(checked), workspace(checked, needs, arena), batch(checked, workspace.offsets) {}
};

}  // namespace rnntlab::core
