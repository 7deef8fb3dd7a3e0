#include "batch/description.hpp"

#include "api/refusals.hpp"

namespace rnntlab::core {

api::OperationInfo describe_lattice_loss(std::string name, std::vector<api::SizeInfo> more_sizes,
                                         std::vector<api::LayoutInfo> layouts,
                                         std::vector<api::OptionInfo> more_options,
                                         const std::vector<api::TensorInfo>& more_tensors) {
  using enum api::Elements;
  using enum api::OptionType;
  more_sizes.insert(more_sizes.begin(), {{"T"}, {"U"}, {"V"}});
  more_options.insert(more_options.begin(),
                      {{"input", kChoice, 0, {kNames<InputKind>.begin(), kNames<InputKind>.end()}},
                       {"blank", kInteger},
                       {"clamp", kAmount},
                       {"zero_infinity", kFlag}});
  for (api::LayoutInfo& layout : layouts) {
    layout.shapes.insert({{"frame_lengths", "N"}, {"label_lengths", "N"}, {"path_scores", "N"}});
  }
  std::vector<api::TensorInfo> tensors{{"scores", kFloats, api::Gradient::kPerUtterance},
                                       {"labels", kIndices},
                                       {"frame_lengths", kIndices},
                                       {"label_lengths", kIndices},
                                       {"frames", kInt32, api::Gradient::kNone, api::Role::kAlignment},
                                       {"path_scores", kFloat32, api::Gradient::kNone, api::Role::kAlignment}};
  tensors.insert(tensors.end(), more_tensors.begin(), more_tensors.end());
  return {std::move(name), std::move(more_sizes), std::move(tensors), std::move(layouts), std::move(more_options)};
}

Status check_blank(const api::Call& call) {
  return check_range("blank", static_cast<std::int64_t>(call.option("blank")), 0, call.size("V") - 1);
}

Status check_parameters(const api::Call& call) {
  const api::DataType weight = call.tensor("weight").type;
  if (const api::Tensor& bias = call.tensor("bias"); bias.data != nullptr && bias.type != weight) {
    return invalid("bias", fmt::format("{}, as the weight is", name_of(weight)), name_of(bias.type));
  }
  for (const char* name : {"weight", "bias"}) {
    if (!call.is_contiguous(api::index_named(call.operation().tensors, name)))
      return invalid(name, "contiguous elements", "other strides");
  }
  return {};
}

Status check_whole_lattices(const api::Call& call) {
  const auto real = [&](const char* size) { return static_cast<double>(call.size(size)); };
  const double cells = real("N") * real("T") * real("U");
  return cells <= static_cast<double>(kMaxElements) ? Status{} : invalid("N * T * U", "at most 2^44", cells);
}

api::KernelInfo describe_tuned_kernel(std::string name, const api::OperationInfo& operation, DeviceKind device,
                                      std::vector<std::string> layouts, std::vector<std::string> options) {
  api::KernelInfo info{std::move(name),
                       &operation,
                       device,
                       std::move(layouts),
                       {ElementType::kFloat32, ElementType::kFloat16, ElementType::kBFloat16},
                       std::move(options),
                       Grade::kStrict,
                       kWeights | kCostsOnly | kForwardBackward | kInPlace | kInt64Indices | kUnalignedScores |
                           kChecksInputs | kSurvivesHostileInput | kDeterministic | kAligns};
  if (device == DeviceKind::kCuda) info.features |= kStreamOrdered | kGraphSafe;
  return info;
}

LatticeProblem decode_batch(const api::Call& call) {
  LatticeProblem problem;
  problem.element_type = call.element_type();
  problem.utterances = call.size("N");
  problem.frames = call.size("T");
  problem.columns = call.size("U");
  problem.labels = call.tensor("labels").indices();
  problem.frame_lengths = call.tensor("frame_lengths").indices();
  problem.label_lengths = call.tensor("label_lengths").indices();
  problem.weights = static_cast<const float*>(call.tensor("weights").data);
  problem.weight_stride = call.weight_stride;
  problem.costs = static_cast<float*>(call.tensor("costs").data);
  problem.statuses = static_cast<UtteranceStatus*>(call.tensor("statuses").data);
  const auto option_or_zero = [&](const char* name) { return call.has_option(name) ? call.option(name) : 0; };
  problem.blank = static_cast<std::int64_t>(option_or_zero("blank"));
  problem.fastemit_lambda = static_cast<float>(option_or_zero("fastemit_lambda"));
  problem.clamp = static_cast<float>(option_or_zero("clamp"));
  problem.delay_penalty = static_cast<float>(option_or_zero("delay_penalty"));
  problem.zero_infinity = option_or_zero("zero_infinity") != 0;
  problem.workspace = call.workspace;
  problem.stream = call.stream;
  problem.observer = call.observer;
  return problem;
}

LatticeProblem decode_lattice_call(const api::Call& call, api::Pass pass) {
  const api::Tensor& scores = call.tensor("scores");
  LatticeProblem problem = decode_batch(call);
  problem.input = static_cast<InputKind>(call.option("input"));
  problem.classes = call.size("V");
  problem.scores = scores.data;
  problem.gradients = pass == api::Pass::kBackward || pass == api::Pass::kBoth ? scores.gradient : nullptr;
  problem.alignment = {static_cast<std::int32_t*>(call.tensor("frames").data),
                       static_cast<float*>(call.tensor("path_scores").data)};
  return problem;
}

}  // namespace rnntlab::core
