// The rounds that selection.hpp describes. Unlike a GPU's host, this code sees the doubts, and can stop early.
#include <array>
#include <numeric>
#include <span>

#include <Eigen/Core>
#include "ops/joiner/cpu/plan.hpp"
#include "ops/joiner/transcripts.hpp"

namespace rnntlab::joiner::cpu {
namespace {

void copy_inputs(const Plan& plan) {
  const Problem& problem = plan.problem;
  const Transcripts transcripts(problem);
  for (std::int64_t n = 0; n < problem.utterances; ++n) transcripts.copy(plan.lattice, n, core::OneLane{});
  *plan.lattice.seed = problem.dropout > 0 ? *problem.seed : 0;
  widen(problem.weight, problem.parameter_type(), 0, problem.classes * problem.hidden_size, plan.weight);
  round_to(problem.element_type, plan.weight, problem.classes * problem.hidden_size);
  *plan.lattice.has_unsafe_weight = !std::all_of(plan.weight, plan.weight + problem.classes * problem.hidden_size,
                                                 [&](float weight) { return plan.selection.is_safe_weight(weight); });
  std::fill_n(plan.base2_bias, plan.classes, 0.0F);
  if (problem.bias != nullptr) widen(problem.bias, problem.parameter_type(), 0, plan.classes, plan.base2_bias);
  std::copy_n(plan.base2_bias + problem.tokens(), plan.lattice.durations, plan.lattice.duration_biases);
  for (int v = 0; v < plan.classes; ++v)
    plan.base2_bias[v] = v < problem.tokens() ? plan.base2_bias[v] * core::kLog2E : -INFINITY;
}

void compute_arcs(const Plan& plan, int rows) {
  compute_logits(plan, rows);
#pragma omp parallel for if (is_worth_threads(rows, plan.classes))
  for (int row = 0; row < rows; ++row) {
    Eigen::Map<Eigen::ArrayXf> logits(plan.logit_row(row), plan.classes);
    for (int v = 0; v < plan.classes; ++v) logits[v] = base2_logit(logits[v], plan.base2_bias[v]);
    const Cell cell = plan.cells[row];
    const int label = plan.lattice.labels[plan.lattice.column_index(cell)];
    const Arcs of_arcs{logits[plan.problem.blank], label == kNoLabel ? -INFINITY : logits[label]};
    const float maximum = logits.maxCoeff();
    logits -= maximum;
    // Only a blank's or a label's gradient can be as small as the rest, so no other peak need be kept apart.
    const bool peak_is_arc = of_arcs.blank == maximum || of_arcs.label == maximum;
    if (peak_is_arc) logits[of_arcs.blank == maximum ? plan.problem.blank : label] = -INFINITY;
    gemm::vector_code().exp2(logits.data(), plan.classes);
    double rest = !std::isfinite(maximum) ? NAN : peak_is_arc ? 0 : -1;
    const float* terms = logits.data();
#pragma omp simd reduction(+ : rest)
    for (int v = 0; v < plan.classes; ++v) rest += terms[v];
    store_exact(plan.lattice, plan.lattice.index(cell), of_arcs, {maximum, static_cast<float>(rest)});
  }
}

/// A cell's hidden values times some rows of the weight.
void few_products(const Plan& plan, Cell cell, std::span<const int> classes, float* products) {
  Piece sums[transducer::kMaxDurations];
  std::fill_n(sums, classes.size(), Piece{});
  for (int k = 0; k < plan.hidden_size; k += kPieceSize) {
    Piece hidden = hidden_piece(plan, cell, k);
    round_to(plan.problem.element_type, hidden.at, kPieceSize);
    for (std::size_t j = 0; j < classes.size(); ++j)
      sums[j] = sums[j] + hidden * plan.piece_at(plan.weight + std::int64_t{classes[j]} * plan.hidden_size, k);
  }
  for (std::size_t j = 0; j < classes.size(); ++j) products[j] = std::reduce(sums[j].at, sums[j].at + kPieceSize);
}

void bound_cell(const Plan& plan, Cell cell) {
  const int blank = static_cast<int>(plan.problem.blank);
  const int label = plan.lattice.labels[plan.lattice.column_index(cell)];
  float products[2] = {};
  few_products(plan, cell, std::array{blank, label == kNoLabel ? blank : label}, products);
  store_bound(plan.lattice, plan.lattice.index(cell),
              {base2_logit(products[0], plan.base2_bias[blank]),
               label == kNoLabel ? -INFINITY : base2_logit(products[1], plan.base2_bias[label])});
}

/// The utterance must be the one that was last loaded.
template <class Visit>
void for_live_cells_in_parallel(const Plan& plan, int n, const Visit& visit) {
#pragma omp parallel for if (is_worth_threads(plan.lattice.live_cells(n), plan.hidden_size))
  for (int t = 0; t < plan.lattice.frame_counts[n]; ++t) {
    for (int u = 0; u <= plan.lattice.label_counts[n]; ++u) visit(Cell{n, t, u});
  }
}

void fill_durations(const Plan& plan) {
  const Lattice& lattice = plan.lattice;
  std::array<int, transducer::kMaxDurations> classes{};
  std::iota(classes.begin(), classes.end(), static_cast<int>(plan.problem.tokens()));
  for (int n = 0; n < lattice.utterances; ++n) {
    if (lattice.live_cells(n) == 0) continue;
    load_utterance(plan, n);
    for_live_cells_in_parallel(plan, n, [&](Cell cell) {
      float* logits = lattice.duration_logits + lattice.index(cell) * lattice.durations;
      few_products(plan, cell, std::span(classes).first(lattice.durations), logits);
      for (int d = 0; d < lattice.durations; ++d) logits[d] += lattice.duration_biases[d];
    });
  }
}

/// Returns whether the utterance uses the bound.
bool try_bound(const Plan& plan, int n) {
  const Lattice& lattice = plan.lattice;
  if (lattice.live_cells(n) == 0) return false;
  load_utterance(plan, n);
  const auto are_safe = [&](const float* states, std::int64_t rows) {
    return std::all_of(states, states + rows * plan.hidden_size,
                       [&](float state) { return plan.selection.is_safe_state(state); });
  };
  if (!are_safe(plan.encoder, lattice.frame_counts[n]) || !are_safe(plan.predictor, lattice.label_counts[n] + 1))
    return false;
  const auto list_samples = [&](const auto& add) {
    // A small utterance repeats its samples, and two threads must not write one cell.
    for (int ordinal = 0; ordinal < kSampleCells; ++ordinal) {
      const Cell cell = Selection::sample(lattice, n, ordinal);
      if (ordinal == 0 || lattice.index(cell) != lattice.index(Selection::sample(lattice, n, ordinal - 1))) add(cell);
    }
  };
  in_chunks(plan, list_samples, [&](int rows) { compute_arcs(plan, rows); });
  if (!Selection::samples_favour_bound(lattice, n, core::OneLane{})) return false;
  lattice.use_bound(n);
  for_live_cells_in_parallel(plan, n, [&](Cell cell) { bound_cell(plan, cell); });
  return true;
}

Totals totals_of(const Plan& plan, int n) {
  Totals totals{};
  for (int t = 0; t < plan.lattice.frame_counts[n]; ++t) {
    Tally<float> tally{};
    const Columns kept = plan.lattice.kept_columns({n, t, 0});
    for (int u = kept.first; u < kept.end; ++u)
      plan.selection.add_to(tally, plan.lattice, plan.lattice.index({n, t, u}));
    const Totals own = plan.selection.in_fixed_point(tally);
    for (int part = 0; part < Totals::kParts; ++part) totals.parts[part] += own.parts[part];
  }
  return totals;
}

/// Returns how many cells it computed.
std::int64_t compute_round(const Plan& plan, int n, int round, const Totals& totals) {
  const Lattice& lattice = plan.lattice;
  const float threshold = plan.selection.round_threshold(lattice, n, round, totals);
  const auto is_chosen = [&](std::int64_t index) {
    return !lattice.is_bounded(n) || Selection::is_chosen(lattice, index, round, threshold);
  };
  const auto list_chosen = [&](const auto& add) {
    for (int t = 0; t < lattice.frame_counts[n]; ++t) {
      const Columns kept = lattice.kept_columns({n, t, 0});
      for (int u = kept.first; u < kept.end; ++u) {
        if (is_chosen(lattice.index({n, t, u}))) add(Cell{n, t, u});
      }
    }
  };
  std::int64_t computed = 0;
  load_utterance(plan, n);
  in_chunks(plan, list_chosen, [&](int rows) {
    compute_arcs(plan, rows);
    computed += rows;
  });
  return computed;
}

/// Returns how many cells it computed.
std::int64_t settle_bounded_utterances(const Plan& plan) {
  const Problem& problem = plan.problem;
  bool has_doubt = false;
  in_phase(problem, "bound", [&] {
    for (int n = 0; n < problem.utterances; ++n) has_doubt |= try_bound(plan, n);
  });
  std::int64_t computed = 0;
  for (int round = 0; round <= kLastRound && has_doubt; ++round) {
    plan.lattice.solve_bounded(problem);
    has_doubt = false;
    in_phase(problem, "logits", [&] {
      for (int n = 0; n < problem.utterances; ++n) {
        if (plan.lattice.unsettled_frame_counts[n] == kSkipped) continue;
        const Totals totals = totals_of(plan, n);
        if (!plan.selection.is_in_doubt(totals)) {
          plan.lattice.settle(n);
          continue;
        }
        has_doubt = true;
        computed += compute_round(plan, n, round, totals);
      }
    });
  }
  return computed;
}

}  // namespace

void forward(const Plan& plan, bool prepares_backward) {
  const Problem& problem = plan.problem;
  const Lattice& lattice = plan.lattice;
  in_phase(problem, "prepare", [&] { copy_inputs(plan); });
  if (lattice.durations > 0) in_phase(problem, "durations", [&] { fill_durations(plan); });
  CellCounts counts{0, plan.selection.uses_bound() ? settle_bounded_utterances(plan) : 0, 0};
  in_phase(problem, "logits", [&] {
    for (int n = 0; n < problem.utterances; ++n) {
      if (lattice.live_cells(n) > 0 && !lattice.is_bounded(n)) counts.forward += compute_round(plan, n, kLastRound, {});
    }
  });
  lattice.solve_rest(problem, prepares_backward);
  for (int n = 0; n < problem.utterances; ++n) {
    counts.live += lattice.live_cells(n);
    if (!prepares_backward) continue;
    plan.band_thresholds[n] =
        plan.selection.band_threshold(plan.selection.leaves_cells_out() ? totals_of(plan, n) : Totals{});
    for (int t = 0; t < lattice.frame_counts[n]; ++t) {
      const Columns band = band_of(plan, n, t);
      counts.backward += band.end - band.first;
    }
  }
  if (problem.cell_counts != nullptr) *problem.cell_counts = counts;
}

}  // namespace rnntlab::joiner::cpu
