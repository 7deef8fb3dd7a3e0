#include "harness/ops/heads.hpp"

#include <fmt/ranges.h>
#include "harness/cases/rounding.hpp"
#include "harness/ops/lattice_op.hpp"

namespace rnntlab::harness {
namespace {

constexpr std::int64_t kDefaultHiddenSize = 32;

constexpr const char* kFloat32Weights = "float32_parameters";

Axis model_axis() {
  const std::vector<std::string> choices(kNames<ModelKind>.begin(), kNames<ModelKind>.end());
  Axis axis = own_axis("model", fmt::format("What the model has learnt: {}", fmt::join(choices, ", ")), choices.front(),
                       [choices](const std::string& text) { return choices[read_choice("model", text, choices)]; });
  axis.describes_tensors = true;
  return axis;
}

}  // namespace

ModelKind model_kind(const CaseSpec& spec) {
  return value_named<ModelKind>(spec.setting("model").get<std::string>()).value();
}

std::vector<Axis> head_axes(const std::vector<Axis>& more) {
  std::vector<Axis> all{size_axis("H", "The hidden size", kDefaultHiddenSize), model_axis()};
  all.insert(all.end(), more.begin(), more.end());
  all.push_back(option_axis({kFloat32Weights, api::OptionType::kFlag},
                            "Whether the weight and the bias are float32 beside 16-bit states"));
  return all;
}

void set_parameter_types(const CaseSpec& spec, api::Call& call) {
  if (!spec.setting(kFloat32Weights).get<bool>()) return;
  for (const char* name : {"weight", "bias"}) call.tensor(name).type = api::DataType::kFloat32;
}

RowSource parameter_rows(const Batch& batch, std::size_t input, std::function<void(int v, float* row)> fill) {
  const auto type = static_cast<api::DataType>(batch.spec.element_type);
  return [type, fill = std::move(fill), width = batch.inputs[input].width()](std::int64_t /*n*/, int /*t*/, int v,
                                                                             float* row) {
    fill(v, row);
    round_floats(type, row, width);
  };
}

void draw_weight_row(Random random, std::int64_t hidden_size, float* row) {
  const double reach = 1 / std::sqrt(hidden_size);
  for (std::int64_t k = 0; k < hidden_size; ++k) row[k] = static_cast<float>(reach * (2 * random.at(k).uniform() - 1));
}

reference::Row read_bias(const Batch& batch) {
  const Input* bias = batch.find_input("bias");
  if (bias == nullptr) return reference::Row::Zero(batch.classes());
  return read_rows(batch, *bias, 0).transpose();
}

bool may_use_tf32(const CaseSpec& spec) {
  return spec.element_type == ElementType::kFloat32 && spec.setting("allow_tf32");
}

double operand_roundoff(const CaseSpec& spec) {
  constexpr double kTf32Roundoff = 0x1p-10;  // TF32 rounds both operands of a product to 11 bits.
  return may_use_tf32(spec) ? kTf32Roundoff : rounding_of(spec.element_type).relative;
}

}  // namespace rnntlab::harness
