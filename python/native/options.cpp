// What an operation's options and sizes settle without any tensors: the kernel, and the workspace that it needs.
#include "python/native/options.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/native/arrays.hpp"

namespace nb = nanobind;

namespace rnntlab::python {

api::Call call_with(std::string_view operation, const nb::dict& options) {
  const nb::object layout = options.get("layout", nb::handle());
  api::Call call(operation_named(operation), layout ? nb::cast<std::string_view>(layout) : "");
  for (const auto [key, value] : options) {
    const auto name = nb::cast<std::string_view>(key);
    if (name == "layout" || value.is_none()) continue;
    if (nb::isinstance<nb::str>(value)) {
      call.set_choice(name, nb::cast<std::string_view>(value));
    } else if (nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value)) {
      call.set_list(name, nb::cast<std::vector<std::int64_t>>(value));
    } else {
      call.set_option(name, nb::cast<double>(value));
    }
  }
  return call;
}

const api::Kernel& kernel_for(const api::Call& call, DeviceKind device) {
  for (const api::Kernel* kernel : api::kernels()) {
    const api::KernelInfo& info = kernel->info();
    if (info.operation == &call.operation() && info.device == device &&
        std::find(info.layouts.begin(), info.layouts.end(), call.layout().name) != info.layouts.end()) {
      return *kernel;
    }
  }
  throw std::runtime_error("no backend takes the " + call.layout().name + " layout");
}

namespace {

using api::Pass;

/// Refuses sizes and options that do not go together.
void check_options(std::string_view operation, const nb::dict& options) {
  api::Call call = call_with(operation, options);
  call.complete();
  require(kernel_for(call, DeviceKind::kCpu).supports(call));
}

/// The workspace of a forward with elements of this type. The options give the sizes.
class WorkspaceNeeds {
 public:
  using Term = std::pair<std::vector<std::string>, double>;

  WorkspaceNeeds(std::string_view operation, bool on_gpu, const nb::dict& options, std::string_view type)
      : call_(call_with(operation, options)),
        kernel_(kernel_for(call_, on_gpu ? DeviceKind::kCuda : DeviceKind::kCpu)) {
    call_.complete();
    for (std::size_t i = 0; i < call_.operation().tensors.size(); ++i) {
      if (call_.operation().tensors[i].elements != api::Elements::kFloats) continue;
      call_.tensor_at(i).type = value_named<api::DataType>(type).value();
    }
  }

  std::size_t bytes() const { return kernel_.workspace_bytes(call_, Pass::kForward); }
  std::size_t budget() const { return kernel_.info().workspace_budget; }

  /// The formula for any batch, as a sum of products of sizes. Each has its factor.
  std::vector<Term> terms() const {
    using enum core::Count::Term;
    // A build without CUDA has stand-ins for the GPU's kernels, which have no formula and never run.
    const core::Count formula = kernel_.workspace_formula(call_).value_or(0);
    std::vector<Term> terms{{{}, formula.factor(kFixed)}, {{"N"}, formula.factor(kUtterances)}};
    if (call_.layout().name == "compact") {
      terms.insert(terms.end(), {{{"N"}, formula.factor(kColumns)},
                                 {{"packed_labels"}, formula.factor(kColumns)},
                                 {{"packed_cells"}, formula.factor(kCells)}});
    } else {
      terms.insert(terms.end(), {{{"T"}, formula.factor(kFramesOfOne)},
                                 {{"U"}, formula.factor(kColumnsOfOne)},
                                 {{"N", "T"}, formula.factor(kFrames)},
                                 {{"N", "U"}, formula.factor(kColumns)},
                                 {{"N", "T", "U"}, formula.factor(kCells)}});
    }
    return terms;
  }

 private:
  api::Call call_;
  const api::Kernel& kernel_;
};

}  // namespace

void bind_options(nb::module_& module) {
  module.def("check_options", check_options);
  nb::class_<WorkspaceNeeds>(module, "WorkspaceNeeds")
      .def(nb::init<std::string_view, bool, const nb::dict&, std::string_view>())
      .def("bytes", &WorkspaceNeeds::bytes)
      .def("budget", &WorkspaceNeeds::budget)
      .def("terms", &WorkspaceNeeds::terms);
}

}  // namespace rnntlab::python
