#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/checks/oracle.hpp"
#include "harness/results/check_names.hpp"
#include "harness/results/result.hpp"
#include "harness/run/placement.hpp"

namespace rnntlab::harness {

/// Whether a call harmed memory that was not its to write.
inline bool is_of_surroundings(const Failure& failure) {
  return failure.check == check::kGuards || failure.check == check::kInputsAltered;
}

/// How one run's outputs compare with the reference.
struct Judgement {
  std::vector<std::string> checks;
  std::vector<Failure> failures;  ///< None of which explains another.
  double gradient_error = 0;
  double cost_error = 0;
  double share_of_bound = 0;
  bool inconclusive = false;
  std::uint64_t bits = 0;  ///< A hash of the outputs.
  ErrorMap error_map;
  Figures figures;
  CaseKind kind = CaseKind::kOrdinary;
  ElementType cost_type = ElementType::kFloat32;  ///< The type in which the kernel gave its costs.

  bool passed() const { return failures.empty(); }
  void record(const std::string& check, std::optional<Failure> failure);
};

/// Compares every cost and, unless they were not asked for, every element of every gradient, at the backend's grade.
Judgement judge(const Oracle& oracle, const api::KernelInfo& backend, const Placement& placement,
                Gradients where = Gradients::kInTheirBuffers);

/// The costs of one call, and some rows of its gradients.
struct Excerpt {
  std::vector<float> costs;
  ElementType cost_type = ElementType::kFloat32;
  std::vector<GradientPart> parts;
};

/// What is wrong in it, and not just imprecise: in these utterances, and if `with_shared` in what the batch shares.
std::optional<Failure> fault_in_excerpt(const Oracle& oracle, const api::KernelInfo& backend,
                                        const Placement& placement, const Excerpt& excerpt,
                                        std::span<const std::int64_t> utterances, bool with_shared);

/// Checks the guards, and that the inputs are as they were uploaded. Returns whether they all are.
bool judge_surroundings(const Oracle& oracle, const Placement& placement, Gradients where, Judgement& judgement);

/// Sets a result's outcome, kind and figures, with its gravest failure first.
void apply(const Judgement& judgement, Result& result);

}  // namespace rnntlab::harness
