#include "rnntlab/plugin.h"

#include <stdexcept>

#include "api/names.hpp"
#include "api/v1/c_problem.hpp"
#include "api/v1/names.hpp"
#include "harness/loaders/peers/peer.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

class PluginBackend final : public Adapter {
 public:
  PluginBackend(BackendInfo info, const rnntlab_kernel& kernel) : Adapter(std::move(info)), kernel_(kernel) {}

  std::size_t workspace_bytes(const Problem& problem) const override {
    const rnntlab_problem c = core::to_c(problem);
    return kernel_.workspace_bytes == nullptr ? 0 : kernel_.workspace_bytes(kernel_.context, &c);
  }

 private:
  Status check_limits(const Problem& problem) const override {
    const rnntlab_problem c = core::to_c(problem);
    const char* reason = kernel_.refuse == nullptr ? nullptr : kernel_.refuse(kernel_.context, &c);
    return reason == nullptr ? Status{} : Status{StatusCode::kUnsupported, reason};
  }

  void execute(const Problem& problem, Pass /*pass*/) const override {
    const rnntlab_problem c = core::to_c(problem);
    if (const char* error = kernel_.run(kernel_.context, &c)) throw std::runtime_error(error);
  }

  rnntlab_kernel kernel_;
};

const char* bad_field(const rnntlab_kernel& kernel) {
  if (kernel.name == nullptr) return "name";
  if (kernel.run == nullptr) return "run";
  if (!is_known(static_cast<Operation>(kernel.operation))) return "operation";
  if (!is_known(static_cast<DeviceKind>(kernel.device))) return "device";
  if (!is_known(static_cast<Layout>(kernel.layout)) ||
      (kernel.operation == RNNTLAB_CTC && kernel.layout != RNNTLAB_DENSE))
    return "layout";
  if (!is_known(static_cast<Grade>(kernel.grade))) return "grade";
  if (members_of<InputKind>(kernel.inputs).empty()) return "inputs";
  return members_of<ElementType>(kernel.element_types).empty() ? "element_types" : nullptr;
}

}  // namespace

Adapters load_plugin(const Library& library, const BackendInfo& base) {
  const rnntlab_plugin* plugin = library.function<const rnntlab_plugin*()>("rnntlab_plugin_entry")();
  if (plugin != nullptr && plugin->version != RNNTLAB_PLUGIN_VERSION) {
    throw UsageError("--load {}: its rnntlab_plugin_entry gives version {}, and that entry point takes only version {}",
                     library.path(), plugin->version, RNNTLAB_PLUGIN_VERSION);
  }
  if (plugin == nullptr || plugin->kernel_count == 0 || plugin->kernels == nullptr) {
    throw UsageError("--load {}: offers no kernels", library.path());
  }
  Adapters backends;
  for (const rnntlab_kernel& kernel : std::span(plugin->kernels, plugin->kernel_count)) {
    if (const char* field = bad_field(kernel)) {
      throw UsageError("--load {}: kernel {} has no valid '{}'", library.path(), backends.size(), field);
    }
    BackendInfo info{base.name + "-" + kernel.name,
                     static_cast<Operation>(kernel.operation),
                     static_cast<DeviceKind>(kernel.device),
                     {static_cast<Layout>(kernel.layout)},
                     members_of<InputKind>(kernel.inputs),
                     members_of<ElementType>(kernel.element_types),
                     std::max(base.grade, static_cast<Grade>(kernel.grade)),
                     kernel.features & ~(kForwardBackward | kAligns)};
    backends.push_back(std::make_unique<PluginBackend>(std::move(info), kernel));
  }
  return backends;
}

}  // namespace rnntlab::harness
