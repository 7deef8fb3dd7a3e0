#include "harness/cases/input_shape.hpp"

#include <stdexcept>

namespace rnntlab::harness {

InputShape input_shape(const api::Call& call, std::size_t tensor) {
  const api::OperationInfo& operation = call.operation();
  const std::vector<api::Axis>& axes = call.layout().axes[tensor];
  const auto is_size = [&](api::Axis axis, std::string_view name) {
    return axis.size != api::Axis::kConstant && axis.offset == 0 && operation.sizes[axis.size].name == name;
  };
  const api::Extents extents = call.shape(tensor);
  const api::Extents& strides = call.tensor_at(tensor).strides;

  InputShape shape;
  shape.tensor = tensor;
  shape.name = operation.tensors[tensor].name;
  shape.type = call.tensor_at(tensor).type;
  shape.has_gradient = operation.tensors[tensor].gradient != api::Gradient::kNone;
  shape.is_optional = operation.tensors[tensor].role == api::Role::kOptionalInput;
  shape.extents.assign(extents.begin(), extents.begin() + call.rank(tensor));
  shape.holds_classes = is_size(axes.back(), "V");
  shape.gathered = axes.back().size != operation.layouts.front().axes[tensor].back().size;
  for (std::size_t i = 0; i + 1 < axes.size(); ++i) {
    if (is_size(axes[i], "packed_cells")) {
      shape.packed = shape.by_utterance = shape.by_frame = shape.by_column = true;
      shape.frames = call.size("T");
      shape.columns = call.size("U");
    } else if (is_size(axes[i], "N")) {
      shape.by_utterance = true;
    } else if (is_size(axes[i], "T")) {
      shape.by_frame = true;
      shape.frames = extents[i];
    } else {
      shape.by_column = is_size(axes[i], "U");
      shape.by_class = is_size(axes[i], "V");
      shape.columns *= extents[i];
    }
  }
  // N and T are the first two axes, and strides may swap their order in memory.
  const bool are_swapped = strides[0] < strides[1];
  shape.time_major = shape.by_utterance && shape.by_frame && !shape.packed && is_size(axes[0], "T") != are_swapped;
  return shape;
}

std::int64_t InputShape::live_rows(const std::vector<Lengths>& lengths) const {
  if (!by_utterance) return columns;
  std::int64_t rows = 0;
  for (const Lengths own : lengths) rows += std::int64_t{live_frames(own)} * live_columns(own);
  return rows;
}

double InputShape::padded_elements(std::int64_t utterances) const {
  double elements = 1;
  for (const std::int64_t extent : {by_utterance ? utterances : 1, frames, columns, width()}) {
    elements *= static_cast<double>(extent);
  }
  return elements;
}

std::vector<InputShape> input_shapes(const api::Call& call) {
  std::vector<InputShape> shapes;
  for (std::size_t i = 0; i < call.operation().tensors.size(); ++i) {
    const api::TensorInfo& tensor = call.operation().tensors[i];
    const bool is_held_whole =
        tensor.name == "labels" || tensor.name == "frame_lengths" || tensor.name == "label_lengths";
    if (!api::is_input(tensor.role) || is_held_whole) continue;
    if (call.rank(i) == 0)
      throw std::logic_error(tensor.name + " needs a shape in the " + call.layout().name + " layout");
    shapes.push_back(input_shape(call, i));
  }
  return shapes;
}

}  // namespace rnntlab::harness
