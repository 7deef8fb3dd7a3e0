#pragma once

#include "batch/offsets.hpp"
#include "gpu/steps/on_cpu.hpp"
#include "lattice/general/band.hpp"
#include "lattice/general/recursion.hpp"
#include "lattice/halves.hpp"
#include "rows/write_gradients.hpp"

// What passes.hpp needs of a CPU.
namespace rnntlab::transducer {

inline void find_offsets(cpu::OnCpu /*device*/, const Plan& plan) {
  cpu::sum_offsets(plan.batch.lattices, plan.workspace.offsets);
}

inline void normalise_tokens(cpu::OnCpu /*device*/, const Plan& plan) {
  const RowIndex& batch = plan.batch;
  cpu::with_element(plan.problem.element_type, [&]<class Element>(Element) {
    cpu::for_each_row(batch.cells(), batch.row_width(), [&](std::int64_t row) {
      if (!batch.locate(row).live) return;
      const Element* logits = static_cast<const Element*>(plan.problem.scores) + row * batch.row_width();
      plan.workspace.normalisers[row] =
          cpu::normalise(logits, batch.tokens(), plan.shape.hat ? batch.blank() : core::kNoClass);
    });
  });
}

template <class Value>
void recurse(cpu::OnCpu /*device*/, const Plan& plan, Value /*kind*/, bool with_alphas) {
  const int directions = with_alphas ? 2 : 1;
  cpu::for_each_lattice(plan.problem.utterances * directions, plan.workspace.plane, [&](std::int64_t task) {
    const Utterance utterance = plan.batch.lattices.utterance(task / directions);
    const bool betas = task % directions == 0;
    const bool has_ranges = plan.batch.ranges.width > 0;
    bool has_nan = has_ranges && Band<Value>(plan, utterance, betas).solve();
    for (int step = 0; !has_ranges && step < diagonals_of(utterance); ++step) {
      has_nan |= advance_diagonal<Value>(plan, utterance, betas, step, 0, 1);
    }
    if (betas) keep_total<Value>(plan, utterance, has_nan);
  });
}

inline void write_scores_gradient(cpu::OnCpu /*device*/, const Plan& plan) { cpu::write_rows(plan); }

}  // namespace rnntlab::transducer
