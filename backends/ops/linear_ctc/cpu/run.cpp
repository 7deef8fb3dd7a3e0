#include "gpu/grid.hpp"
#include "ops/linear_ctc/cpu/plan.hpp"

namespace rnntlab::linear_ctc::cpu {

Plan::Plan(const Problem& checked, core::Arena& arena)
    : problem(checked),
      classes(static_cast<int>(problem.classes)),
      hidden_size(static_cast<int>(problem.hidden_size)),
      lattice(problem, rnntlab::cuda::rounded_up(classes, kWordClasses), DeviceKind::kCpu, arena) {
  const core::Count frames = problem.counts().frames;
  const std::int64_t row_bytes = problem.classes * std::int64_t{sizeof(float)};
  strip_frames = static_cast<int>(std::clamp<std::int64_t>(kMaxStripBytes / row_bytes, 1, kStripFrames));
  const std::int64_t chunk_bytes = std::min(kCpuChunkBytes, problem.logit_bytes.value_or(kCpuChunkBytes) / 2);
  const std::int64_t most = std::clamp<std::int64_t>(
      chunk_bytes / (row_bytes + hidden_size * std::int64_t{sizeof(float)}), strip_frames, kMaxCpuChunkRows);
  const core::Count rows = core::Count::at_most(std::min(most, frames.value()), most);
  const std::int64_t copied = problem.element_type == ElementType::kFloat32 ? 0 : problem.classes * hidden_size;
  capacity = static_cast<int>(rows.value());
  weight = arena.take<float>(copied);
  weight_sums = arena.take<float>(copied);
  base2_bias = arena.take<float>(classes);
  bias_sums = arena.take<float>(classes);
  strips = arena.take<Strip>(rows);
  hidden = arena.take<float>(rows * hidden_size);
  logits = arena.take<float>(rows * classes);
  const std::int64_t budget = problem.logit_bytes.value_or(problem.workspace_budget());
  const std::int64_t room = budget - (problem.logit_bytes ? capacity * row_bytes : arena.size().value());
  kept_rows = std::clamp<std::int64_t>(room / row_bytes, 0, frames.value());
  const core::Count bound = problem.has_few_logits() ? frames : std::max<std::int64_t>(budget / row_bytes - most, 0);
  kept = arena.take<float>(core::Count::at_most(kept_rows, bound) * classes);
  if (copied > 0) return;
  weight = static_cast<float*>(const_cast<void*>(problem.weight));
  weight_sums = static_cast<float*>(problem.weight_gradient);
}

void place(const Problem& problem, core::Arena& arena) { static_cast<void>(Plan(problem, arena)); }

void run(const Problem& problem, api::Pass pass) {
  core::Arena arena(problem.workspace);
  const Plan plan(problem, arena);
  if (pass != api::Pass::kBackward) forward(plan, pass != api::Pass::kCosts);
  if (pass == api::Pass::kBackward || pass == api::Pass::kBoth)
    core::in_phase(problem, "gradients", [&] { backward(plan); });
}

}  // namespace rnntlab::linear_ctc::cpu
