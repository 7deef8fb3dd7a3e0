// The simple and smoothed losses as an operation.
#include "api/refusals.hpp"
#include "batch/kernel.hpp"
#include "ops/simple/problem.hpp"

namespace rnntlab::simple {
namespace {

Problem decode(const api::Call& call, api::Pass /*pass*/) {
  Problem problem{{core::decode_batch(call), transducer::Variant::of(call)}};
  problem.lattice.input = InputKind::kLogProbs;  // The lattice is given its arcs, and needs no normalisers.
  problem.lattice.has_normalised_log_probs = true;
  problem.lattice.classes = call.size("V");
  problem.am = call.tensor("am").data;
  problem.lm = call.tensor("lm").data;
  problem.am_gradient = call.tensor("am").gradient;
  problem.lm_gradient = call.tensor("lm").gradient;
  problem.lm_only_scale = static_cast<float>(call.option("lm_only_scale"));
  problem.am_only_scale = static_cast<float>(call.option("am_only_scale"));
  problem.label_occupancies = static_cast<float*>(call.tensor("label_occupancies").data);
  problem.blank_occupancies = static_cast<float*>(call.tensor("blank_occupancies").data);
  return problem;
}

Status check(const api::Call& call) {
  const Problem problem = decode(call, api::Pass::kCosts);
  if (const float scales = problem.lm_only_scale + problem.am_only_scale; scales > 1) {
    return core::invalid("lm_only_scale + am_only_scale", "at most 1", scales);
  }
  return core::first_failure({core::check_whole_lattices(call), core::check_blank(call)});
}

const api::OperationInfo& describe() {
  using enum api::Elements;
  using enum api::Gradient;
  using enum api::OptionType;
  static const api::OperationInfo operation = [] {
    api::OperationInfo info("simple", {{"T"}, {"U"}, {"V"}},
                            {{"am", kFloats, kPerUtterance},
                             {"lm", kFloats, kPerUtterance},
                             {"labels", kIndices},
                             {"frame_lengths", kIndices},
                             {"label_lengths", kIndices},
                             {"label_occupancies", kFloat32, kNone, api::Role::kReport},
                             {"blank_occupancies", kFloat32, kNone, api::Role::kReport}},
                            {{"dense",
                              {{"am", "N,T,V"},
                               {"lm", "N,U,V"},
                               {"labels", "N,U-1"},
                               {"frame_lengths", "N"},
                               {"label_lengths", "N"},
                               {"label_occupancies", "N,U-1,T+1"},
                               {"blank_occupancies", "N,U,T"}}}},
                            {{"blank", kInteger},
                             {"zero_infinity", kFlag},
                             transducer::topology_option(),
                             {"delay_penalty", kAmount},
                             {"lm_only_scale", kAmount},
                             {"am_only_scale", kAmount}});
    info.check = check;
    return info;
  }();
  return operation;
}

const api::Registration registration(6, describe, [] {
  return core::make_kernels_of<decode, workspace_size, run_on>(
      describe(), {"blank", "zero_infinity", "topology", "delay_penalty", "lm_only_scale", "am_only_scale"}, 0,
      kInPlace | kAligns);
});

}  // namespace
}  // namespace rnntlab::simple
