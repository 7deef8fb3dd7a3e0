#include "harness/run/placement.hpp"

#include <fmt/format.h>

#include <array>
#include <atomic>

#include "harness/cases/case_call.hpp"
#include "harness/cases/random.hpp"
#include "harness/run/outside_kernels.hpp"
#include "harness/run/staging.hpp"

namespace rnntlab::harness {
namespace {

/// Hashes of parts add up to a hash of the whole, in any order.
std::uint64_t hash_part(std::int64_t position, const std::byte* bytes, std::size_t size) {
  const std::size_t hash = std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes), size});
  return Random(hash).at(position).below(INT64_MAX);
}

void write_indices(const Buffer& buffer, const std::vector<std::int64_t>& values, api::DataType type) {
  if (type == api::DataType::kInt64) return buffer.write(values);
  buffer.write(std::vector<std::int32_t>(values.begin(), values.end()));
}

/// What an element of this type reads as while it still holds kUnwrittenByte.
float unwritten_value(api::DataType type) {
  alignas(std::int64_t) std::array<std::uint8_t, sizeof(std::int64_t)> bytes{};
  bytes.fill(kUnwrittenByte);
  float value = 0;
  load_floats(type, bytes.data(), 1, &value);
  return value;
}

}  // namespace

Placement::Placement(const api::Kernel& backend, const Batch& batch, Room room)
    : backend_(backend),
      device_(device_for(backend)),
      guarded_(room == Room::kGuarded),
      call_(describe_call(batch, backend.info().layouts.front())) {
  // Before the call has any buffers, since a workspace's size may not depend on them.
  call_.workspace_bytes = room == Room::kInputsAlone ? 0 : backend.workspace_bytes(call_, api::Pass::kBoth);
  place_inputs(batch, room != Room::kInputsAlone);
  labels_ = place_tensor("labels");
  frame_lengths_ = place_tensor("frame_lengths");
  label_lengths_ = place_tensor("label_lengths");
  weights_ = place_tensor("weights", batch.spec.weights != WeightPattern::kOnes || !batch.signs.empty());
  costs_ = place_tensor("costs");
  statuses_ = place_tensor("statuses", backend.info().has(kChecksInputs));
  for (const api::TensorInfo& tensor : call_.operation().tensors) {
    if (tensor.role == api::Role::kReport) reports_.push_back(place_tensor(tensor.name));
  }
  workspace_ = add_buffer("workspace", call_.workspace_bytes);
  call_.workspace = workspace_->data();
  has_padding_ = has_padding_ || has_padded_rows_ || elements_of(call_, "labels") > batch.total_labels();
}

void Placement::place_inputs(const Batch& batch, bool with_gradients) {
  const Misalignment misalign = batch.spec.misalign;
  for (std::size_t input = 0; input < batch.inputs.size(); ++input) {
    const InputShape shape = input_shape(call_, batch.inputs[input].tensor);
    const std::size_t shift = shape.holds_floats() ? size_of(shape.type) : 0;
    const Buffer* data = place_tensor(shape.name, true, misalign == Misalignment::kNone ? 0 : shift);
    const Buffer* gradient = add_buffer(batch.gradient_count() == 1 ? "gradients" : "the gradient of " + shape.name,
                                        with_gradients && shape.has_gradient ? data->bytes() : 0,
                                        misalign == Misalignment::kBoth ? shift : 0);
    call_.tensor_at(shape.tensor).gradient = gradient->data();
    inputs_.push_back({RowOrder(shape, batch.lengths), batch.inputs[input].width(), data, gradient});
    has_padded_rows_ = has_padded_rows_ || inputs_.back().order.rows() > shape.live_rows(batch.lengths);
    has_padding_ = has_padding_ || batch.op().has_unused_columns(batch.spec, input);
  }
}

double Placement::bytes_needed(const api::Kernel& backend, const Batch& batch) {
  const api::Call call = describe_call(batch, backend.info().layouts.front());
  auto bytes = static_cast<double>(backend.workspace_bytes(call, api::Pass::kBoth));
  for (std::size_t i = 0; i < call.operation().tensors.size(); ++i) {
    const api::TensorInfo& tensor = call.operation().tensors[i];
    const bool is_given = tensor.role == api::Role::kInput || batch.find_input(tensor.name) != nullptr;
    if (!is_given && tensor.role != api::Role::kCosts && tensor.role != api::Role::kReport) continue;
    const int copies = tensor.gradient == api::Gradient::kNone ? 1 : 2;
    bytes += copies * call.elements(i) * static_cast<double>(size_of(call.tensor_at(i).type));
  }
  return bytes;
}

const Buffer* Placement::add_buffer(std::string name, std::size_t bytes, std::size_t shift) {
  return &buffers_.emplace_back(device_, std::move(name), bytes, guarded_, shift);
}

const Buffer* Placement::place_tensor(const std::string& name, bool wanted, std::size_t shift) {
  api::Tensor& tensor = call_.tensor(name);
  const Buffer* buffer = add_buffer(name, wanted ? elements_of(call_, name) * size_of(tensor.type) : 0, shift);
  tensor.data = buffer->data();
  return buffer;
}

api::Call Placement::call_with(Gradients where) const {
  api::Call call = call_;
  for (const PlacedInput& input : inputs_) {
    void*& gradient = call.tensor_at(input.shape().tensor).gradient;
    gradient = where == Gradients::kNotAsked || gradient == nullptr ? nullptr : input.gradient_in(where).data();
  }
  return call;
}

void Placement::ask_for_gradient(std::size_t input, bool is_asked) {
  call_.tensor_at(inputs_[input].shape().tensor).gradient = is_asked ? inputs_[input].gradient->data() : nullptr;
}

double Placement::gradient_and_report_bytes() const {
  double bytes = 0;
  for (const Buffer* report : reports_) bytes += static_cast<double>(report->bytes());
  for (const PlacedInput& input : inputs_) bytes += static_cast<double>(input.gradient->bytes());
  return bytes;
}

void Placement::upload(const Batch& batch, Padding padding) {
  for (std::size_t i = 0; i < inputs_.size(); ++i) upload_rows(batch, i, padding, {0, inputs_[i].order.rows()});
  const Indices indices = indices_of(batch, is_packed(call_), padding);
  write_indices(*labels_, indices.labels, call_.tensor("labels").type);
  write_indices(*frame_lengths_, indices.frame_lengths, call_.tensor("frame_lengths").type);
  write_indices(*label_lengths_, indices.label_lengths, call_.tensor("label_lengths").type);
  if (const auto* adapter = dynamic_cast<const UsesHostLengths*>(&backend_)) adapter->remember(batch);
  upload_weights(batch);

  input_hashes_.clear();
  for (const PlacedInput& input : inputs_) input_hashes_.emplace_back(input.data, hash(*input.data));
  for (const Buffer* input : {labels_, frame_lengths_, label_lengths_, weights_}) {
    input_hashes_.emplace_back(input, hash(*input));
  }
}

void Placement::upload_weights(const Batch& batch) const {
  std::vector<float> weights(batch.utterances());
  for (std::int64_t n = 0; n < batch.utterances(); ++n) weights[n] = batch.weight(n);
  weights_->write(weights);
}

void Placement::upload_rows(const Batch& batch, std::size_t input, Padding padding, RowSpan rows) const {
  const PlacedInput& placed = inputs_[input];
  const InputShape& shape = placed.shape();
  const std::size_t row_bytes = shape.width() * size_of(shape.type);
  through_staging(device_, *placed.data, Direction::kToDevice, placed.order.rows(), rows, placed.full_width,
                  [&](std::int64_t first, std::int64_t count, std::byte* staged) {
                    RowMaker maker(batch, input, shape, padding);
                    for (std::int64_t i = 0; i < count; ++i) {
                      const std::span<const float> row = maker.row_at(placed.order.place(first + i));
                      store_floats(shape.type, row.data(), shape.width(), staged + i * row_bytes);
                    }
                  });
}

void Placement::poison_gradients() const {
  for (const PlacedInput& input : inputs_) input.gradient->fill(kUnwrittenByte);
}

void Placement::poison_outputs() const {
  for (const Buffer* output : {costs_, statuses_}) output->fill(kUnwrittenByte);
  for (const Buffer* report : reports_) report->fill(kUnwrittenByte);
  poison_gradients();
}

ElementType Placement::collect_outputs(Gradients where) const {
  const auto* adapter = dynamic_cast<const AllocatingKernel*>(&backend_);
  return adapter != nullptr ? adapter->deliver(where == Gradients::kNotAsked ? call_with(where) : call_)
                            : ElementType::kFloat32;
}

Reports Placement::read_reports() const {
  Reports reports;
  for (const Buffer* report : reports_) {
    const api::DataType type = call_.tensor(report->name()).type;
    std::vector<float> values(report->bytes() / size_of(type));
    load_floats(type, report->read<std::byte>().data(), std::ssize(values), values.data());
    if (std::ranges::count(values, unwritten_value(type)) < std::ssize(values))
      reports[report->name()] = std::move(values);
  }
  return reports;
}

std::uint64_t Placement::visit_rows(std::size_t input, RowSpan span, const std::byte* bytes,
                                    const std::function<void(std::span<const GradientRow>)>& visit) const {
  const PlacedInput& placed = inputs_[input];
  const std::int64_t width = placed.shape().width();
  const float unwritten = unwritten_value(placed.shape().type);
  std::vector<float> values(span.count * width);
  load_floats(placed.shape().type, bytes, std::ssize(values), values.data());
  // Adding 0 turns -0 into 0. The sign of a zero may follow that of the padding, and harms nothing.
  for (float& value : values) value += 0.0F;
  std::vector<GradientRow> rows;
  for (std::int64_t i = 0; i < span.count; ++i) {
    const std::span<const float> row(values.data() + i * width, width);
    rows.push_back({span.first + i, placed.order.place(span.first + i), row, std::nullopt});
    if (const auto found = std::find(row.begin(), row.end(), unwritten); found != row.end()) {
      rows.back().first_unwritten = static_cast<int>(found - row.begin());
    }
  }
  visit(rows);
  return hash_part(span.first, reinterpret_cast<const std::byte*>(values.data()), values.size() * sizeof(float));
}

std::uint64_t Placement::visit_gradient(std::size_t input, Gradients where,
                                        const std::function<void(std::span<const GradientRow>)>& visit) const {
  const PlacedInput& placed = inputs_[input];
  const std::int64_t rows = placed.order.rows();
  std::atomic<std::uint64_t> bits = 0;
  through_staging(device_, placed.gradient_in(where), Direction::kFromDevice, rows, {0, rows}, placed.full_width,
                  [&](std::int64_t first, std::int64_t count, const std::byte* staged) {
                    bits += visit_rows(input, {first, count}, staged, visit);
                  });
  return bits;
}

GradientPart Placement::read_gradient_rows(std::size_t input, RowSpan rows) const {
  const PlacedInput& placed = inputs_[input];
  const std::size_t row_bytes = placed.shape().width() * size_of(placed.shape().type);
  GradientPart part{input, rows, std::vector<std::byte>(rows.count * row_bytes)};
  device_.copy(part.bytes.data(), placed.gradient->data() + rows.first * row_bytes, part.bytes.size());
  return part;
}

std::uint64_t Placement::hash(const Buffer& buffer) const {
  std::atomic<std::uint64_t> bits = 0;
  // Every input is a whole number of two-byte words.
  const auto words = static_cast<std::int64_t>(buffer.bytes() / 2);
  through_staging(device_, buffer, Direction::kFromDevice, words, {0, words}, 1,
                  [&](std::int64_t first, std::int64_t count, const std::byte* staged) {
                    bits += hash_part(first, staged, 2 * count);
                  });
  return bits;
}

std::optional<std::string> Placement::altered_input(Gradients where) const {
  for (std::size_t i = 0; i < input_hashes_.size(); ++i) {
    const auto& [input, bits] = input_hashes_[i];
    const bool holds_gradient = i < inputs_.size() && &inputs_[i].gradient_in(where) == input;
    if (!holds_gradient && hash(*input) != bits) return input->name();
  }
  return std::nullopt;
}

void Placement::renew_guards() const {
  for (const Buffer& buffer : buffers_) buffer.renew_guards();
}

std::optional<std::string> Placement::broken_guard() const {
  for (const Buffer& buffer : buffers_) {
    if (const auto offset = buffer.broken_guard()) {
      return fmt::format("wrote to byte {} of {}, which has {} bytes", *offset, buffer.name(), buffer.bytes());
    }
  }
  return std::nullopt;
}

}  // namespace rnntlab::harness
