#include "harness/cases/case_folder.hpp"

#include <fmt/format.h>

#include <cmath>
#include <list>
#include <set>

#include "harness/cases/case_call.hpp"
#include "harness/cases/folder_shape.hpp"
#include "harness/cases/op.hpp"
#include "harness/files.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

namespace fs = std::filesystem;

constexpr int kCaseVersion = 1;
constexpr const char* kSettings = "case.json";

/// The files that the folder has for the inputs of any operation. Which operation it is for may be left to a flag.
std::set<std::string> input_files(const std::string& folder) {
  std::set<std::string> files;
  for (const Op* op : ops()) {
    for (const api::TensorInfo& tensor : op->description().tensors) {
      const fs::path path = tensor_file(folder, tensor.name);
      if (api::is_input(tensor.role) && fs::exists(path)) files.insert(path.string());
    }
  }
  return files;
}

bool has_float16_inputs(const std::string& folder) {
  for (const Op* op : ops()) {
    for (const api::TensorInfo& tensor : op->description().tensors) {
      const fs::path path = tensor_file(folder, tensor.name);
      if (tensor.elements == api::Elements::kFloats && fs::exists(path) && NpyArray(path).is_float16()) return true;
    }
  }
  return false;
}

/// numpy has no bfloat16, so people save its bits as integers. As numbers, those would give a cost that means nothing.
void refuse_raw_bits(const NpyArray& file, const Input& input) {
  const bool may_be_bits =
      input.type == api::DataType::kBFloat16 || (input.type == api::DataType::kFloat16 && file.element_bytes() == 2);
  if (!file.holds_integers() || !may_be_bits) return;
  throw UsageError(
      "{}: holds integers, which may be the bits of {} values; save the {} as float32, which loses nothing",
      file.name(), name_of(input.type), input.name);
}

void refuse_inexact_integers(const NpyArray& file, const Input& input) {
  for (std::int64_t i = 0; !input.holds_floats() && i < file.size(); ++i) {
    if (is_whole_within(file[i], -kLargestExactInteger, kLargestExactInteger)) continue;
    throw UsageError("{}: expected whole numbers of up to {} in magnitude, got {}", file.name(), kLargestExactInteger,
                     file[i]);
  }
}

void read_labels(Batch& batch) {
  const std::int64_t total = batch.total_labels();
  batch.labels.resize(batch.lengths.size());
  const fs::path path = tensor_file(batch.spec.folder, "labels");
  if (total == 0 && !fs::exists(path)) return;

  const NpyArray file(path);
  const Shape& shape = file.shape();
  const bool padded = shape.size() == 2 && shape[0] == batch.utterances();
  const bool packed = shape.size() == 1 && (shape[0] == total || batch.utterances() == 1);
  if (!padded && !packed) {
    throw UsageError("{}: expected shape ({}, longest) or ({},), got {}", file.name(), batch.utterances(), total,
                     shape_text(shape));
  }
  std::int64_t start = 0;
  for (std::int64_t n = 0; n < batch.utterances(); ++n) {
    const int count = batch.lengths[n].labels;
    if (count > shape.back()) {
      throw UsageError("{}: has room for {} labels, and utterance {} has {}", file.name(), shape.back(), n, count);
    }
    for (int u = 0; u < count; ++u) {
      const double label = file[start + u];
      const Vocabulary& vocabulary = batch.vocabulary;
      const bool is_wildcard = label >= 0 && label == batch.spec.wildcard.label;
      if (vocabulary.is_blank(label) || !(is_wildcard || is_whole_within(label, 0, vocabulary.tokens - 1))) {
        throw UsageError("{}: utterance {}, position {}: label {} is {}", file.name(), n, u, label,
                         label == batch.blank         ? "the blank"
                         : vocabulary.is_blank(label) ? "a big blank"
                                                      : fmt::format("not a class from 0 to {}", vocabulary.tokens - 1));
      }
      batch.labels[n].push_back(static_cast<int>(label));
    }
    if (padded) {
      std::vector<std::int64_t>& padding = batch.label_padding.emplace_back();
      for (std::int64_t u = count; u < shape[1]; ++u) padding.push_back(std::llround(file[start + u]));
    }
    start += padded ? shape[1] : count;
  }
}

void write_rows(std::ostream& stream, const Batch& batch, const Input& input) {
  const RowOrder order(input, batch.lengths);
  write_npy_header(stream, "f4", input.extents);
  std::vector<float> row(input.width());
  for (std::int64_t index = 0; index < order.rows(); ++index) {
    const RowPlace place = order.place(index);
    std::fill(row.begin(), row.end(), 0.0F);
    if (place.live) input.read_row(place.n, place.t, place.u, row.data());
    write_elements(stream, row);
  }
}

}  // namespace

Sweep folder_sweep(const std::string& folder) {
  if (!fs::is_directory(folder)) throw UsageError("{}: is not a folder", folder);
  Sweep sweep{"", folder, {}};
  const std::string path = (fs::path(folder) / kSettings).string();
  if (fs::exists(path)) {
    Json settings = parse_versioned_json(read_text(path), path, kCaseVersion);
    settings.erase("format_version");
    try {
      sweep.add_all(settings);
    } catch (const UsageError& error) {
      throw UsageError("{}: {}", path, error.what());
    }
    for (const auto& [key, values] : sweep.values) {
      // Not a list, so that a decimal comma cannot pass for two values.
      if (values.size() > 1) throw UsageError("{}: {}: expected one value, got {}", path, key, values.size());
    }
  }
  if (has_float16_inputs(folder)) sweep.values.try_emplace("dtype", 1, "f16");
  return sweep;
}

std::vector<std::string> folder_files(const std::string& folder) {
  std::set<std::string> files = input_files(folder);
  if (const fs::path path = fs::path(folder) / kSettings; fs::exists(path)) files.insert(path.string());
  return {files.begin(), files.end()};
}

void complete_from_folder(CaseSpec& spec) { spec = read_case_folder(spec).spec; }

Batch read_case_folder(CaseSpec spec) {
  std::vector<Lengths> lengths = read_folder_shape(spec);
  Batch batch(spec, std::move(lengths));
  spec.op->check(spec);
  std::erase_if(batch.inputs, [&](const Input& input) { return is_left_out(spec.folder, input); });
  std::vector<RowOrder> orders = folder_row_orders(batch);
  for (std::size_t i = 0; i < batch.inputs.size(); ++i) {
    const NpyArray file(tensor_file(spec.folder, batch.inputs[i].name));
    refuse_raw_bits(file, batch.inputs[i]);
    refuse_inexact_integers(file, batch.inputs[i]);
    batch.inputs[i].has_padded_rows = !orders[i].shape().packed;
    batch.inputs[i].source = [file, order = std::move(orders[i])](std::int64_t n, int t, int u, float* row) {
      const std::int64_t width = order.shape().width();
      const std::int64_t start = order.row(n, t, u) * width;
      for (std::int64_t v = 0; v < width; ++v) row[v] = static_cast<float>(file[start + v]);
    };
  }
  read_labels(batch);
  batch.op().check_folder(batch);
  return batch;
}

std::vector<RowOrder> folder_row_orders(const Batch& batch) {
  // Without the case's strides: those are for a backend, and a file is always in the order of its axes.
  api::Call call = sized_call(batch.spec, folder_layout(batch.spec));
  if (is_packed(call)) call.set_size("packed_cells", batch.live_cells());
  std::vector<RowOrder> orders;
  orders.reserve(batch.inputs.size());
  for (const Input& input : batch.inputs) orders.emplace_back(input_shape(call, input.tensor), batch.lengths);
  return orders;
}

Shape folder_label_shape(const Batch& batch) {
  const fs::path path = tensor_file(batch.spec.folder, "labels");
  return fs::exists(path) ? NpyArray(path).shape() : Shape{batch.utterances(), 0};
}

void write_case_folder(const Batch& batch, const fs::path& folder) {
  const std::int64_t width = batch.spec.columns - 1;
  std::vector<int> labels(batch.utterances() * width);
  std::vector<int> frame_lengths;
  std::vector<int> label_lengths;
  for (std::int64_t n = 0; n < batch.utterances(); ++n) {
    std::copy(batch.labels[n].begin(), batch.labels[n].end(), labels.begin() + n * width);
    frame_lengths.push_back(batch.lengths[n].frames);
    label_lengths.push_back(batch.lengths[n].labels);
  }
  Json settings{{"format_version", kCaseVersion}};
  for (const Axis& axis : axes()) {
    if (!axis.describes_tensors && batch.op().takes(axis)) settings[axis.key] = axis.get(batch.spec);
  }

  std::list<OutputFile> files;
  const auto open = [&](const std::string& tensor) -> std::ostream& {
    return files.emplace_back(tensor_file(folder, tensor)).stream();
  };
  for (const Input& input : batch.inputs) write_rows(open(input.name), batch, input);
  write_npy(open("labels"), {batch.utterances(), width}, labels);
  write_npy(open("frame_lengths"), {batch.utterances()}, frame_lengths);
  write_npy(open("label_lengths"), {batch.utterances()}, label_lengths);
  files.emplace_back(folder / kSettings).stream() << to_text(settings, 2) << '\n';
  for (OutputFile& file : files) file.close();
  for (OutputFile& file : files) file.commit();
}

}  // namespace rnntlab::harness
