// The loss library for Python.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "api/boundary.hpp"
#include "api/dropout_mask.hpp"
#include "python/native/call.hpp"
#include "python/native/ctc_stream.hpp"
#include "python/native/float64.hpp"
#include "python/native/options.hpp"
#include "python/native/torch.hpp"
#include "rnntlab/rnntlab.h"

namespace nb = nanobind;

namespace rnntlab {
namespace {

using python::operation_named;

/// The frames and the labels of a boundary, which is (N, 4).
nb::tuple split_boundary(nb::handle boundary) {
  const python::Array rows = python::array_of(python::contiguous(boundary));
  const std::span<const std::int64_t> shape(rows.shape_ptr(), 1);
  const python::Tensor frames = python::empty(boundary, shape, api::DataType::kInt64);
  const python::Tensor labels = python::empty(boundary, shape, api::DataType::kInt64);
  const bool is_wide = python::type_of("boundary", rows) == api::DataType::kInt64;
  const transcripts::SplitBoundary step{{rows.data(), is_wide ? IndexType::kInt64 : IndexType::kInt32},
                                        static_cast<std::int64_t*>(python::array_of(frames).data()),
                                        static_cast<std::int64_t*>(python::array_of(labels).data())};
  run_on(python::device_of(rows), step, shape.front(), python::DeviceScope(rows).stream());
  return nb::make_tuple(frames, labels);
}

/// All three tensors are contiguous and on one device. `columns` is int64 or None, and `is_kept` holds bytes.
void write_dropout_mask(nb::handle seed, float probability, nb::handle columns, nb::handle is_kept) {
  const python::Array mask = python::array_of(is_kept);
  const auto integers = [](nb::handle tensor) {
    return tensor.is_none() ? nullptr : static_cast<const std::int64_t*>(python::array_of(tensor).data());
  };
  const std::int64_t* shape = mask.shape_ptr();
  joiner::write_on(python::device_of(mask),
                   {integers(seed), probability, integers(columns), shape[0], shape[1], shape[2], shape[3],
                    static_cast<std::uint8_t*>(mask.data())},
                   python::DeviceScope(mask).stream());
}

bool are_plain(const nb::tuple& tensors) { return std::all_of(tensors.begin(), tensors.end(), python::is_plain); }

nb::dict describe_shapes(const api::OperationInfo& operation, const api::LayoutInfo& layout) {
  nb::dict shapes;
  for (std::size_t i = 0; i < operation.tensors.size(); ++i) {
    nb::list axes;
    for (const auto [size, offset] : layout.axes[i]) {
      axes.append(nb::make_tuple(size == api::Axis::kConstant ? "" : operation.sizes[size].name, offset));
    }
    shapes[operation.tensors[i].name.c_str()] = axes;
  }
  return shapes;
}

nb::object default_of(const api::OptionInfo& option) {
  const auto whole = static_cast<std::int64_t>(option.default_value);
  switch (option.type) {
    case api::OptionType::kFlag: return nb::bool_(whole != 0);
    case api::OptionType::kInteger: return nb::int_(whole);
    case api::OptionType::kLogProb:
    case api::OptionType::kAmount: return nb::float_(option.default_value);
    case api::OptionType::kList: return nb::tuple();
    default: return nb::cast(option.choices.at(whole));
  }
}

/// The fields of rnntlab.torch._calling.description.Description.
nb::dict describe(std::string_view name) {
  const api::OperationInfo& operation = operation_named(name);
  nb::list inputs;
  nb::list differentiable;
  nb::dict reports;
  nb::dict alignment;
  const auto type_name = [](const api::TensorInfo& output) {
    return output.elements == api::Elements::kFloat32 ? "float32"
           : output.elements == api::Elements::kInt32 ? "int32"
                                                      : "int64";
  };
  for (const api::TensorInfo& tensor : operation.tensors) {
    if (api::is_input(tensor.role)) inputs.append(tensor.name);
    if (tensor.role == api::Role::kReport) reports[tensor.name.c_str()] = type_name(tensor);
    if (api::is_of_alignment(tensor.role)) alignment[tensor.name.c_str()] = type_name(tensor);
    if (tensor.gradient != api::Gradient::kNone) differentiable.append(tensor.name);
  }
  nb::dict defaults;
  defaults["layout"] = operation.layouts.front().name;
  nb::dict choices;
  for (const api::OptionInfo& option : operation.options) {
    defaults[option.name.c_str()] = default_of(option);
    if (option.type == api::OptionType::kChoice) choices[option.name.c_str()] = option.choices;
  }
  nb::dict alignment_defaults;
  for (const api::OptionInfo& option : operation.alignment_options)
    alignment_defaults[option.name.c_str()] = default_of(option);
  nb::dict shapes;
  for (const api::LayoutInfo& layout : operation.layouts)
    shapes[layout.name.c_str()] = describe_shapes(operation, layout);
  nb::dict fields;
  fields["inputs"] = inputs;
  fields["differentiable"] = differentiable;
  fields["reports"] = reports;
  fields["alignment"] = alignment;
  fields["defaults"] = defaults;
  fields["choices"] = choices;
  fields["alignment_defaults"] = alignment_defaults;
  fields["shapes"] = shapes;
  fields["fewest_frames"] = operation.fewest_frames;
  return fields;
}

}  // namespace
}  // namespace rnntlab

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_losses, module) {
  nb::set_leak_warnings(false);  // A script's own globals can outlive the module, and that is no fault.
  module.attr("version") = rnntlab_version();
  // PyTorch's losses raise RuntimeError, and Python's convention is ValueError, so this is both.
  const nb::exception<rnntlab::api::BadArgument> input_error(
      module, "InputError", nb::make_tuple(nb::handle(PyExc_ValueError), nb::handle(PyExc_RuntimeError)));
  module.def("describe", rnntlab::describe);
  module.attr("OTHER_START") = rnntlab::transcripts::kOtherStart;
  module.attr("MAX_EXTENT") = rnntlab::kMaxExtent;
  module.def("split_boundary", rnntlab::split_boundary);
  module.def("write_dropout_mask", rnntlab::write_dropout_mask, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("are_plain", rnntlab::are_plain);
  rnntlab::python::bind_options(module);
  rnntlab::python::bind_call(module);
  rnntlab::python::bind_float64(module);
  rnntlab::python::bind_ctc_stream(module);
}
