#include "harness/loaders/plugin_v2.hpp"

#include <algorithm>

#include "api/sized.hpp"
#include "harness/cases/op.hpp"
#include "harness/loaders/catalogue.hpp"
#include "harness/run/device.hpp"
#include "harness/usage_error.hpp"
#include "rnntlab/plugin_v2.h"

namespace rnntlab::harness {
namespace {

/// A call in its C form. It points into the call, into the operation's description and into itself.
class CallInC {
 public:
  /// A forward is not shown the weights or the gradients.
  CallInC(const api::Call& call, bool for_backward) {
    const api::OperationInfo& operation = call.operation();
    for (std::size_t i = 0; i < operation.tensors.size(); ++i) add_tensor(call, i, for_backward);
    for (std::size_t i = 0; i < operation.options.size(); ++i) {
      const api::OptionInfo& option = operation.options[i];
      const char* choice = option.type == api::OptionType::kChoice ? call.choice(option.name).c_str() : nullptr;
      const std::span<const std::int64_t> list = call.list(option.name);
      options_.push_back(
          {sizeof(rnntlab_option), option.name.c_str(), call.option_at(i), choice, list.data(), list.size()});
    }
    for (std::size_t i = 0; i < operation.sizes.size(); ++i) {
      if (!call.has_size_at(i)) continue;
      options_.push_back({sizeof(rnntlab_option), operation.sizes[i].name.c_str(), static_cast<double>(call.size_at(i)),
                          nullptr, nullptr, 0});
    }
    call_ = {sizeof(rnntlab_call), operation.name.c_str(), call.layout().name.c_str(),
             tensors_.data(),      tensors_.size(),        options_.data(),
             options_.size(),      call.workspace,         call.workspace_bytes,
             call.stream};
  }
  CallInC(const CallInC&) = delete;
  CallInC& operator=(const CallInC&) = delete;

  const rnntlab_call* get() const { return &call_; }

 private:
  void add_tensor(const api::Call& call, std::size_t index, bool for_backward) {
    const api::TensorInfo& info = call.operation().tensors[index];
    const api::Tensor& tensor = call.tensor_at(index);
    const bool is_optional = info.role != api::Role::kInput && info.role != api::Role::kCosts;
    if (call.rank(index) == 0 || api::is_of_alignment(info.role) || (is_optional && tensor.data == nullptr)) return;
    if (info.role == api::Role::kWeights && !for_backward) return;
    rnntlab_tensor& own = tensors_.emplace_back();
    own = {sizeof(own), info.name.c_str(), static_cast<std::int32_t>(tensor.type),  call.rank(index), {},
           {},          tensor.data,       for_backward ? tensor.gradient : nullptr};
    std::ranges::copy(call.shape(index), own.shape);
    if (!call.is_contiguous(index)) std::ranges::copy(tensor.strides, own.strides);
  }

  std::vector<rnntlab_tensor> tensors_;
  std::vector<rnntlab_option> options_;
  rnntlab_call call_{};
};

class PluginKernel final : public api::Kernel {
 public:
  PluginKernel(api::KernelInfo info, const rnntlab_kernel_v2& kernel) : Kernel(std::move(info)), kernel_(kernel) {}

  Status availability() const override { return availability_of(info().device); }

  std::size_t workspace_bytes(const api::Call& call, api::Pass /*pass*/) const override {
    return kernel_.workspace_bytes == nullptr ? 0 : kernel_.workspace_bytes(kernel_.context, CallInC(call, true).get());
  }

  void execute(const api::Call& call, api::Pass pass) const override {
    const auto run_half = [&](auto function, bool is_backward) {
      const CallInC in_c(call, is_backward);
      if (const char* error = function(kernel_.context, in_c.get())) throw std::runtime_error(error);
    };
    if (pass != api::Pass::kBackward) run_half(kernel_.forward, false);
    if (pass == api::Pass::kBackward || pass == api::Pass::kBoth) run_half(kernel_.backward, true);
  }

 private:
  Status check_limits(const api::Call& call) const override {
    if (kernel_.refuse == nullptr) return {};
    const CallInC in_c(call, true);
    const char* reason = kernel_.refuse(kernel_.context, in_c.get());
    return reason == nullptr ? Status{} : Status{StatusCode::kUnsupported, reason};
  }

  rnntlab_kernel_v2 kernel_;
};

/// Whether the text is "NAME" or "NAME=CHOICE" for one of the operation's options.
bool names_an_option(const api::OperationInfo& operation, std::string_view text) {
  const std::size_t equals = text.find('=');
  const int index = api::index_named(operation.options, text.substr(0, equals));
  if (index < 0 || equals == std::string_view::npos) return index >= 0;
  return std::ranges::count(operation.options[index].choices, text.substr(equals + 1)) > 0;
}

/// Throws BadArgument, naming the field.
api::KernelInfo read_kernel_info(const rnntlab_kernel_v2& kernel) {
  const auto require_valid = [](bool is_valid, const char* field, std::string_view hint = "") {
    if (!is_valid) throw api::BadArgument(fmt::format("has no valid '{}'{}", field, hint));
  };
  require_valid(kernel.name != nullptr, "name");
  require_valid(kernel.forward != nullptr, "forward");
  require_valid(kernel.backward != nullptr, "backward");
  const Op* op = kernel.operation == nullptr ? nullptr : find_op(kernel.operation);
  require_valid(op != nullptr, "operation");
  const api::OperationInfo& operation = op->description();

  api::KernelInfo info{kernel.name,
                       &operation,
                       static_cast<DeviceKind>(kernel.device),
                       {kernel.layout == nullptr ? operation.layouts.front().name : kernel.layout},
                       {},
                       {},
                       static_cast<Grade>(kernel.grade),
                       (kernel.features | kCostsOnly | kForwardBackward) & ~kAligns};
  for (std::size_t type = 0; type < kNames<ElementType>.size(); ++type) {
    if ((kernel.element_types >> type & 1U) != 0) info.element_types.push_back(static_cast<ElementType>(type));
  }
  require_valid(api::index_named(operation.layouts, info.layouts.front()) >= 0, "layout");
  require_valid(is_known(info.device), "device");
  require_valid(is_known(info.grade), "grade");
  require_valid(!info.element_types.empty(), "element_types");
  require_valid((info.features & ~known_features()) == 0, "features",
                ": an option, such as 'clamp', goes in 'options'");
  for (const char* const* option = kernel.options; option != nullptr && *option != nullptr; ++option) {
    require_valid(names_an_option(operation, *option), "options", fmt::format(": {} has no '{}'", op->name(), *option));
    info.options.emplace_back(*option);
  }
  return info;
}

}  // namespace

api::Kernels load_plugin_v2(const Library& library, const api::KernelInfo& base) {
  const rnntlab_plugin_v2* plugin = library.function<const rnntlab_plugin_v2*()>(kPluginV2Entry)();
  api::Kernels kernels;
  std::string part = "its rnntlab_plugin_v2:";
  try {
    if (plugin == nullptr || api::sized(*plugin).kernel_count == 0 || plugin->kernels == nullptr) {
      throw UsageError("--load {}: offers no kernels", library.path());
    }
    // The array may be of a later release's larger structs.
    const auto* next = reinterpret_cast<const char*>(plugin->kernels);
    for (; kernels.size() < plugin->kernel_count; next += plugin->kernels->struct_size) {
      part = fmt::format("kernel {}", kernels.size());
      const rnntlab_kernel_v2& kernel = api::sized(*reinterpret_cast<const rnntlab_kernel_v2*>(next));
      api::KernelInfo info = read_kernel_info(kernel);
      info.name = base.name + "-" + info.name;
      info.grade = std::max(base.grade, info.grade);
      kernels.push_back(std::make_unique<PluginKernel>(std::move(info), kernel));
    }
  } catch (const api::BadArgument& error) {
    throw UsageError("--load {}: {} {}", library.path(), part, error.what());
  }
  return kernels;
}

}  // namespace rnntlab::harness
