#include "ops/joiner/cpu/plan.hpp"

namespace rnntlab::joiner::cpu {
namespace {

core::Count rows_of_chunk(const Problem& problem) {
  const std::int64_t row_bytes =
      (problem.hidden_size + problem.classes) * std::int64_t{sizeof(float)} + std::int64_t{sizeof(Cell)};
  const std::int64_t most = std::clamp<std::int64_t>(kCpuChunkBytes / row_bytes, 1, problem.max_chunk_rows);
  return core::Count::at_most(std::min(most, problem.frames * problem.columns), most);
}

}  // namespace

Plan::Plan(const Problem& checked, core::Arena& arena)
    : problem(checked),
      lattice(problem, DeviceKind::kCpu, arena),
      selection(problem),
      dropout(problem.dropout),
      hidden_size(static_cast<int>(problem.hidden_size)),
      classes(static_cast<int>(problem.classes)),
      chunk_capacity(static_cast<int>(rows_of_chunk(problem).value())) {
  const core::BatchCounts batch = problem.counts();
  const core::Count rows = rows_of_chunk(problem);
  weight = arena.take<float>(problem.classes * hidden_size);
  base2_bias = arena.take<float>(classes);
  band_thresholds = arena.take<float>(batch.utterances);
  encoder = arena.take<float>(batch.frames_of_one * hidden_size);
  predictor = arena.take<float>(batch.columns_of_one * hidden_size);
  encoder_sums = arena.take<float>(batch.frames_of_one * hidden_size);
  predictor_sums = arena.take<float>(batch.columns_of_one * hidden_size);
  weight_sums = arena.take<float>(problem.classes * hidden_size);
  bias_sums = arena.take<float>(classes);
  cells = arena.take<Cell>(rows);
  hidden = arena.take<float>(rows * hidden_size);
  logits = arena.take<float>(rows * classes);
}

void place(const Problem& problem, core::Arena& arena) { static_cast<void>(Plan(problem, arena)); }

void run(const Problem& problem, api::Pass pass) {
  core::Arena arena(problem.workspace);
  const Plan plan(problem, arena);
  if (pass != api::Pass::kBackward) forward(plan, pass != api::Pass::kCosts);
  if (pass == api::Pass::kBackward || pass == api::Pass::kBoth) backward(plan);
}

}  // namespace rnntlab::joiner::cpu
