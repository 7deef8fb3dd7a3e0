#include "harness/cases/op.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "api/registry.hpp"

namespace rnntlab::harness {
namespace {

using MakeOp = std::unique_ptr<Op> (*)();

std::vector<MakeOp>& op_makers() {
  static std::vector<MakeOp> makers;
  return makers;
}

struct OpList {
  std::vector<std::unique_ptr<Op>> owned;
  std::vector<const Op*> listed;

  OpList() {
    for (const MakeOp make : op_makers()) owned.push_back(make());
    for (const api::OperationInfo* operation : api::operations()) {
      for (const auto& op : owned) {
        if (&op->description() == operation) listed.push_back(op.get());
      }
    }
  }
};

const api::OperationInfo& description_named(std::string_view name) {
  const api::OperationInfo* description = api::find_operation(name);
  if (description == nullptr) throw std::logic_error(fmt::format("the library has no operation called '{}'", name));
  return *description;
}

}  // namespace

Op::Op(std::string_view name, std::string title, const std::map<std::string, std::string>& option_help,
       const std::vector<Axis>& more_axes)
    : description_(description_named(name)), title_(std::move(title)) {
  for (const api::OptionInfo& option : description_.options) {
    if (is_common_axis(option.name)) continue;
    const auto help = option_help.find(option.name);
    own_axes_.push_back(option_axis(option, help == option_help.end() ? "An option of " + title_ : help->second));
  }
  own_axes_.insert(own_axes_.end(), more_axes.begin(), more_axes.end());
}

bool Op::takes(const Axis& axis) const {
  return axis.applies_to_all || api::index_named(description_.options, axis.key) >= 0 ||
         std::ranges::count(own_axes_, axis.key, &Axis::key) > 0;
}

std::string Op::column_name(const Batch& batch, std::size_t input, const RowPlace& /*place*/, int column,
                            bool /*gathered*/) const {
  if (!batch.inputs[input].holds_classes) return fmt::format("element {}", column);
  return column == batch.blank ? "blank" : fmt::format("class {}", column);
}

double Op::reference_bytes(const Batch& batch) const {
  constexpr double kBytesPerCell = 64;
  return kBytesPerCell * static_cast<double>(batch.live_cells());
}

Work Op::work(const Batch& batch, const api::Call& call) const {
  Work work;
  for (const Input& given : batch.inputs) {
    const InputShape input = input_shape(call, given.tensor);
    const auto element = static_cast<double>(size_of(input.type));
    work.forward_bytes += element * static_cast<double>(input.live_rows(batch.lengths) * input.width());
    if (input.has_gradient) work.backward_bytes += element * call.elements(input.tensor);
  }
  for (const auto [frames, labels] : batch.lengths) work.steps = std::max<double>(work.steps, frames + labels);
  return work;
}

OpRegistration::OpRegistration(std::unique_ptr<Op> (*make)()) { op_makers().push_back(make); }

std::span<const Op* const> ops() {
  static const OpList closed;
  return closed.listed;
}

const Op* find_op(std::string_view name) {
  for (const Op* op : ops()) {
    if (op->name() == name) return op;
  }
  return nullptr;
}

const Op& read_op(const std::string& text) {
  std::vector<std::string> names;
  for (const Op* op : ops()) names.push_back(op->name());
  return *ops()[read_choice("op", text, names)];
}

const Op& default_op() { return *ops().front(); }

}  // namespace rnntlab::harness
