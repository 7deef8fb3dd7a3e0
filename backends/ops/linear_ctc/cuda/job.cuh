#pragma once

#include "gemm/job.cuh"
#include "gpu/device.hpp"
#include "gpu/elements.cuh"
#include "ops/linear_ctc/cuda/chores.cuh"
#include "ops/linear_ctc/cuda/layer_products.cuh"
#include "ops/linear_ctc/cuda/logit_products.cuh"
#include "ops/linear_ctc/cuda/weigh.cuh"

// The CTC head's job, for both passes.
//
// The forward goes from the last slab to the first, and so leaves the first slabs' exponentials in the slots. The
// backward *weighs* those, which turns them into gradients, and computes the logits of the other slabs again. With two
// slots and three slabs:
//
//     forward     tiles     logits 2   logits 1      logits 0
//                 chores               row sums 2    row sums 1   row sums 0
//
//     backward    tiles                gradients 0   logits 2     gradients 1   gradients 2
//                 chores    weigh 0    weigh 1
//
// A second backward finds the slots overwritten. It first makes each kept slab again as the forward did, with the same
// bits.
namespace rnntlab::linear_ctc::cuda {

template <class Operand>
struct Job {
  using Element = Operand;
  using Arguments = JobArguments;

  const Plan& plan;
  bool is_backward;

  __device__ explicit Job(const Arguments& arguments) : plan(arguments.plan), is_backward(arguments.is_backward) {}

  /// What a phase does. It computes the logits of slab `slab`, or else the gradients from the slab before.
  struct Turn {
    int slab;
    bool computes;
  };

  __device__ Turn turn_of(const Slabs& slabs, int phase) const {
    if (!is_backward) return {slabs.count() - 1 - phase, true};
    const int kept = uniform(plan.state->reuses_forward ? slabs.slots() : 0);
    const int later = phase - kept;
    if (later < 0) return {phase, false};
    if (later < 2 * (slabs.count() - kept)) return {kept + later / 2, later % 2 == 0};
    return {phase - (slabs.count() - kept), false};
  }

  __device__ bool sums_weight_gradient() const {
    return plan.weight_gradient != nullptr && plan.cuts.sums_weight_gradient;
  }

  __device__ bool has_phase(int phase) const {
    const Slabs slabs(plan);
    const int slab = turn_of(slabs, phase).slab;
    return slab >= -1 && slab <= slabs.count() + (sums_weight_gradient() ? 1 : 0);
  }

  template <class Mainloops>
  __device__ __forceinline__ void multiply(int phase, const Mainloops& mainloops) const {
    const Slabs slabs(plan);
    const auto [s, computes] = turn_of(slabs, phase);
    if (computes && is_backward && s >= slabs.slots()) {
      mainloops.one(LogitGradients<Element>{{plan, slabs[s]}});
    } else if (computes && slabs.has(s)) {
      const bool is_stored = s < slabs.slots() && (is_backward || plan.state->holds_forward);
      mainloops.one(Exponentials<Element>{{plan, slabs[s]}, is_stored, !is_backward});
    } else if (!computes && slabs.has(s - 1)) {
      mainloops.two(WeightGradient<Element>{plan, slabs[s - 1], slabs.weight_splits(plan)},
                    HiddenGradient<Element>{plan, slabs[s - 1]});
    }
  }

  template <class Chores>
  __device__ __forceinline__ void do_chores(int phase, Chores& chores) const {
    const Slabs slabs(plan);
    const auto [s, computes] = turn_of(slabs, phase);
    if (!is_backward && slabs.has(s + 1)) sum_rows(plan, slabs[s + 1], chores);
    if (computes) return;
    if (slabs.has(s - 1) && plan.bias_gradient != nullptr)
      sum_bias<Element>(plan, slabs[s - 1], s - 1 < slabs.slots(), chores);
    if (slabs.has(s)) {
      const Slab slab = slabs[s];
      if (s < slabs.slots()) weigh<Element>(plan, slab, chores);
      if (slab.first_row == 0 && plan.hidden_gradient != nullptr)
        gemm::transpose(plan.weight.from_row(slab.first_class(plan)), slab.class_tiles(plan),
                        slab.transposed_weight(plan), parts_of<Element>(plan), chores);
    }
    if (slabs.has(s - 2) && slabs[s - 2].ends_block && sums_weight_gradient())
      write_weight_gradient<Element>(plan, slabs[s - 2], slabs.weight_splits(plan), chores);
  }
};

}  // namespace rnntlab::linear_ctc::cuda
