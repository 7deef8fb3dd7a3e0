// The CTC loss on the CPU: the same steps, in the same arrays, as on the GPU.
#include <cfloat>

#include "api/elements.hpp"
#include "api/phase.hpp"
#include "gpu/steps/for_each_row.hpp"
#include "lattice/halves.hpp"
#include "ops/ctc/cpu/aligner.hpp"
#include "ops/ctc/description.hpp"
#include "ops/ctc/lattice.hpp"
#include "rows/softmax.hpp"

namespace rnntlab::cpu {
namespace {

using api::Pass;
using core::ArcPair;
using core::CtcHalf;
using core::CtcPlan;
using core::kChunkSteps;
using core::Scaled;
using core::Utterance;

/// Calls `visit(element, utterance, t)` for every frame, padding too.
template <class Visit>
void for_each_frame(const CtcPlan& plan, const Visit& visit) {
  const core::CtcProblem& problem = plan.problem;
  with_element(problem.element_type, [&](auto element) {
    for_each_row(problem.utterances * problem.frames, problem.classes + problem.columns, [&](std::int64_t row) {
      visit(element, plan.batch.utterance(row / problem.frames), static_cast<int>(row % problem.frames));
    });
  });
}

void read_frames(const CtcPlan& plan) {
  for_each_frame(plan, [&]<class Element>(Element, const Utterance& utterance, int t) {
    if (t >= utterance.frames) return;
    const Element* row = static_cast<const Element*>(plan.problem.scores) + plan.problem.rows.start(utterance.index, t);
    core::Normaliser* normaliser = nullptr;
    if (plan.problem.input == InputKind::kLogits) {
      normaliser = plan.workspace.normalisers + utterance.index * plan.problem.frames + t;
      *normaliser = normalise(row, plan.batch.row_width());
    }
    for (int slot = 0; slot < utterance.columns; ++slot) {
      plan.workspace.emissions[utterance.cell(t, slot)] =
          core::ctc_emission(plan.batch, utterance, slot, row, normaliser);
    }
  });
}

void recurse_half(const CtcPlan& plan, const CtcHalf& half, bool keep_shares) {
  ArcPair<Scaled>* states = plan.workspace.cut_of(half);
  for (int u = 0; u <= half.labels(); ++u) states[u] = core::ctc_start<Scaled>(u);
  for (int step = half.idle_steps; step < half.chunks * kChunkSteps; ++step) {
    const Scaled* emissions = plan.workspace.emissions + half.utterance.cell(half.frame(step), 0);
    for (int u = half.labels(); u >= 0; --u) {
      const auto next =
          core::ctc_step(states[u], u > 0 ? states[u - 1].label : core::zero(), half.may_skip(plan.batch, u));
      const Scaled label = u < half.labels() ? emissions[half.label_slot(u)] : core::zero();
      states[u] = next.reached * ArcPair<Scaled>{emissions[half.labels()], label};
      if ((step + 1) % kChunkSteps == 0) states[u] = core::renormalised(states[u]);
      if (!keep_shares) continue;
      core::CtcShares& shares = *plan.workspace.shares_at(half, step / kChunkSteps, u);
      shares.into_blank.at[step % kChunkSteps] = next.into_blank;
      shares.into_label.at[step % kChunkSteps] = next.into_label;
    }
  }
}

void flow_half(const CtcPlan& plan, const CtcHalf& half, Scaled total) {
  ArcPair<float>* occupancy = plan.workspace.flowing + core::CtcWorkspace::index(half) * plan.workspace.columns;
  for (int u = 0; u <= half.labels(); ++u) {
    const ArcPair<Scaled> paths = core::paths_through_cut(plan.batch, plan.workspace, half, u);
    occupancy[u] = {core::fraction_of(paths.blank, total), core::fraction_of(paths.label, total)};
  }
  const auto flushed = [](float x) { return x < FLT_MIN ? 0 : x; };
  for (int step = half.chunks * kChunkSteps - 1; step >= half.idle_steps; --step) {
    float passed_back = 0;
    for (int u = half.labels(); u >= 0; --u) {
      plan.workspace.occupancies[half.utterance.cell(half.frame(step), half.label_slot(u))] = occupancy[u];
      const core::CtcShares& shares = *plan.workspace.shares_at(half, step / kChunkSteps, u);
      const core::CtcFlow flow = core::ctc_flow(occupancy[u], shares.into_blank.at[step % kChunkSteps],
                                                shares.into_label.at[step % kChunkSteps], half.may_skip(plan.batch, u));
      occupancy[u] = {flushed(flow.kept.blank), flushed(flow.kept.label + passed_back)};
      passed_back = flow.to_previous_label;
    }
  }
}

void sum_and_flow(const CtcPlan& plan, const CtcHalf& half, bool want_occupancies) {
  const Scaled total = sum_columns(0, half.utterance.columns, [&](int u) {
    return core::paths_through_column(plan.batch, plan.workspace, half, u);
  });
  const UtteranceStatus status = core::status_of(half.utterance, plan.batch.has_bad_label(half.utterance), total);
  if (!half.mirrored) {
    core::CostWriter::of(plan.problem).write(half.utterance.index, status, total);
    plan.workspace.statuses[half.utterance.index] = status;
  }
  if (status == UtteranceStatus::kOk && want_occupancies) flow_half(plan, half, total);
}

template <class Element>
void write_frame(const CtcPlan& plan, const core::GradientRule& rule, const Utterance& utterance, int t) {
  const int width = plan.batch.row_width();
  const std::int64_t start = plan.problem.rows.start(utterance.index, t);
  Element* gradients = static_cast<Element*>(plan.problem.gradients) + start;
  const UtteranceStatus status = plan.workspace.statuses[utterance.index];
  if (t >= utterance.frames || status != UtteranceStatus::kOk) {
    const bool is_nan = t < utterance.frames && status == UtteranceStatus::kBadScore;
    Row<Element>(gradients, width).setConstant(static_cast<Element>(is_nan ? NAN : 0.0F));
    return;
  }
  const ArcPair<float>* occupancies = plan.workspace.occupancies + utterance.cell(t, 0);
  const float weight =
      rule.weight(utterance.index) / (plan.problem.norm_by_times ? static_cast<float>(utterance.frames) : 1);
  for (int begin = 0; begin < width; begin += kPieceSize) {
    const int size = std::min(kPieceSize, width - begin);
    Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kPieceSize, 1> by_class;
    by_class.setZero(size);
    const auto add = [&](int column, float occupancy) {
      if (column >= begin && column < begin + size) by_class[column - begin] += occupancy;
    };
    for (int slot = 0; slot < utterance.columns; ++slot) {
      add(plan.batch.blank(), occupancies[slot].blank);
      add(plan.batch.label(utterance, slot), occupancies[slot].label);
    }
    Piece values = -by_class.cast<float>();
    if (plan.problem.input == InputKind::kLogits) {
      const core::Normaliser normaliser = plan.workspace.normalisers[utterance.index * plan.problem.frames + t];
      values += scaled_softmax(static_cast<const Element*>(plan.problem.scores) + start, begin, width,
                               normaliser.maximum, std::log(normaliser.inverse_sum));
    }
    Row<Element>(gradients + begin, size) = (values.min(rule.limit).max(-rule.limit) * weight).template cast<Element>();
  }
}

void run_pass(const core::CtcProblem& problem, Pass pass) {
  if (pass == Pass::kAlign) return core::align_ctc(ctc_aligner_steps<core::LogScore>(), problem, DeviceKind::kCpu);
  const CtcPlan plan(problem, DeviceKind::kCpu);
  const auto for_each_ctc_half = [&](const auto& visit) {
    for_each_half(problem, [&](std::int64_t n, bool is_first) { visit(CtcHalf(plan.batch.utterance(n), !is_first)); });
  };
  if (pass != Pass::kBackward) {
    core::in_phase(problem, core::kReadPhase, [&] { read_frames(plan); });
    core::in_phase(problem, core::kRecursionPhase, [&] {
      for_each_ctc_half([&](const CtcHalf& half) { recurse_half(plan, half, pass != Pass::kCosts); });
    });
    core::in_phase(problem, core::kFlowPhase, [&] {
      for_each_ctc_half([&](const CtcHalf& half) { sum_and_flow(plan, half, pass != Pass::kCosts); });
    });
  }
  if (problem.gradients == nullptr) return;
  core::in_phase(problem, core::kWritePhase, [&] {
    const auto rule = core::GradientRule::of(problem);
    for_each_frame(plan, [&]<class Element>(Element, const Utterance& utterance, int t) {
      write_frame<Element>(plan, rule, utterance, t);
    });
  });
}

}  // namespace
}  // namespace rnntlab::cpu

namespace rnntlab::core {

void run_ctc_on_cpu(const CtcProblem& problem, api::Pass pass) { cpu::run_pass(problem, pass); }

CtcAlignerSteps<BestAndSum> cpu_stream_steps() { return cpu::ctc_aligner_steps<BestAndSum>(); }

}  // namespace rnntlab::core
