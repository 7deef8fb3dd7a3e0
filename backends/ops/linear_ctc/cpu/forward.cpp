#include "gpu/grid.hpp"
#include "ops/linear_ctc/cpu/plan.hpp"

namespace rnntlab::linear_ctc::cpu {

using rnntlab::cpu::OnCpu;

void load_hidden(const Plan& plan, const Chunk& chunk) {
  const Problem& problem = plan.problem;
  for_each_frame(chunk, plan.hidden_size, [&](std::int64_t row, std::int64_t n, int t) {
    head::widen(problem.hidden, problem.element_type, problem.rows.start(n, t), plan.hidden_size,
                plan.hidden + row * plan.hidden_size);
  });
}

/// Eigen's order of additions depends on a product's shape. So each strip has products of its own, and one utterance
/// cannot change the bits of another's cost.
void compute_products(const Plan& plan, const Chunk& chunk, float* products) {
  const std::int64_t across = rnntlab::cuda::ceil_div(plan.classes, kStripClasses);
  const std::int64_t tasks = std::ssize(chunk.strips) * across;
#pragma omp parallel for schedule(dynamic) if (tasks > 1)
  for (std::int64_t task = 0; task < tasks; ++task) {
    const Strip& strip = chunk.strips[task / across];
    const std::int64_t first_row = strip.first_row;
    const std::int64_t first_class = task % across * kStripClasses;
    const std::int64_t classes = std::min<std::int64_t>(kStripClasses, plan.classes - first_class);
    gemm::multiply_alone(
        {products + first_row * plan.classes + first_class, strip.frames, classes, plan.classes},
        row_major(plan.hidden + first_row * plan.hidden_size, strip.frames, plan.hidden_size),
        transposed(row_major(plan.weight + first_class * plan.hidden_size, classes, plan.hidden_size)));
  }
}

void add_bias(const Plan& plan, Row row) {
  for (int v = 0; v < plan.classes; ++v) row[v] = head::base2_logit(row[v], plan.base2_bias[v]);
}

void exponentiate(Row logits, float maximum) {
  logits -= maximum;
  gemm::vector_code().exp2(logits.data(), logits.size());
}

namespace {

void sum_chunk(const Plan& plan, const Chunk& chunk, float* logits) {
  const Lattice& lattice = plan.lattice;
  load_hidden(plan, chunk);
  compute_products(plan, chunk, logits);
  for_each_frame(chunk, plan.classes, [&](std::int64_t row, std::int64_t n, int t) {
    float* values = logits + row * plan.classes;
    const Row own(values, plan.classes);
    add_bias(plan, own);
    for_each_own_class(lattice, n, t, [&](int v, std::int64_t place) { lattice.log_probs[place] = values[v]; });
    const float maximum = std::max(own.maxCoeff(), core::kLowestMaximum);
    exponentiate(own, maximum);
    double rest = std::isfinite(maximum) ? -1 : NAN;
#pragma omp simd reduction(+ : rest)
    for (int v = 0; v < plan.classes; ++v) rest += values[v];
    lattice.totals[lattice.frame_index(n, t)] = {maximum, static_cast<float>(rest)};
  });
}

}  // namespace

void forward(const Plan& plan, bool prepares_backward) {
  const Problem& problem = plan.problem;
  core::in_phase(problem, "prepare", [&] {
    OnCpu{}.for_each_utterance(problem.utterances, plan.lattice.word_count, ListOwnClasses(plan.lattice, problem));
    if (problem.element_type != ElementType::kFloat32) {
      rnntlab::cpu::for_each_row(plan.classes, plan.hidden_size, [&](std::int64_t v) {
        head::widen(problem.weight, problem.parameter_type(), v * plan.hidden_size, plan.hidden_size,
                    plan.weight + v * plan.hidden_size);
        head::round_to(problem.element_type, plan.weight + v * plan.hidden_size, plan.hidden_size);
      });
    }
    std::fill_n(plan.base2_bias, plan.classes, 0.0F);
    if (problem.bias != nullptr) head::widen(problem.bias, problem.parameter_type(), 0, plan.classes, plan.base2_bias);
    Row(plan.base2_bias, plan.classes) *= core::kLog2E;
  });
  core::in_phase(problem, "logits", [&] {
    for_each_chunk(plan, [&](const Chunk& chunk) {
      sum_chunk(plan, chunk, prepares_backward && chunk.kept != nullptr ? chunk.kept : plan.logits);
    });
    OnCpu{}.for_each_row(problem.utterances * problem.frames, plan.lattice.width, ToLogProbs{plan.lattice});
  });
  plan.lattice.solve(problem, DeviceKind::kCpu, prepares_backward);
}

}  // namespace rnntlab::linear_ctc::cpu
