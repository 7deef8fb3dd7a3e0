#pragma once

#include "api/phase.hpp"
#include "lattice/general/read_nodes.hpp"
#include "lattice/general/results.hpp"

// The order of the steps, on either device. Four functions differ between the devices, and cpu/device.hpp and
// cuda/device.cuh declare them: find_offsets, normalise_tokens, recurse and write_scores_gradient.
namespace rnntlab::transducer {

template <class Value, class Device>
void read_scores(const Device& device, const Plan& plan) {
  if (plan.problem.input == InputKind::kLogits) normalise_tokens(device, plan);
  device.with_element(plan.problem.element_type, [&]<class Element>(Element) {
    device.for_each(plan.batch.cells(), ReadNode<Value, Element>(plan));
  });
}

template <class Value, class Device>
void sum_paths(const Device& device, const Plan& plan, bool with_alphas) {
  if (plan.shape.topology == Topology::kConstrained)
    device.for_each(plan.workspace.plane, ConstrainLabels<Value>{plan});
  recurse(device, plan, Value{}, with_alphas);
}

template <class Device>
void find_posteriors(const Device& device, const Plan& plan) {
  const auto rule = core::GradientRule::of(plan.problem);
  const std::int64_t items = plan.batch.cells();
  auto* gradients = static_cast<ArcPair<float>*>(plan.problem.is_partial ? plan.problem.gradients : nullptr);
  auto* duration_gradients = static_cast<float*>(plan.problem.is_partial ? plan.problem.duration_gradients : nullptr);
  if (plan.batch.ranges.width > 0)
    return device.for_each(items, FindPosteriors<kFewArcKinds, true>{plan, rule, gradients, duration_gradients});
  if (plan.shape.count <= kFewArcKinds)
    return device.for_each(items, FindPosteriors<kFewArcKinds>{plan, rule, gradients, duration_gradients});
  if (plan.shape.count <= kSeveralArcKinds)
    return device.for_each(items, FindPosteriors<kSeveralArcKinds>{plan, rule, gradients, duration_gradients});
  device.for_each(items, FindPosteriors<kMaxArcKinds>{plan, rule, gradients, duration_gradients});
}

/// From the arcs to the costs and, if they are wanted, the posteriors.
template <class Device>
void solve(const Device& device, const Plan& plan, bool with_posteriors) {
  const Problem& problem = plan.problem;
  core::in_phase(problem, core::kRecursionPhase, [&] { sum_paths<Scaled>(device, plan, with_posteriors); });
  core::in_phase(problem, core::kFlowPhase, [&] {
    device.for_each_utterance(problem.utterances, problem.columns, WriteCost{plan, core::CostWriter::of(problem)});
    if (with_posteriors) find_posteriors(device, plan);
  });
}

template <class Device>
void align(const Device& device, const Plan& plan) {
  const Problem& problem = plan.problem;
  read_scores<core::LogScore>(device, plan);
  sum_paths<core::LogScore>(device, plan, false);
  device.for_each(plan.batch.lattices.label_slots(), ClearAlignment{problem.alignment.frames, problem.token_durations});
  device.for_each_row(problem.utterances, problem.frames,
                      TracePath{plan, {problem.alignment, problem.statuses}, problem.token_durations});
}

template <class Device>
void write_gradients(const Device& device, const Plan& plan) {
  const Problem& problem = plan.problem;
  if (problem.gradients != nullptr) write_scores_gradient(device, plan);
  void* extras = problem.has_split_durations ? problem.duration_gradients : problem.gradients;
  if (extras == nullptr || plan.shape.extras() == 0) return;
  device.with_element(problem.element_type, [&]<class Element>(Element) {
    device.for_each(plan.batch.cells(),
                    WriteExtras<Element>{plan, core::GradientRule::of(problem), static_cast<Element*>(extras),
                                         problem.has_split_durations});
  });
}

template <class Device>
void run_pass(const Device& device, const Problem& problem, api::Pass pass) {
  core::Arena arena(problem.workspace);
  const Plan plan(problem, arena);
  if (pass != api::Pass::kBackward && is_packed(problem.layout)) {
    core::in_phase(problem, core::kOffsetsPhase, [&] { find_offsets(device, plan); });
  }
  if (pass == api::Pass::kAlign) return align(device, plan);
  if (pass != api::Pass::kBackward) {
    core::in_phase(problem, core::kReadPhase, [&] { read_scores<Scaled>(device, plan); });
    solve(device, plan, pass != api::Pass::kCosts);
  }
  if ((pass == api::Pass::kBackward || pass == api::Pass::kBoth) && !problem.is_partial) {
    core::in_phase(problem, core::kWritePhase, [&] { write_gradients(device, plan); });
  }
}

}  // namespace rnntlab::transducer
