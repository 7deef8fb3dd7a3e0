// The command line for Python, with Python functions as backends.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <optional>

#include "api/refusals.hpp"
#include "cli/commands.hpp"
#include "harness/cases/op.hpp"
#include "harness/files.hpp"
#include "harness/run/device.hpp"
#include "harness/run/outside_kernels.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/usage_error.hpp"
#include "reports/report.hpp"

namespace nb = nanobind;

namespace rnntlab {
namespace {

using harness::Run;

template <class Enum>
Enum named(nb::handle name) {
  const std::optional<Enum> value = value_named<Enum>(nb::cast<std::string>(name));
  if (!value) throw harness::UsageError("'{}' is not a known setting", nb::cast<std::string>(name));
  return *value;
}

/// "ValueError: ...", without the traceback.
std::string summary_of(const nb::python_error& error) {
  return fmt::format("{}: {}", nb::str(error.type().attr("__name__")).c_str(), nb::str(error.value()).c_str());
}

const api::OperationInfo& operation_of(nb::handle kernel) {
  const auto name = nb::cast<std::string>(kernel.attr("op"));
  const harness::Op* op = harness::find_op(name);
  if (op == nullptr) throw harness::UsageError("'{}' is not a known setting", name);
  return op->description();
}

/// From an rnntlab._judging.kernel.Kernel.
api::KernelInfo describe(nb::handle kernel, Grade grade) {
  const api::OperationInfo& operation = operation_of(kernel);
  api::KernelInfo info{nb::cast<std::string>(kernel.attr("name")),
                       &operation,
                       named<DeviceKind>(kernel.attr("device")),
                       {nb::cast<std::string>(kernel.attr("layout"))},
                       {},
                       nb::cast<std::vector<std::string>>(kernel.attr("options")),
                       std::max(grade, named<Grade>(kernel.attr("grade"))),
                       kWeights | kCostsOnly};
  if (api::index_named(operation.layouts, info.layouts.front()) < 0) {
    throw harness::UsageError("{}: {} has no layout called '{}'", info.name, operation.name, info.layouts.front());
  }
  for (const nb::handle option : kernel.attr("more_options")) {
    if (api::index_named(operation.options, nb::cast<std::string>(option)) >= 0) continue;
    throw harness::UsageError("{}: {} has no option called '{}'", info.name, operation.name,
                              nb::cast<std::string>(option));
  }
  for (const nb::handle input : kernel.attr("optional_inputs")) {
    const auto name = nb::cast<std::string>(input);
    if (api::index_named(operation.tensors, name) < 0) {
      throw harness::UsageError("{}: {} has no input called '{}'", info.name, operation.name, name);
    }
  }
  info.options.push_back(fmt::format("input={}", name_of(named<InputKind>(kernel.attr("input")))));
  for (const nb::handle type : kernel.attr("dtypes")) info.element_types.push_back(named<ElementType>(type));
  for (const nb::handle feature : kernel.attr("features"))
    info.features |= harness::feature_named(nb::cast<std::string>(feature));
  return info;
}

nb::dlpack::dtype dlpack_type(api::DataType type) {
  using Code = nb::dlpack::dtype_code;
  const Code code = type == api::DataType::kBFloat16 ? Code::Bfloat
                    : type < api::DataType::kInt32   ? Code::Float
                                                     : Code::Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

nb::dict options_of(const api::Call& call) {
  nb::dict options;
  for (const api::OptionInfo& option : call.operation().options) {
    const double value = call.option(option.name);
    auto entry = options[option.name.c_str()];
    switch (option.type) {
      case api::OptionType::kFlag: entry = value != 0; break;
      case api::OptionType::kInteger: entry = static_cast<std::int64_t>(value); break;
      case api::OptionType::kLogProb: entry = value; break;
      // A negative default stands for "none".
      case api::OptionType::kAmount: entry = value < 0 ? nb::none() : nb::cast(value); break;
      case api::OptionType::kChoice: entry = call.choice(option.name); break;
      case api::OptionType::kList: entry = std::vector(call.list(option.name).begin(), call.list(option.name).end());
    }
  }
  // No input of the operation that chooses ranges shows their width.
  if (api::index_named(call.operation().sizes, "R") >= 0) options["range_width"] = call.size("R");
  return options;
}

class PythonBackend final : public harness::AllocatingKernel {
 public:
  PythonBackend(nb::handle kernel, Grade grade)
      : AllocatingKernel(describe(kernel, grade)), kernel_(nb::borrow(kernel)) {}

  Status availability() const override {
    const auto missing = nb::cast<std::string>(kernel_.attr("unavailable"));
    return missing.empty() ? harness::availability_of(info().device) : Status{StatusCode::kUnavailable, missing};
  }

  std::size_t workspace_bytes(const api::Call& /*call*/, api::Pass /*pass*/) const override { return 0; }

  /// An optional input with a size of its own, such as the ranges, changes what is computed. So it must be declared.
  Status check_limits(const api::Call& call) const override {
    const auto declared = nb::cast<std::vector<std::string>>(kernel_.attr("optional_inputs"));
    for (std::size_t i = 0; i < call.operation().tensors.size(); ++i) {
      const api::TensorInfo& tensor = call.operation().tensors[i];
      if (tensor.role == api::Role::kOptionalInput && call.has_optional_size(i) && call.elements(i) > 0 &&
          std::ranges::count(declared, tensor.name) == 0) {
        return {StatusCode::kUnsupported, "does not take " + tensor.name};
      }
    }
    return {};
  }

  void execute(const api::Call& call, api::Pass /*pass*/) const override { invoke("run", inputs(call)); }

  ElementType deliver(const api::Call& call) const override {
    nb::list gradients;
    for (std::size_t i = 0; i < call.operation().tensors.size(); ++i) {
      if (void* gradient = call.tensor_at(i).gradient) gradients.append(view(call, i, gradient));
    }
    const nb::object like_scores = invoke("deliver", view(call, "costs"), view(call, "statuses"), gradients);
    return nb::cast<bool>(like_scores) ? call.element_type() : ElementType::kFloat32;
  }

  Status run_as(harness::AutogradCall way, const api::Call& call) const override {
    constexpr std::array kFunctions{"without_gradient", "non_contiguous",    "over_scores",
                                    "second_backward",  "expanded_upstream", "without_bias"};
    return run_with(inputs(call), kFunctions.at(static_cast<std::size_t>(way)));
  }

  Status run_interleaved(const api::Call& first, const api::Call& second) const override {
    return run_with(inputs(first), "interleaved", inputs(second));
  }

  double peak_bytes(const api::Call& call) const override {
    return nb::cast<double>(invoke("peak_bytes", inputs(call)));
  }

 private:
  template <class... Arguments>
  Status run_with(const Arguments&... arguments) const {
    return core::catching([&] {
      invoke("run", arguments...);
      return Status{};
    });
  }

  template <class... Arguments>
  nb::object invoke(const char* method, Arguments&&... arguments) const {
    try {
      return kernel_.attr(method)(std::forward<Arguments>(arguments)...);
    } catch (const nb::python_error& error) {
      const nb::object trace = error.traceback();
      if (nb::cast<bool>(kernel_.attr("is_refusal")(error.value(), trace ? trace : nb::none())))
        throw api::Refusal(summary_of(error));
      throw std::runtime_error(
          nb::cast<std::string>(kernel_.attr("describe_error")(error.value(), trace ? trace : nb::none())));
    }
  }

  /// As a tuple, from which Python makes the tensor: (DLPack capsule or None, shape).
  nb::object view(const api::Call& call, std::size_t index, void* data) const {
    const api::Extents extents = call.shape(index);
    const std::vector<std::size_t> shape(extents.begin(), extents.begin() + call.rank(index));
    if (data == nullptr) return nb::make_tuple(nb::none(), shape);
    const api::Extents strides = call.strides(index);
    const int device = info().device == DeviceKind::kCuda ? nb::device::cuda::value : nb::device::cpu::value;
    const nb::ndarray<> array(data, shape.size(), shape.data(), nb::handle(), strides.data(),
                              dlpack_type(call.tensor_at(index).type), device,
                              nb::cast<int>(kernel_.attr("device_index")));
    return nb::make_tuple(nb::cast(array, nb::rv_policy::reference), shape);
  }

  nb::object view(const api::Call& call, std::string_view name) const {
    return view(call, api::index_named(call.operation().tensors, name), call.tensor(name).data);
  }

  /// An rnntlab._judging.kernel.Inputs.
  nb::object inputs(const api::Call& call) const {
    nb::dict tensors;
    nb::list differentiated;
    for (const api::TensorInfo& tensor : call.operation().tensors) {
      if (!api::is_input(tensor.role)) continue;
      const bool is_left_out = tensor.role == api::Role::kOptionalInput && call.tensor(tensor.name).data == nullptr;
      tensors[tensor.name.c_str()] = is_left_out ? nb::none() : view(call, tensor.name);
      if (call.tensor(tensor.name).gradient != nullptr) differentiated.append(tensor.name);
    }
    return nb::make_tuple(tensors, differentiated, view(call, "weights"), options_of(call),
                          reinterpret_cast<std::uintptr_t>(call.stream));
  }

  nb::object kernel_;
};

/// `load(functions, ops, inputs, device, device_index)` gives a Kernel for each --python.
cli::Embedding embedding_of(const nb::callable& load) {
  const auto add_backends = [load](const cli::Options& options, harness::Catalogue& catalogue) {
    if (options.python_functions.empty()) return;
    const bool strict = options.grade == name_of(Grade::kStrict);
    try {
      for (const nb::handle kernel : load(options.python_functions, options.axes.at("op"), options.axes.at("input"),
                                          options.python_device, std::max(options.device, 0))) {
        for (const nb::handle file : kernel.attr("code_files"))
          catalogue.code_files.push_back(nb::cast<std::string>(file));
        api::Kernels backends;
        backends.push_back(std::make_unique<PythonBackend>(kernel, strict ? Grade::kStrict : Grade::kFloat32));
        catalogue.add(std::move(backends),
                      nb::cast<std::string>(kernel.attr("flags")) + (strict ? " --grade strict" : ""));
      }
    } catch (const nb::python_error& error) {
      throw harness::UsageError("--python: {}", summary_of(error));
    }
  };
  return {add_backends, {}};
}

Run run_sweep(const std::vector<std::string>& arguments, const nb::callable& load) {
  Run taken;
  cli::Embedding embedding = embedding_of(load);
  embedding.take_run = [&](const Run& run) { taken = run; };
  try {
    cli::parse_and_run(arguments, embedding);
  } catch (const harness::UsageError& error) {
    throw nb::value_error(error.what());
  } catch (const harness::Interrupted&) {
    taken.complete = false;
  }
  return taken;
}

void save(const Run& run, const std::string& path) {
  try {
    harness::extension_of(path) == ".json" ? harness::write_run(run, path)
                                           : reports::write_report(reports::merge({run}), path);
  } catch (const harness::UsageError& error) {
    throw nb::value_error(error.what());
  }
}

}  // namespace
}  // namespace rnntlab

NB_MODULE(_harness, module) {
  using namespace rnntlab;
  nb::set_leak_warnings(false);  // A script's own globals can outlive the module, and that is no fault.
  module.def("main", [](const std::vector<std::string>& arguments, const nb::callable& load) {
    return cli::run_command_line(arguments, embedding_of(load));
  });
  module.def("run_sweep", run_sweep);
  nb::class_<Run>(module, "Run")
      .def_ro("complete", &Run::complete)
      .def("ok", [](const Run& run) { return cli::status_of(run) == cli::kAllPassed; })
      .def("text", [](const Run& run) { return reports::as_text(run, false); })
      .def("findings_json", [](const Run& run) { return harness::to_text(run.findings); })
      .def("results_json", [](const Run& run) { return harness::to_text(run.results); })
      .def("save", save);
}
