// The pruned RNN-T loss as an operation. docs/pruned.md defines it.
#include "api/refusals.hpp"
#include "batch/kernel.hpp"
#include "lattice/general/problem.hpp"

namespace rnntlab::pruned {
namespace {

transducer::Problem decode(const api::Call& call, api::Pass pass) {
  transducer::Problem problem{core::decode_lattice_call(call, pass), transducer::Variant::of(call)};
  problem.range_width = call.size("R");
  problem.ranges = call.tensor("ranges").indices();
  return problem;
}

Status check(const api::Call& call) {
  const transducer::Problem problem = decode(call, api::Pass::kCosts);
  return core::first_failure({core::check_whole_lattices(call),
                              check_variant(problem.variant, problem.classes, problem.blank, problem.input)});
}

const api::OperationInfo& describe() {
  using enum api::OptionType;
  static const api::OperationInfo operation = [] {
    api::OperationInfo info = core::describe_lattice_loss(
        "pruned", {{"R"}},
        {{"dense", {{"scores", "N,T,R,V"}, {"ranges", "N,T,R"}, {"labels", "N,U-1"}, {"frames", "N,U-1"}}}},
        {{"fastemit_lambda", kAmount}, transducer::topology_option(), {"delay_penalty", kAmount}, {"hat", kFlag}},
        {{"ranges", api::Elements::kIndices}});
    info.check = check;
    return info;
  }();
  return operation;
}

const api::Registration registration(5, describe, [] {
  return core::make_kernels_of<decode, transducer::workspace_size, transducer::run_on>(
      describe(), {"input", "blank", "clamp", "zero_infinity", "fastemit_lambda", "topology", "delay_penalty", "hat"},
      0, 0);
});

}  // namespace
}  // namespace rnntlab::pruned
