// The gradients, from the cells of the bands. Every sum is made in the order of the cells, whatever the threads do.
#include <omp.h>
#include "gpu/grid.hpp"
#include "ops/joiner/cpu/plan.hpp"

namespace rnntlab::joiner::cpu {
namespace {

/// Overwrites the chunk's logits.
void compute_logit_gradients(const Plan& plan, int rows) {
  const GradientRule rule = GradientRule::of(plan.problem);
#pragma omp parallel for if (is_worth_threads(rows, plan.classes))
  for (int row = 0; row < rows; ++row) {
    const Cell cell = plan.cells[row];
    const RowGradient gradient = rule.row(rule.results(plan.lattice, cell), 1);
    float* values = plan.logit_row(row);
    for (int v = 0; v < plan.classes; ++v) values[v] = base2_logit(values[v], plan.base2_bias[v]) - gradient.normaliser;
    gemm::vector_code().exp2(values, plan.classes);
    for (int v = 0; v < plan.classes; ++v) values[v] *= gradient.occupancy;
    values[plan.problem.blank] = gradient.blank;
    const int label = plan.lattice.labels[plan.lattice.column_index(cell)];
    if (label != kNoLabel) values[label] = gradient.label;
    for (int v = 0; gradient.limit < INFINITY && v < plan.classes; ++v) values[v] = gradient.limited(values[v]);
    for (int d = 0; d < plan.lattice.durations; ++d)
      values[plan.problem.tokens() + d] = rule.duration_gradient(plan.lattice, cell, d);
  }
}

/// The threads share out the hidden values, because the rows of one frame or column all add to the same sums.
void sum_inputs(const Plan& plan, int rows) {
#pragma omp parallel if (is_worth_threads(rows, plan.hidden_size))
  {
    const int slices = rnntlab::cuda::ceil_div(plan.hidden_size, kCpuSummedValues);
    const auto start_of = [&](std::int64_t thread) {
      return std::min(static_cast<int>(slices * thread / omp_get_num_threads()) * kCpuSummedValues, plan.hidden_size);
    };
    const int first = start_of(omp_get_thread_num());
    const int end = start_of(omp_get_thread_num() + 1);
    for (int row = 0; row < rows; ++row) {
      const Cell cell = plan.cells[row];
      for (int k = first; k < end; k += kPieceSize) {
        const Piece slopes =
            plan.dropout.applied(derivatives(plan.problem.activation, plan.sums(cell, k)), *plan.lattice.seed, cell, k);
        const Piece terms = plan.piece_at(plan.hidden_row(row), k) * slopes;
        for (float* sums : {plan.encoder_sums + std::int64_t{cell.t} * plan.hidden_size,
                            plan.predictor_sums + std::int64_t{cell.u} * plan.hidden_size})
          plan.store(plan.piece_at(sums, k) + terms, sums, k);
      }
    }
  }
}

void add_chunk(const Plan& plan, int rows) {
  const Problem& problem = plan.problem;
  compute_logits(plan, rows);
  compute_logit_gradients(plan, rows);
  const gemm::CpuMatrix logit_gradients = row_major(plan.logits, rows, plan.classes);
  const gemm::CpuMatrix hidden = row_major(plan.hidden, rows, plan.hidden_size);
  head::add_to_parameters(logit_gradients, hidden, problem.weight_gradient == nullptr ? nullptr : plan.weight_sums,
                          problem.bias_gradient == nullptr ? nullptr : plan.bias_sums);
  if (!problem.wants_input_gradients()) return;
  multiply(hidden, logit_gradients, row_major(plan.weight, plan.classes, plan.hidden_size));
  sum_inputs(plan, rows);
}

void add_utterance(const Plan& plan, int n) {
  const auto list_bands = [&](const auto& add) {
    for (int t = 0; t < plan.lattice.frame_counts[n]; ++t) {
      const Columns band = band_of(plan, n, t);
      for (int u = band.first; u < band.end; ++u) add(Cell{n, t, u});
    }
  };
  load_utterance(plan, n);
  in_chunks(plan, list_bands, [&](int rows) { add_chunk(plan, rows); });
}

}  // namespace

void backward(const Plan& plan) {
  const Problem& problem = plan.problem;
  const std::int64_t encoder_size = problem.frames * problem.hidden_size;
  const std::int64_t predictor_size = problem.columns * problem.hidden_size;
  const std::int64_t weight_size = problem.classes * problem.hidden_size;
  const auto write = [](const float* sums, std::int64_t count, ElementType type, void* gradient, std::int64_t first) {
    if (gradient != nullptr) narrow(sums, count, type, gradient, first);
  };
  in_phase(problem, "gradients", [&] {
    std::fill_n(plan.weight_sums, weight_size, 0.0F);
    std::fill_n(plan.bias_sums, problem.classes, 0.0F);
    for (int n = 0; n < problem.utterances; ++n) {
      std::fill_n(plan.encoder_sums, encoder_size, 0.0F);
      std::fill_n(plan.predictor_sums, predictor_size, 0.0F);
      if (plan.lattice.live_cells(n) > 0) add_utterance(plan, n);
      write(plan.encoder_sums, encoder_size, problem.element_type, problem.encoder_gradient, n * encoder_size);
      write(plan.predictor_sums, predictor_size, problem.element_type, problem.predictor_gradient, n * predictor_size);
    }
    write(plan.weight_sums, weight_size, problem.parameter_type(), problem.weight_gradient, 0);
    write(plan.bias_sums, problem.classes, problem.parameter_type(), problem.bias_gradient, 0);
  });
}

}  // namespace rnntlab::joiner::cpu
