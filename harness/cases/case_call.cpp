#include "harness/cases/case_call.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/cases/op.hpp"

namespace rnntlab::harness {
namespace {

bool has_size(const api::Call& call, std::string_view name) {
  return api::index_named(call.operation().sizes, name) >= 0;
}

void set_packed_sizes(api::Call& call, std::int64_t cells, std::int64_t labels) {
  if (!is_packed(call)) return;
  call.set_size("packed_cells", cells);
  call.set_size("packed_labels", labels);
}

}  // namespace

bool is_packed(const api::Call& call) {
  const auto& shapes = call.layout().shapes;
  return std::any_of(shapes.begin(), shapes.end(),
                     [](const auto& shape) { return shape.second.starts_with("packed_cells"); });
}

api::Call sized_call(const CaseSpec& spec, std::string_view layout) {
  const api::OperationInfo& operation = spec.op->description();
  api::Call call(operation, layout);
  for (const Axis& axis : axes()) {
    if (has_size(call, axis.key)) call.set_size(axis.key, axis.get(spec));
  }
  set_packed_sizes(call, spec.utterances, 0);
  for (std::size_t i = 0; i < operation.tensors.size(); ++i) {
    using enum api::Elements;
    const api::Elements elements = operation.tensors[i].elements;
    api::DataType& type = call.tensor_at(i).type;
    if (elements == kFloats || elements == kParameters) type = static_cast<api::DataType>(spec.element_type);
    if (elements == kIndices && spec.index_type == IndexType::kInt64) type = api::DataType::kInt64;
  }
  spec.op->set_sizes_and_types(spec, call);
  return call;
}

api::Call describe_call(const CaseSpec& spec, std::string_view layout) {
  api::Call call = sized_call(spec, layout);
  for (const api::OptionInfo& option : call.operation().options) {
    // The blank's axis also takes words, and numbers that count from the end.
    const Json value = option.name == "blank" ? Json(spec.blank_index()) : spec.setting(option.name);
    // A default may stand for "none", and be a value that no caller can set.
    if (value == option.default_value) continue;
    switch (option.type) {
      case api::OptionType::kChoice: call.set_choice(option.name, value.get<std::string>()); break;
      case api::OptionType::kFlag: call.set_option(option.name, value.get<bool>() ? 1 : 0); break;
      case api::OptionType::kLogProb:
      case api::OptionType::kAmount: call.set_option(option.name, value.get<float>()); break;
      case api::OptionType::kInteger: call.set_option(option.name, value.get<double>()); break;
      case api::OptionType::kList: call.set_list(option.name, value.get<std::vector<std::int64_t>>());
    }
  }
  spec.op->set_strides(spec, call);
  return call;
}

api::Call describe_call(const Batch& batch, std::string_view layout) {
  api::Call call = describe_call(batch.spec, layout);
  set_packed_sizes(call, batch.live_cells(), batch.total_labels());
  return call;
}

CaseSpec spec_of_call(const Op& op, const api::Call& call) {
  CaseSpec spec;
  spec.op = &op;
  spec.element_type = call.element_type();
  for (const Axis& axis : axes()) {
    if (has_size(call, axis.key)) axis.set(spec, std::to_string(call.size(axis.key)));
  }
  for (const api::OptionInfo& option : call.operation().options) {
    const double value = call.option(option.name);
    find_axis(option.name)
        .set(spec, option.type == api::OptionType::kChoice ? call.choice(option.name)
                   : option.type == api::OptionType::kFlag ? as_typed(value != 0)
                   : option.type == api::OptionType::kList ? fmt::to_string(fmt::join(call.list(option.name), ","))
                                                           : as_typed(value));
  }
  op.read_sizes(call, spec);
  return spec;
}

std::int64_t elements_of(const api::Call& call, std::string_view tensor) {
  return static_cast<std::int64_t>(call.elements(api::index_named(call.operation().tensors, tensor)));
}

double largest_input(const CaseSpec& spec) {
  double largest = 0;
  for (const InputShape& input : input_shapes(sized_call(spec))) {
    largest = std::max(largest, input.padded_elements(spec.utterances));
  }
  return largest;
}

}  // namespace rnntlab::harness
