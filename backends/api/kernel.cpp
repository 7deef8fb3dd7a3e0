// The checks that every call passes before a kernel sees it. They follow the operation's description alone.
#include "api/kernel.hpp"

#include "api/nvtx_range.hpp"
#include "api/refusals.hpp"

namespace rnntlab::api {
namespace {

using core::invalid;

template <class Value>
bool contains(const std::vector<Value>& values, const Value& wanted) {
  return std::find(values.begin(), values.end(), wanted) != values.end();
}

Status does_not_take(std::string_view what) {
  return {StatusCode::kUnsupported, fmt::format("does not take {}", what)};
}

Status check_type(const Call& call, const TensorInfo& info, DataType type) {
  const auto expect = [&](bool fits, std::string_view expected) {
    return fits ? Status{} : invalid(info.name, expected, name_of(type));
  };
  switch (info.elements) {
    case Elements::kFloats:
      if (!is_known(static_cast<ElementType>(type))) return expect(false, "f32, f16 or bf16");
      return expect(static_cast<ElementType>(type) == call.element_type(), name_of(call.element_type()));
    case Elements::kParameters:
      return expect(type == DataType::kFloat32 || static_cast<ElementType>(type) == call.element_type(),
                    call.element_type() == ElementType::kFloat32
                        ? "f32"
                        : fmt::format("{} or f32", name_of(call.element_type())));
    case Elements::kInt64: return expect(type == DataType::kInt64, "int64");
    case Elements::kIndices: return expect(type == DataType::kInt32 || type == DataType::kInt64, "int32 or int64");
    case Elements::kFloat32: return expect(type == DataType::kFloat32, "f32");
    default: return expect(type == DataType::kInt32, "int32");
  }
}

Status check_sizes(const Call& call) {
  const OperationInfo& operation = call.operation();
  for (std::size_t i = 0; i < operation.tensors.size(); ++i) {
    for (const Axis axis : call.layout().axes[i]) {
      if (axis.size == Axis::kConstant || call.has_size_at(axis.size) || operation.sizes[axis.size].is_optional)
        continue;
      return invalid(operation.tensors[i].name, "a tensor", "none");
    }
  }
  for (std::size_t i = 0; i < operation.sizes.size(); ++i) {
    const SizeInfo& size = operation.sizes[i];
    if (!call.has_size_at(i)) continue;
    if (Status status = core::check_range(size.name, call.size_at(i), size.lowest, size.highest); !status.ok()) {
      return status;
    }
  }
  return {};
}

/// Whether the call makes sense at all.
Status check_description(const Call& call) {
  Status status = check_sizes(call);
  for (std::size_t i = 0; status.ok() && i < call.operation().tensors.size(); ++i) {
    const TensorInfo& info = call.operation().tensors[i];
    if (call.elements(i) > static_cast<double>(core::kMaxElements)) {
      return invalid(info.name, "at most 2^44 elements", call.elements(i));
    }
    if (info.gradient == Gradient::kNone) {
      if (call.tensor_at(i).gradient != nullptr) return invalid(info.name, "no gradient", "a buffer for one");
      if (info.elements != Elements::kFloats && !call.is_contiguous(i))
        return invalid(info.name, "contiguous elements", "other strides");
    }
    if (info.role == Role::kOptionalInput && call.elements(i) == 0) continue;
    status = check_type(call, info, call.tensor_at(i).type);
  }
  return status.ok() && call.operation().check ? call.operation().check(call) : status;
}

Status check_tensor_features(const KernelInfo& kernel, const Call& call, std::size_t index) {
  const TensorInfo& info = call.operation().tensors[index];
  const Tensor& tensor = call.tensor_at(index);
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(tensor.data) | reinterpret_cast<std::uintptr_t>(tensor.gradient);
  const auto lacks = [&](Feature feature, bool needed) { return needed && !kernel.has(feature); };
  if (lacks(kWeights, info.role == Role::kWeights && tensor.data != nullptr)) return does_not_take("weights");
  if (lacks(kInPlace, tensor.gradient != nullptr && tensor.gradient == tensor.data)) {
    return does_not_take("gradients in place");
  }
  if (lacks(kStrides, !call.is_contiguous(index))) return does_not_take(info.name + " with other strides");
  if (lacks(kInt64Indices, info.elements == Elements::kIndices && tensor.type == DataType::kInt64))
    return does_not_take("int64 labels or lengths");
  if (lacks(kUnalignedScores, info.gradient != Gradient::kNone && addresses % 16 != 0)) {
    return does_not_take(info.name + " off a 16-byte boundary");
  }
  return {};
}

/// Whether a kernel that describes itself so can take it.
Status check_against(const KernelInfo& kernel, const Call& call) {
  const OperationInfo& operation = call.operation();
  if (kernel.operation != &operation) return does_not_take(operation.name + " problems");
  if (!contains(kernel.layouts, call.layout().name)) return does_not_take(call.layout().name + " scores");
  if (!contains(kernel.element_types, call.element_type())) {
    return does_not_take(fmt::format("{} scores", name_of(call.element_type())));
  }
  for (std::size_t i = 0; i < operation.options.size(); ++i) {
    const OptionInfo& option = operation.options[i];
    if (kernel.takes(option, call.option_at(i))) continue;
    return does_not_take(option.type == OptionType::kChoice ? call.choice(option.name) + " " + option.name
                                                            : option.name);
  }
  for (std::size_t i = 0; i < operation.tensors.size(); ++i) {
    if (Status status = check_tensor_features(kernel, call, i); !status.ok()) return status;
  }
  return {};
}

Status check_pass(const KernelInfo& kernel, const Call& call, Pass pass) {
  const auto lacking = [](const char* what) { return Status{StatusCode::kUnsupported, what}; };
  if (pass == Pass::kCosts && !kernel.has(kCostsOnly)) return lacking("does not compute costs without gradients");
  if (pass == Pass::kAlign && !kernel.has(kAligns)) return lacking("does not align");
  if ((pass == Pass::kForward || pass == Pass::kBackward) && !kernel.has(kForwardBackward)) {
    return lacking("does not run forward and backward apart");
  }
  for (const OptionInfo& option : call.operation().alignment_options) {
    if (pass != Pass::kAlign && call.option(option.name) != option.default_value)
      return invalid(option.name, "an alignment to take it", "a loss");
  }
  if ((pass == Pass::kBackward || pass == Pass::kBoth) && !call.wants_gradients()) {
    return invalid("gradient", "a buffer for at least one tensor's", "none");
  }
  return {};
}

Status check_buffers(const Call& call, Pass pass) {
  for (std::size_t i = 0; i < call.operation().tensors.size(); ++i) {
    const TensorInfo& info = call.operation().tensors[i];
    const Tensor& tensor = call.tensor_at(i);
    const bool is_used = info.role == Role::kInput || call.has_optional_size(i) ||
                         (info.role == Role::kAlignment && pass == Pass::kAlign) ||
                         (info.role == Role::kCosts && pass != Pass::kAlign && pass != Pass::kBackward);
    Status status = core::check_pointer(info.name, tensor.data, size_of(tensor.type), is_used && call.elements(i) > 0);
    if (status.ok() && tensor.gradient != nullptr && tensor.data == nullptr) {
      status = invalid(info.name, "a buffer beside the one for its gradient", "null");
    }
    if (status.ok()) status = core::check_pointer("gradient", tensor.gradient, size_of(tensor.type), false);
    if (!status.ok()) return status;
  }
  return {};
}

}  // namespace

bool KernelInfo::takes(const OptionInfo& option, double value) const {
  if (contains(options, option.name)) return true;
  const std::string prefix = option.name + "=";
  const bool lists_values =
      option.type == OptionType::kChoice &&
      std::any_of(options.begin(), options.end(), [&](const std::string& taken) { return taken.starts_with(prefix); });
  if (!lists_values) return value == option.default_value;
  return contains(options, prefix + option.choices[static_cast<std::size_t>(value)]);
}

Status Kernel::supports(const Call& call) const {
  Status status = check_description(call);
  if (status.ok()) status = check_against(info_, call);
  return status.ok() ? check_limits(call) : status;
}

Status Kernel::run(const Call& call, Pass pass) const {
  return core::catching([&] {
    Status status = check_pass(info_, call, pass);
    if (status.ok()) status = supports(call);
    if (status.ok()) status = check_buffers(call, pass);
    if (status.ok()) status = core::check_workspace(call.workspace, call.workspace_bytes, workspace_bytes(call, pass));
    if (status.ok()) status = availability();
    if (!status.ok()) return status;
    const core::NvtxRange range(info_.name.c_str());
    execute(call, pass);
    return status;
  });
}

}  // namespace rnntlab::api
