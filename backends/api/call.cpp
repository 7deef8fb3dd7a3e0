#include "api/call.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace rnntlab::api {
namespace {

template <class Entry>
int require_named(const OperationInfo& operation, const std::vector<Entry>& entries, std::string_view what,
                  std::string_view name) {
  if (const int index = index_named(entries, name); index >= 0) return index;
  std::string known;
  for (const Entry& entry : entries) known += (known.empty() ? "" : ", ") + entry.name;
  throw BadArgument(fmt::format("{}: {} has no {} of that name; it has {}", name, operation.name, what, known));
}

/// Such as "(N,U-1) with N = 3, U = 5".
std::string expected_shape(const Call& call, int tensor) {
  std::string text = "(" + call.layout().shapes.at(call.operation().tensors[tensor].name) + ")";
  const char* separator = " with ";
  for (const Axis axis : call.layout().axes[tensor]) {
    if (axis.size == Axis::kConstant || !call.has_size_at(axis.size)) continue;
    text += fmt::format("{}{} = {}", separator, call.operation().sizes[axis.size].name, call.size_at(axis.size));
    separator = ", ";
  }
  return text;
}

}  // namespace

Call::Call(const OperationInfo& operation, std::string_view layout)
    : operation_(&operation),
      layout_(&operation.layouts[layout.empty() ? 0 : require_named(operation, operation.layouts, "layout", layout)]),
      sizes_(operation.sizes.size(), kUnset),
      tensors_(operation.tensors.size()),
      options_(operation.options.size()) {
  for (std::size_t i = 0; i < options_.size(); ++i) options_[i] = operation.options[i].default_value;
  for (const OptionInfo& option : operation.alignment_options) options_.push_back(option.default_value);
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    const Elements elements = operation.tensors[i].elements;
    if (elements == Elements::kIndices || elements == Elements::kInt32) tensors_[i].type = DataType::kInt32;
    if (elements == Elements::kInt64) tensors_[i].type = DataType::kInt64;
  }
}

bool Call::has_size(std::string_view name) const {
  return has_size_at(require_named(*operation_, operation_->sizes, "size", name));
}

std::int64_t Call::size(std::string_view name) const {
  return size_at(require_named(*operation_, operation_->sizes, "size", name));
}

void Call::set_size(std::string_view name, std::int64_t value) {
  sizes_[require_named(*operation_, operation_->sizes, "size", name)] = value;
}

std::pair<const OptionInfo&, int> Call::find_option(std::string_view name) const {
  if (const int index = index_named(operation_->alignment_options, name); index >= 0)
    return {operation_->alignment_options[index], static_cast<int>(operation_->options.size()) + index};
  const int index = require_named(*operation_, operation_->options, "option", name);
  return {operation_->options[index], index};
}

double Call::option(std::string_view name) const { return options_[find_option(name).second]; }

const std::string& Call::choice(std::string_view name) const {
  const int index = require_named(*operation_, operation_->options, "option", name);
  return operation_->options[index].choices.at(static_cast<std::size_t>(options_[index]));
}

void Call::set_option(std::string_view name, double value) {
  const bool is_whole = value == std::floor(value) && std::abs(value) <= 0x1p53;
  const auto require = [&](bool fits, std::string_view expected) {
    if (!fits) throw BadArgument(fmt::format("{}: expected {}, got {}", name, expected, value));
  };
  if (index_named(operation_->sizes, name) >= 0) {
    require(is_whole, "a whole number");
    return set_size(name, static_cast<std::int64_t>(value));
  }
  const auto [option, index] = find_option(name);
  switch (option.type) {
    case OptionType::kFlag: require(value == 0 || value == 1, "0 or 1"); break;
    case OptionType::kInteger: require(is_whole, "a whole number"); break;
    case OptionType::kAmount: require(value >= 0 && value <= FLT_MAX, "a finite number, 0 or more"); break;
    case OptionType::kLogProb: require(value <= 0 && value >= -FLT_MAX, "a finite number, 0 or less"); break;
    case OptionType::kChoice: require(false, "the name of a choice"); break;
    case OptionType::kList: require(value == 0, "a list of whole numbers"); lists_.erase(index);
  }
  options_[index] = value;
}

void Call::set_choice(std::string_view name, std::string_view value) {
  const int index = require_named(*operation_, operation_->options, "option", name);
  const std::vector<std::string>& choices = operation_->options[index].choices;
  const auto found = std::find(choices.begin(), choices.end(), value);
  if (found == choices.end()) {
    throw BadArgument(fmt::format("{}: expected {}, got '{}'", name,
                                  choices.empty() ? "a number" : fmt::to_string(fmt::join(choices, " or ")), value));
  }
  options_[index] = static_cast<double>(found - choices.begin());
}

std::span<const std::int64_t> Call::list(std::string_view name) const {
  const auto found = lists_.find(require_named(*operation_, operation_->options, "option", name));
  return found == lists_.end() ? std::span<const std::int64_t>() : found->second;
}

void Call::set_list(std::string_view name, std::vector<std::int64_t> values) {
  const int index = require_named(*operation_, operation_->options, "option", name);
  if (operation_->options[index].type != OptionType::kList) {
    throw BadArgument(fmt::format("{}: expected one value, got a list", name));
  }
  options_[index] = static_cast<double>(values.size());
  lists_[index] = std::move(values);
}

const Tensor& Call::tensor(std::string_view name) const {
  return tensors_[require_named(*operation_, operation_->tensors, "tensor", name)];
}

Tensor& Call::tensor(std::string_view name) {
  return tensors_[require_named(*operation_, operation_->tensors, "tensor", name)];
}

void Call::bind(std::string_view name, const Tensor& tensor, std::span<const std::int64_t> shape) {
  const int index = require_named(*operation_, operation_->tensors, "tensor", name);
  const std::vector<Axis>& axes = layout_->axes[index];
  if (axes.empty()) throw BadArgument(fmt::format("{}: has no place in the {} layout", name, layout_->name));
  bool fits = shape.size() == axes.size();
  for (std::size_t i = 0; fits && i < axes.size(); ++i) {
    const auto [size, offset] = axes[i];
    fits = shape[i] >= 0 && shape[i] <= INT64_MAX / 2;
    if (fits && size != Axis::kConstant && !has_size_at(size)) sizes_[size] = shape[i] - offset;
    fits = fits && shape[i] - offset == (size == Axis::kConstant ? 0 : sizes_[size]);
  }
  if (!fits) {
    throw BadArgument(
        fmt::format("{}: expected shape {}, got ({})", name, expected_shape(*this, index), fmt::join(shape, ",")));
  }
  tensors_[index] = tensor;
}

void Call::complete() {
  if (operation_->complete) operation_->complete(*this);
}

Extents Call::shape(std::size_t index) const {
  Extents extents{};
  for (int i = 0; i < rank(index); ++i) {
    const auto [size, offset] = layout_->axes[index][i];
    extents[i] = (size == Axis::kConstant ? 0 : size_at(size)) + offset;
  }
  return extents;
}

double Call::elements(std::size_t index) const {
  const Extents extents = shape(index);
  double product = rank(index) > 0 ? 1 : 0;
  for (int i = 0; i < rank(index); ++i) product *= static_cast<double>(extents[i]);
  return product;
}

Extents Call::strides(std::size_t index) const {
  Extents steps = tensors_[index].strides;
  if (steps != Extents{}) return steps;
  const Extents extents = shape(index);
  for (int i = rank(index) - 1; i >= 0; --i) steps[i] = i + 1 == rank(index) ? 1 : steps[i + 1] * extents[i + 1];
  return steps;
}

bool Call::is_contiguous(std::size_t index) const {
  if (tensors_[index].strides == Extents{} || elements(index) == 0) return true;
  const Extents extents = shape(index);
  std::int64_t step = 1;
  for (int i = rank(index) - 1; i >= 0; step *= extents[i--]) {
    if (extents[i] > 1 && tensors_[index].strides[i] != step) return false;
  }
  return true;
}

bool Call::has_optional_size(std::size_t index) const {
  return std::ranges::any_of(layout_->axes[index], [&](Axis axis) {
    return axis.size != Axis::kConstant && operation_->sizes[axis.size].is_optional;
  });
}

ElementType Call::element_type() const {
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    if (operation_->tensors[i].elements == Elements::kFloats) return static_cast<ElementType>(tensors_[i].type);
  }
  return ElementType::kFloat32;
}

bool Call::wants_gradients() const {
  return std::any_of(tensors_.begin(), tensors_.end(), [](const Tensor& own) { return own.gradient != nullptr; });
}

}  // namespace rnntlab::api
