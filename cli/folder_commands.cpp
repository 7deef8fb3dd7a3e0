// The commands that compute something from a user's case folder and write it to another.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <numeric>
#include <variant>

#include "cli/commands.hpp"
#include "harness/cases/case_folder.hpp"
#include "harness/cases/op.hpp"
#include "harness/files.hpp"
#include "harness/run/aligning.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::cli {
namespace {

namespace fs = std::filesystem;
using harness::Batch;
using harness::UsageError;

Batch the_one_case(const Options& options) {
  const std::vector<harness::CaseSpec> cases = chosen_cases(options, "");
  if (cases.size() != 1)
    throw UsageError("this command takes one value for each flag, not a sweep of {}", cases.size());
  const harness::CaseSpec& spec = cases.front();
  if (spec.wildcard.label != Wildcard::kNone) {
    if (api::index_named(spec.op->description().alignment_options, "wildcard") < 0)
      throw UsageError("--wildcard: {} has none", spec.op->title());
    if (spec.wildcard.label < spec.classes)
      throw UsageError("--wildcard: expected a label that is no class, from {} on, got {}", spec.classes,
                       spec.wildcard.label);
  }
  return harness::make_batch(spec);
}

/// The one named, or else the first that can take the case, in the folder's own layout if there is one.
const api::Kernel& the_one_backend(const Options& options, const harness::Catalogue& catalogue, const Batch& batch,
                                   bool aligns) {
  std::vector<harness::BackendCard> cards = chosen_backends(options, catalogue.cards(), false);
  if (!options.backends.empty() && cards.size() != 1)
    throw UsageError("--backend: matches {} backends, not one", cards.size());
  const bool packed = harness::folder_row_orders(batch).front().shape().packed;
  std::stable_partition(cards.begin(), cards.end(),
                        [&](const auto& card) { return (card.layout == "compact") == packed; });
  std::string reasons;
  for (const harness::BackendCard& card : cards) {
    const api::Kernel& backend = catalogue.find(card.name);
    std::optional<std::string> reason = harness::reason_to_skip(backend, batch.spec);
    if (!reason) reason = aligns ? std::nullopt : harness::reason_to_skip(backend, batch, false);
    if (!reason && aligns && !backend.info().has(kAligns)) reason = "does not align";
    if (!reason) return backend;
    reasons += fmt::format("\n  {}: {}", card.name, *reason);
  }
  throw UsageError("no chosen backend can take this case:{}", reasons);
}

/// In the order and width of the input's file, whatever the backend's layout.
std::vector<float> read_gradient(const Batch& batch, const harness::Placement& placement, std::size_t input,
                                 const harness::RowOrder& order) {
  const std::int64_t width = order.shape().width();
  const bool gathered = placement.inputs()[input].shape().gathered;
  std::vector<float> gradient(order.rows() * width);
  const auto copy_rows = [&](std::span<const harness::GradientRow> rows) {
    for (const harness::GradientRow& row : rows) {
      const auto [n, t, u, live] = row.place;
      for (int v = 0; live && v < std::ssize(row.values); ++v) {
        const int column = gathered ? batch.op().gathered_column(batch, row.place, v) : v;
        if (column != harness::kNoColumn) gradient[order.row(n, t, u) * width + column] = row.values[v];
      }
    }
  };
  placement.visit_gradient(input, harness::Gradients::kInTheirBuffers, copy_rows);
  return gradient;
}

struct OutputTensor {
  harness::Shape shape;
  std::variant<std::vector<float>, std::vector<int>> values;
};

/// What each of these commands writes: a number for each utterance, and some tensors. All the files appear, or none.
class OutputFiles {
 public:
  OutputFiles(const Options& options, const std::string& totals_name, const std::vector<std::string>& tensor_names) {
    for (const std::string& name : tensor_names) paths_.push_back(fs::path(options.out) / name);
    paths_.push_back(fs::path(options.out) / totals_name);
    for (const fs::path& path : paths_) {
      harness::refuse_to_replace(path, harness::folder_files(options.case_folder));
      harness::require_writable(path);
    }
  }

  /// Such as "frames.npy and path_scores.npy".
  std::string names() const {
    std::string text;
    for (const fs::path& path : paths_) {
      text += (text.empty() ? "" : path == paths_.back() ? " and " : ", ") + path.filename().string();
    }
    return text;
  }

  void write(const std::vector<float>& totals, const std::vector<OutputTensor>& tensors) const {
    const harness::InterruptGuard interrupts;
    std::list<harness::OutputFile> files;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      std::ostream& stream = files.emplace_back(paths_[i]).stream();
      std::visit([&](const auto& values) { harness::write_npy(stream, tensors[i].shape, values); }, tensors[i].values);
    }
    harness::write_npy(files.emplace_back(paths_.back()).stream(), {std::ssize(totals)}, totals);
    for (harness::OutputFile& file : files) file.close();
    harness::InterruptGuard::throw_if_interrupted();
    for (harness::OutputFile& file : files) file.commit();
  }

 private:
  std::vector<fs::path> paths_;
};

/// An operation with no gradient exists for its report, which holds indices. So `loss` writes that.
const api::TensorInfo* product_of(const Batch& batch) {
  const auto& tensors = batch.op().description().tensors;
  const auto report = std::ranges::find(tensors, api::Role::kReport, &api::TensorInfo::role);
  return batch.gradient_count() > 0 || report == tensors.end() ? nullptr : &*report;
}

OutputTensor read_indices(const harness::Placement& placement, const std::string& name) {
  const api::Call& call = placement.call();
  const std::size_t index = api::index_named(call.operation().tensors, name);
  std::vector<std::int64_t> indices(static_cast<std::size_t>(call.elements(index)));
  placement.device().copy(indices.data(), call.tensor(name).data, indices.size() * sizeof(std::int64_t));
  const auto shape = call.shape(index);
  return {harness::Shape(shape.begin(), shape.begin() + call.rank(index)),
          std::vector<int>(indices.begin(), indices.end())};
}

std::vector<std::string> loss_files(const Batch& batch) {
  if (const api::TensorInfo* product = product_of(batch)) return {product->name + ".npy"};
  std::vector<std::string> names;
  for (const harness::Input& input : batch.inputs) {
    if (input.has_gradient) names.push_back(batch.gradient_count() == 1 ? "grads.npy" : input.name + "_grads.npy");
  }
  return names;
}

const harness::StreamingOp& streaming_op(const Batch& batch) {
  std::vector<std::string> titles;
  for (const harness::Op* op : harness::ops()) {
    const auto* streaming = dynamic_cast<const harness::StreamingOp*>(op);
    if (streaming == nullptr) continue;
    if (op == &batch.op()) return *streaming;
    titles.push_back(op->title());
  }
  throw UsageError("--chunk: only {} scores can be streamed", fmt::join(titles, " and "));
}

/// Joins a value for each label of each utterance, in the shape that the folder's labels have.
template <class Element, class ValuesOf>
OutputTensor like_labels(const Batch& batch, Element padding, const ValuesOf& values_of) {
  const harness::Shape shape = harness::folder_label_shape(batch);
  std::vector<Element> joined;
  for (std::int64_t n = 0; n < batch.utterances(); ++n) {
    const int labels = batch.lengths[n].labels;
    joined.insert(joined.end(), values_of(n).begin(), values_of(n).begin() + labels);
    if (shape.size() == 2 || batch.utterances() == 1) joined.insert(joined.end(), shape.back() - labels, padding);
  }
  return {shape, std::move(joined)};
}

template <class Element>
OutputTensor path_detail(const Batch& batch, const harness::Paths& paths, const std::string& name, Element padding) {
  const auto values_of = [&](std::int64_t n) -> const std::vector<float>& { return paths.details[n].at(name); };
  const auto& shapes = batch.op().description().layouts.front().shapes;
  if (shapes.at(name) == shapes.at("frames")) return like_labels(batch, padding, values_of);
  std::vector<Element> joined;
  for (std::int64_t n = 0; n < batch.utterances(); ++n)
    joined.insert(joined.end(), values_of(n).begin(), values_of(n).end());
  return {{batch.utterances(), std::ssize(values_of(0))}, std::move(joined)};
}

std::string note_not_finite(const std::vector<float>& values, const char* meaning) {
  const auto count = std::count_if(values.begin(), values.end(), [](float value) { return !std::isfinite(value); });
  return count == 0 ? "" : fmt::format(" (utterances {}: {})", meaning, count);
}

}  // namespace

int loss_command(const Options& options) {
  const Batch batch = the_one_case(options);
  const harness::Catalogue catalogue = make_catalogue(options);
  const api::Kernel& backend = the_one_backend(options, catalogue, batch, false);
  const OutputFiles outputs(options, "costs.npy", loss_files(batch));

  harness::Placement placement(backend, batch, harness::Room::kExact);
  placement.upload(batch, harness::Padding::kZero);
  placement.poison_outputs();
  harness::require(backend.run(placement.call()));
  placement.device().synchronise();

  placement.collect_outputs(harness::Gradients::kInTheirBuffers);
  const std::vector<float> costs = placement.read_costs();
  const std::vector<harness::RowOrder> orders = harness::folder_row_orders(batch);
  std::vector<OutputTensor> gradients;
  for (std::size_t i = 0; i < orders.size(); ++i) {
    if (!orders[i].shape().has_gradient) continue;
    gradients.push_back({orders[i].shape().extents, read_gradient(batch, placement, i, orders[i])});
  }
  const api::TensorInfo* product = product_of(batch);
  outputs.write(costs, product == nullptr ? gradients : std::vector{read_indices(placement, product->name)});

  double total = 0;
  for (const float cost : costs) total += cost;

  fmt::print("{}: mean cost {:.7g} over {} utterances{}; wrote {} in {}\n", backend.info().name,
             total / static_cast<double>(costs.size()), costs.size(), note_not_finite(costs, "infinite or NaN"),
             outputs.names(), options.out);
  return kAllPassed;
}

int align_command(const Options& options) {
  const Batch batch = the_one_case(options);
  if (api::index_named(batch.op().description().tensors, "frames") < 0)
    throw UsageError("--op {} has no alignment", batch.op().name());
  const harness::StreamingOp* streaming = options.chunk_frames > 0 ? &streaming_op(batch) : nullptr;
  const harness::Catalogue catalogue = make_catalogue(options);
  const api::Kernel& backend = the_one_backend(options, catalogue, batch, true);
  std::vector<api::TensorInfo> details = batch.op().description().tensors;
  std::erase_if(details, [](const api::TensorInfo& tensor) { return tensor.role != api::Role::kAlignmentDetail; });
  std::vector<std::string> names{"frames.npy"};
  for (const api::TensorInfo& detail : details) names.push_back(detail.name + ".npy");
  const OutputFiles outputs(options, "path_scores.npy", names);

  harness::Paths paths;
  if (streaming != nullptr) {
    paths = streaming->align_streamed(backend, batch, options.chunk_frames);
  } else {
    harness::Placement placement(backend, batch, harness::Room::kInputsAlone);
    placement.upload(batch, harness::Padding::kZero);
    paths = harness::align_placed(backend, batch, placement, {});
  }

  std::vector<OutputTensor> tensors{
      like_labels(batch, -1, [&](std::int64_t n) -> const std::vector<int>& { return paths.frames[n]; })};
  for (const api::TensorInfo& detail : details) {
    tensors.push_back(detail.elements == api::Elements::kFloat32 ? path_detail(batch, paths, detail.name, NAN)
                                                                 : path_detail(batch, paths, detail.name, -1));
  }
  outputs.write(paths.scores, tensors);

  std::vector<int> frames = std::get<std::vector<int>>(tensors.front().values);
  std::erase(frames, -1);
  const double mean = std::accumulate(frames.begin(), frames.end(), 0.0) / static_cast<double>(frames.size());
  fmt::print("{}: {}{}; wrote {} in {}\n", backend.info().name,
             frames.empty() ? "no label was emitted"
                            : fmt::format("mean emission frame {:.3f} over {} labels", mean, frames.size()),
             note_not_finite(paths.scores, "with no path, or a score that is not finite"), outputs.names(),
             options.out);
  return kAllPassed;
}

}  // namespace rnntlab::cli
