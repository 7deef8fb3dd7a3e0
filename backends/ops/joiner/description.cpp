// The joiner as an operation: its description, and its two kernels. docs/joiner.md defines it.
#include "api/refusals.hpp"
#include "api/registry.hpp"
#include "batch/kernel.hpp"
#include "ops/joiner/problem.hpp"

namespace rnntlab::joiner {
namespace {

/// No caller can set this, so it stands for the default that follows the element type.
constexpr double kToleranceOfType = -1;

Problem decode(const api::Call& call, api::Pass /*pass*/) {
  const auto real = [&](const char* option) { return static_cast<float>(call.option(option)); };
  Problem problem;
  static_cast<transducer::Problem&>(problem) = {core::decode_batch(call), transducer::Variant::of(call)};
  problem.decode_layer(call);
  problem.activation = static_cast<Activation>(call.option("activation"));
  problem.dropout = real("dropout");
  if (call.option("tolerance") != kToleranceOfType) problem.tolerance = real("tolerance");
  problem.range_width = call.size("R");

  problem.encoder = call.tensor("encoder").data;
  problem.predictor = call.tensor("predictor").data;
  problem.ranges = call.tensor("ranges").indices();
  problem.seed = static_cast<const std::uint64_t*>(call.tensor("seed").data);
  problem.cell_counts = static_cast<CellCounts*>(call.tensor("cell_counts").data);
  problem.encoder_gradient = call.tensor("encoder").gradient;
  problem.predictor_gradient = call.tensor("predictor").gradient;
  return problem;
}

Status check_fraction(std::string_view argument, float value) {
  return value < 1 ? Status{} : core::invalid(argument, "at least 0 and less than 1", value);
}

Status check(const api::Call& call) {
  const Problem problem = decode(call, api::Pass::kCosts);
  if (problem.range_width > 0 && !problem.variant.durations.empty())
    return core::invalid("ranges", "no durations beside them", "some");
  return core::first_failure({core::check_parameters(call), core::check_whole_lattices(call),
                              check_variant(problem.variant, problem.tokens(), problem.blank, InputKind::kLogits),
                              core::check_range("ranges' width", problem.range_width, 0, problem.columns),
                              check_fraction("dropout", problem.dropout),
                              check_fraction("tolerance", problem.tolerance.value_or(0))});
}

const api::OperationInfo& describe() {
  using enum api::Elements;
  using enum api::Gradient;
  using enum api::OptionType;
  static const api::OperationInfo operation = [] {
    api::OperationInfo info(
        "joiner", {{"T"}, {"U"}, {"H"}, {"V"}, api::optional_size("R")},
        {{"encoder", kFloats, kPerUtterance},
         {"predictor", kFloats, kPerUtterance},
         {"weight", kParameters, kSummedOverBatch},
         {"bias", kParameters, kSummedOverBatch, api::Role::kOptionalInput},
         {"labels", kIndices},
         {"frame_lengths", kIndices},
         {"label_lengths", kIndices},
         {"seed", kInt64, kNone, api::Role::kOptionalInput},
         {"ranges", kIndices, kNone, api::Role::kOptionalInput},
         {"cell_counts", kInt64, kNone, api::Role::kReport}},
        {{"dense",
          {{"encoder", "N,T,H"},
           {"predictor", "N,U,H"},
           {"weight", "V,H"},
           {"bias", "V"},
           {"labels", "N,U-1"},
           {"frame_lengths", "N"},
           {"label_lengths", "N"},
           {"seed", "1"},
           {"ranges", "N,T,R"},
           {"cell_counts", "3"}}}},
        {{"blank", kInteger},
         // In the order of Activation.
         {"activation", kChoice, 0, {"relu", "tanh", "sigmoid", "gelu", "silu", "leaky_relu", "identity"}},
         {"dropout", kAmount},
         {"tolerance", kAmount, kToleranceOfType},
         {"fastemit_lambda", kAmount},
         {"clamp", kAmount},
         {"zero_infinity", kFlag},
         {"allow_tf32", kFlag},
         transducer::topology_option(),
         {"durations", kList},
         {"sigma", kAmount},
         {"delay_penalty", kAmount}});
    info.check = check;
    return info;
  }();
  return operation;
}

const api::Registration registration(3, describe, [] {
  return core::make_kernels_of<decode, workspace_size, run_on>(
      describe(),
      {"blank", "activation", "dropout", "tolerance", "fastemit_lambda", "clamp", "zero_infinity", "allow_tf32",
       "topology", "durations", "sigma", "delay_penalty"},
      kFloat32Parameters, kInPlace | kAligns, kWorkspaceBudget + kBudgetMargin);
});

}  // namespace

core::Count workspace_size([[maybe_unused]] DeviceKind device, const Problem& problem, api::Pass /*pass*/) {
  core::Arena arena(nullptr);
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) cuda::place(problem, arena);
#endif
  if (device == DeviceKind::kCpu) cpu::place(problem, arena);
  return arena.size();
}

void run_on([[maybe_unused]] DeviceKind device, const Problem& problem, api::Pass pass) {
  if (pass != api::Pass::kBackward && problem.dropout > 0 && problem.seed == nullptr)
    throw api::BadArgument("seed: expected a buffer, got null");
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) return cuda::run(problem, pass);
#endif
  cpu::run(problem, pass);
}

}  // namespace rnntlab::joiner
