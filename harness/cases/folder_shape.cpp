#include "harness/cases/folder_shape.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/cases/case_call.hpp"
#include "harness/cases/op.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

std::vector<InputShape> inputs_in_folder(const CaseSpec& spec, std::string_view layout) {
  std::vector<InputShape> inputs = input_shapes(sized_call(spec, layout));
  std::erase_if(inputs, [&](const InputShape& input) { return is_left_out(spec.folder, input); });
  return inputs;
}

/// "(N, T, U, V)", or "(cells, V)".
std::string axes_text(const api::LayoutInfo& layout, const std::string& tensor) {
  constexpr std::string_view kPacked = "packed_";
  std::string_view axes = layout.shapes.at(tensor);
  if (axes.starts_with(kPacked)) axes.remove_prefix(kPacked.size());
  return fmt::format("({})", fmt::join(split(axes, ','), ", "));
}

/// Names another operation whose tensor of this name has this many axes, if there is one.
std::string hint_at_another_op(const std::string& tensor, std::size_t rank) {
  for (const Op* op : ops()) {
    const int index = api::index_named(op->description().tensors, tensor);
    if (index < 0 || op->description().layouts.front().axes[index].size() != rank) continue;
    return fmt::format("; for {}, pass --op {}", op->title(), op->name());
  }
  return "";
}

/// Gives the call the sizes that the file's shape implies.
void bind_file(api::Call& call, const InputShape& input, const NpyArray& file, std::int64_t frame_lengths) {
  const Shape& shape = file.shape();
  if (file.size() == 0) throw UsageError("{}: is empty: its shape is {}", file.name(), shape_text(shape));
  if (*std::max_element(shape.begin() + (input.packed ? 1 : 0), shape.end()) > kMaxExtent) {
    throw UsageError("{}: shape {} has an axis longer than {}", file.name(), shape_text(shape), kMaxExtent);
  }
  if (input.time_major && shape[1] != frame_lengths && shape[0] == frame_lengths) {
    throw UsageError("{}: expected shape {} with N = {}, got {}; is it transposed?", file.name(),
                     axes_text(call.layout(), input.name), frame_lengths, shape_text(shape));
  }
  try {
    call.bind(input.name, {}, shape);
  } catch (const api::BadArgument& error) {
    throw UsageError("{}: disagrees with the other files: {}", file.name(), error.what());
  }
}

std::vector<int> read_length_array(const NpyArray& array, std::int64_t utterances, int lowest, std::int64_t highest) {
  if (array.size() != utterances || utterances == 0 || (!array.shape().empty() && array.shape()[0] != utterances)) {
    throw UsageError("{}: expected one length for each of {} utterances, got shape {}", array.name(), utterances,
                     shape_text(array.shape()));
  }
  std::vector<int> lengths;
  for (std::int64_t n = 0; n < utterances; ++n) {
    if (!is_whole_within(array[n], lowest, highest)) {
      throw UsageError("{}: utterance {} has length {}; the scores allow {} to {}", array.name(), n, array[n], lowest,
                       highest);
    }
    lengths.push_back(static_cast<int>(array[n]));
  }
  return lengths;
}

/// Checks what no one file could settle: the rows of a packed tensor, and any size that follows from the settings.
void check_against_settings(const CaseSpec& spec, const api::Call& bound, const std::vector<Lengths>& lengths) {
  double cells = 0;
  for (const auto [frames, labels] : lengths) cells += frames * (labels + 1.0);
  for (const InputShape& input : inputs_in_folder(spec, bound.layout().name)) {
    const NpyArray file(tensor_file(spec.folder, input.name));
    if (input.packed && cells != static_cast<double>(file.shape()[0])) {
      throw UsageError("{}: has {} rows, but frames x (labels + 1) adds up to {:.0f}", file.name(), file.shape()[0],
                       cells);
    }
    if (input.packed ? input.width() != file.shape().back() : input.extents != file.shape()) {
      throw UsageError("{}: has shape {}, which does not fit the settings", file.name(), shape_text(file.shape()));
    }
  }
}

}  // namespace

std::string folder_layout(const CaseSpec& spec) {
  std::vector<const api::LayoutInfo*> layouts;
  for (const api::LayoutInfo& layout : spec.op->description().layouts) {
    if (std::ranges::none_of(input_shapes(sized_call(spec, layout.name)), &InputShape::gathered))
      layouts.push_back(&layout);
  }
  for (const InputShape& input : inputs_in_folder(spec, {})) {
    const NpyArray file(tensor_file(spec.folder, input.name));
    const std::size_t rank = file.shape().size();
    std::vector<std::string> expected;
    expected.reserve(layouts.size());
    for (const api::LayoutInfo* layout : layouts) expected.push_back(axes_text(*layout, input.name));
    std::erase_if(layouts, [&](const api::LayoutInfo* layout) { return layout->axes[input.tensor].size() != rank; });
    if (!layouts.empty()) continue;
    throw UsageError("{}: expected shape {}, got {}{}", file.name(), fmt::join(expected, " or "),
                     shape_text(file.shape()), hint_at_another_op(input.name, rank));
  }
  return layouts.front()->name;
}

std::vector<Lengths> read_folder_shape(CaseSpec& spec) {
  api::Call call(spec.op->description(), folder_layout(spec));
  const NpyArray frame_file(tensor_file(spec.folder, "frame_lengths"));
  const NpyArray label_file(tensor_file(spec.folder, "label_lengths"));
  for (const InputShape& input : inputs_in_folder(spec, call.layout().name)) {
    bind_file(call, input, NpyArray(tensor_file(spec.folder, input.name)), frame_file.size());
  }

  const auto size_or = [&](const char* name, std::int64_t other) {
    return call.has_size(name) ? call.size(name) : other;
  };
  const std::int64_t utterances = size_or("N", frame_file.size());
  const std::vector<int> frames =
      read_length_array(frame_file, utterances, spec.op->description().fewest_frames, size_or("T", kMaxExtent));
  const std::vector<int> labels = read_length_array(label_file, utterances, 0, size_or("U", kMaxExtent) - 1);
  call.set_size("N", utterances);
  call.set_size("T", size_or("T", std::ranges::max(frames)));
  call.set_size("U", size_or("U", std::ranges::max(labels) + 1));
  call.complete();
  for (const Axis& axis : axes()) {
    const int size = api::index_named(call.operation().sizes, axis.key);
    if (size >= 0 && call.has_size_at(size)) axis.set(spec, std::to_string(call.size_at(size)));
  }
  spec.op->read_sizes(call, spec);

  std::vector<Lengths> lengths;
  lengths.reserve(frames.size());
  for (std::size_t n = 0; n < frames.size(); ++n) lengths.push_back({frames[n], labels[n]});
  check_against_settings(spec, call, lengths);
  return lengths;
}

}  // namespace rnntlab::harness
