// The token-and-duration transducer as an operation. docs/transducers.md defines it.
#include "api/refusals.hpp"
#include "batch/kernel.hpp"
#include "lattice/general/problem.hpp"

namespace rnntlab::tdt {
namespace {

transducer::Problem decode(const api::Call& call, api::Pass pass) {
  transducer::Problem problem{core::decode_lattice_call(call, pass), transducer::Variant::of(call)};
  const api::Tensor& durations = call.tensor("duration_scores");
  problem.has_split_durations = call.size("D") > 0;
  problem.durations_are_logits = problem.input == InputKind::kLogits;
  problem.duration_scores = durations.data;
  problem.duration_gradients = durations.gradient;
  problem.token_durations = static_cast<std::int32_t*>(call.tensor("token_durations").data);
  return problem;
}

Status check(const api::Call& call) {
  const transducer::Problem problem = decode(call, api::Pass::kCosts);
  const std::int64_t durations = std::ssize(problem.variant.durations);
  if (durations == 0) return core::invalid("durations", "a list such as 0, 1, 2, 3, 4", "none");
  if (problem.has_split_durations && call.size("D") != durations) {
    return core::invalid("duration_scores", fmt::format("a column for each of {} durations", durations),
                         call.size("D"));
  }
  return check_variant(problem.variant, problem.tokens(), problem.blank, problem.input);
}

const api::OperationInfo& describe() {
  using enum api::OptionType;
  static const api::OperationInfo operation = [] {
    api::OperationInfo info = core::describe_lattice_loss(
        "tdt", {api::optional_size("D")},
        {{"dense",
          {{"scores", "N,T,U,V"},
           {"duration_scores", "N,T,U,D"},
           {"labels", "N,U-1"},
           {"frames", "N,U-1"},
           {"token_durations", "N,U-1"}}}},
        {{"fastemit_lambda", kAmount}, {"durations", kList}, {"sigma", kAmount}, {"delay_penalty", kAmount}},
        {{"duration_scores", api::Elements::kFloats, api::Gradient::kPerUtterance, api::Role::kOptionalInput},
         {"token_durations", api::Elements::kInt32, api::Gradient::kNone, api::Role::kAlignmentDetail}});
    info.check = check;
    return info;
  }();
  return operation;
}

const api::Registration registration(4, describe, [] {
  return core::make_kernels_of<decode, transducer::workspace_size, transducer::run_on>(
      describe(),
      {"input", "blank", "clamp", "zero_infinity", "fastemit_lambda", "durations", "sigma", "delay_penalty"}, 0, 0);
});

}  // namespace
}  // namespace rnntlab::tdt
