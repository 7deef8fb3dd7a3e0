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
  problem.utterances = call.size("N");
  problem.frames = call.size("T");
  problem.columns = call.size("U");
  problem.hidden_size = call.size("H");
  problem.classes = call.size("V");
  problem.element_type = call.element_type();
  problem.float_parameters = problem.float_parameter_gradients = call.tensor("weight").type == api::DataType::kFloat32;
  problem.allow_tf32 = call.option("allow_tf32") != 0;
  problem.blank = static_cast<std::int64_t>(call.option("blank"));
  problem.activation = static_cast<Activation>(call.option("activation"));
  problem.dropout = real("dropout");
  if (call.option("tolerance") != kToleranceOfType) problem.tolerance = real("tolerance");
  problem.fastemit_lambda = real("fastemit_lambda");
  problem.clamp = real("clamp");
  problem.zero_infinity = call.option("zero_infinity") != 0;
  problem.variant = transducer::Variant::of(call);
  problem.range_width = call.size("R");

  problem.encoder = call.tensor("encoder").data;
  problem.predictor = call.tensor("predictor").data;
  problem.weight = call.tensor("weight").data;
  problem.bias = call.tensor("bias").data;
  problem.labels = call.tensor("labels").indices();
  problem.frame_lengths = call.tensor("frame_lengths").indices();
  problem.label_lengths = call.tensor("label_lengths").indices();
  problem.ranges = call.tensor("ranges").indices();
  problem.seed = static_cast<const std::uint64_t*>(call.tensor("seed").data);
  problem.weights = static_cast<const float*>(call.tensor("weights").data);
  problem.weight_stride = call.weight_stride;
  problem.costs = static_cast<float*>(call.tensor("costs").data);
  problem.statuses = static_cast<UtteranceStatus*>(call.tensor("statuses").data);
  problem.cell_counts = static_cast<CellCounts*>(call.tensor("cell_counts").data);
  problem.encoder_gradient = call.tensor("encoder").gradient;
  problem.predictor_gradient = call.tensor("predictor").gradient;
  problem.weight_gradient = call.tensor("weight").gradient;
  problem.bias_gradient = call.tensor("bias").gradient;
  problem.workspace = call.workspace;
  problem.workspace_bytes = call.workspace_bytes;
  problem.stream = call.stream;
  problem.observer = call.observer;
  return problem;
}

Status check(const api::Call& call) {
  const api::DataType weight = call.tensor("weight").type;
  if (const api::Tensor& bias = call.tensor("bias"); bias.data != nullptr && bias.type != weight) {
    return core::invalid("bias", fmt::format("{}, as the weight is", name_of(weight)), name_of(bias.type));
  }
  return check_description(decode(call, api::Pass::kCosts));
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

Pass own_pass(api::Pass pass) {
  return pass == api::Pass::kCosts      ? Pass::kCosts
         : pass == api::Pass::kForward  ? Pass::kForward
         : pass == api::Pass::kBackward ? Pass::kBackward
                                        : Pass::kBoth;
}

core::Count size_on(DeviceKind device, const Problem& problem, api::Pass /*pass*/) {
  return device == DeviceKind::kCpu ? cpu::workspace_size(problem) : cuda::workspace_size(problem);
}

void run_on(DeviceKind device, const Problem& problem, api::Pass pass) {
  const Status status = (device == DeviceKind::kCpu ? cpu::run : cuda::run)(problem, own_pass(pass));
  if (status.code == StatusCode::kInvalidArgument) throw api::BadArgument(status.message);
  if (!status.ok()) throw std::runtime_error(status.message);
}

api::KernelInfo describe_kernel(DeviceKind device) {
  api::KernelInfo info =
      core::describe_tuned_kernel(fmt::format("{}-joiner", name_of(device)), describe(), device, {"dense"},
                                  {"blank", "activation", "dropout", "tolerance", "fastemit_lambda", "clamp",
                                   "zero_infinity", "allow_tf32", "topology", "durations", "sigma", "delay_penalty"});
  info.features &= ~(kInPlace | kAligns);
  if (device == DeviceKind::kCuda) info.workspace_budget = kWorkspaceBudget + kBudgetMargin;
  return info;
}

api::Kernels make_kernels() {
  api::Kernels kernels;
  for (const DeviceKind device : {DeviceKind::kCuda, DeviceKind::kCpu})
    kernels.push_back(transducer::make_kernel<decode, size_on, run_on>(describe_kernel(device)));
  return kernels;
}

const api::Registration registration(3, describe, make_kernels);

}  // namespace
}  // namespace rnntlab::joiner
