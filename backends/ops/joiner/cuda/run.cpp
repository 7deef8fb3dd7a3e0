// The order of the joiner's kernels on a GPU.
//
// The host never learns how many cells were chosen, so it queues the same kernels for any data: every round, and in
// each round enough chunks for every cell. Kernels read the length of the list on the device, and return at once if
// they have nothing to do. That is what lets a call be captured in a graph.
//
// Only a chunk's hidden rows, and in the backward its logit gradients, are ever in memory. A row's results do not
// depend on its place in the list or on the other rows, so a cost has the same bits in any batch.
#include "api/refusals.hpp"
#include "gpu/device.hpp"
#include "ops/joiner/cuda/kernels.hpp"

namespace rnntlab::joiner::cuda {
namespace {

class Runner {
 public:
  Runner(const Problem& problem, const Plan& plan)
      : call_{problem, plan, rnntlab::cuda::current_gpu()},
        uses_wgmma_(problem.allow_wgmma && problem.element_type != ElementType::kFloat32 && can_run_wgmma(call_.gpu)) {}

  void forward(bool prepares_backward) {
    Plan& plan = call_.plan;
    if (uses_wgmma_ && wgmma_builds_rows(plan)) plan.use_rings(call_.problem, call_.gpu.multiprocessors);
    phase("prepare", [&] {
      begin_forward(call_);
      pack_parameters(call_);
    });
    if (plan.lattice.durations > 0) phase("durations", [&] { fill_durations(call_); });
    if (plan.selection.uses_bound()) {
      compute_listed_cells(&plan.list_lengths->samples, plan.lattice.utterances * kSampleCells);
      phase("bound", [&] {
        choose_bounded_utterances(call_);
        fill_bounds(call_);
      });
    }
    for (int round = plan.selection.uses_bound() ? 0 : kLastRound; round <= kLastRound; ++round) {
      if (plan.selection.uses_bound()) plan.lattice.solve_bounded(call_.problem);
      phase("select", [&] { list_round(call_, round); });
      compute_listed_cells(&plan.list_lengths->rounds[round], plan.lattice.reachable_cells());
    }
    plan.lattice.solve(call_.problem, prepares_backward);
    phase("band", [&] {
      if (prepares_backward) list_bands(call_);
      end_forward(call_);
    });
  }

  void backward() const {
    const Plan& plan = call_.plan;
    const bool wants_inputs = call_.problem.wants_input_gradients();
    phase("prepare", [&] {
      begin_backward(call_);
      if (wants_inputs) transpose_weight(call_);
    });
    for (Chunk chunk{&plan.list_lengths->bands, 0, plan.backward.capacity};
         chunk.first() < plan.lattice.reachable_cells(); ++chunk.ordinal) {
      phase("logit gradients", [&] {
        multiply(Stage::kLogitGradients, chunk);
        if (plan.lattice.durations > 0) store_duration_gradients(call_, chunk);
      });
      if (wants_inputs || plan.wants_weight_gradient) {
        phase("layer gradients", [&] { multiply(Stage::kLayerGradients, chunk); });
      }
      if (wants_inputs || plan.wants_bias_gradient) phase("sums", [&] { sum_rows(call_, chunk); });
    }
    if (plan.wants_weight_gradient || plan.wants_bias_gradient)
      phase("sums", [&] { write_parameter_gradients(call_); });
  }

 private:
  template <class Work>
  void phase(const char* name, const Work& work) const {
    in_phase(call_.problem, name, work);
  }

  void multiply(Stage stage, Chunk chunk) const {
    uses_wgmma_ ? multiply_with_wgmma(call_, stage, chunk) : multiply_portably(call_, stage, chunk);
  }

  void compute_listed_cells(const Counter* list_length, std::int64_t longest_list) const {
    for (Chunk chunk{list_length, 0, call_.plan.forward.capacity}; chunk.first() < longest_list; ++chunk.ordinal) {
      phase("logits", [&] { multiply(Stage::kRowSums, chunk); });
      phase("arcs", [&] { store_arcs(call_, chunk); });
    }
  }

  Call call_;
  bool uses_wgmma_;
};

}  // namespace

core::Count workspace_size(const Problem& problem) {
  core::Arena arena(nullptr);
  static_cast<void>(Plan(problem, arena));
  return arena.size();
}

Status run(const Problem& problem, Pass pass) {
  return core::catching([&] {
    Status status = check_description(problem);
    if (status.ok()) status = check_buffers(problem, pass, workspace_size(problem));
    if (status.ok()) status = rnntlab::cuda::device_availability();
    if (!status.ok()) return status;
    core::Arena arena(problem.workspace);
    const Plan plan(problem, arena);
    if (pass != Pass::kBackward) Runner(problem, plan).forward(pass != Pass::kCosts);
    if ((pass == Pass::kBackward || pass == Pass::kBoth) && problem.wants_gradients()) Runner(problem, plan).backward();
    return status;
  });
}

}  // namespace rnntlab::joiner::cuda
