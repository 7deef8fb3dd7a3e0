#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/checks/oracle.hpp"
#include "harness/result.hpp"
#include "harness/run/placement.hpp"

namespace rnntlab::harness {

/// How one run's outputs compare with the reference.
struct Judgement {
  std::vector<std::string> checks;
  std::vector<Failure> failures;  ///< At most one for each check, the likeliest cause first.
  double gradient_error = 0;
  double cost_error = 0;
  double share_of_bound = 0;
  bool inconclusive = false;
  std::uint64_t bits = 0;  ///< A hash of the outputs.
  ErrorMap error_map;

  bool passed() const { return failures.empty(); }
  void record(const char* check, std::optional<Failure> failure);
};

/// Compares every cost and, unless `gradients` is null, every gradient element, at the backend's grade.
Judgement judge(const Oracle& oracle, const BackendInfo& backend, const Placement& placement, const Buffer* gradients);

/// Sets a result's outcome and figures.
void apply(const Judgement& judgement, Result& result);

}  // namespace rnntlab::harness
