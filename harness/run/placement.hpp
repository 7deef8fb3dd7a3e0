#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "harness/cases/op.hpp"
#include "harness/cases/row_order.hpp"
#include "harness/run/buffer.hpp"
#include "harness/run/contents.hpp"

namespace rnntlab::harness {

/// Workspaces are filled with this before a run. It is a NaN in every type.
constexpr std::uint8_t kPoisonByte = 0xFF;
/// Outputs are filled with this, a huge negative number in every type. Not with the NaN above, which is also what a
/// GPU's own NaN looks like once negated.
constexpr std::uint8_t kUnwrittenByte = 0xFB;

enum class Room {
  kGuarded,
  kExact,
  kInputsAlone,  ///< No gradients and no workspace, for an alignment.
};

/// Where a call leaves its gradients.
enum class Gradients {
  kInTheirBuffers,
  kOverTheInputs,  ///< All but those that are summed over the batch, which keep their buffers.
  kNotAsked,
};

/// One row of a gradient, as floats, in the backend's own layout.
struct GradientRow {
  std::int64_t index;
  RowPlace place;
  std::span<const float> values;
  std::optional<int> first_unwritten;
};

/// Some rows of one input's gradient, as a backend wrote them.
struct GradientPart {
  std::size_t input;
  RowSpan rows;
  std::vector<std::byte> bytes;
};

/// One of a batch's inputs in a backend's memory.
struct PlacedInput {
  RowOrder order;
  std::int64_t full_width;  ///< Of a row before any gathering.
  const Buffer* data;
  const Buffer* gradient;  ///< Empty if the input has none.

  const InputShape& shape() const { return order.shape(); }
  const Buffer& gradient_in(Gradients where) const {
    return where == Gradients::kOverTheInputs && shape().has_gradient && shape().by_utterance ? *data : *gradient;
  }
};

/// A batch in a backend's layout, on its device, with room for the outputs.
class Placement {
 public:
  Placement(const api::Kernel& backend, const Batch& batch, Room room);

  /// The device memory that one would take.
  static double bytes_needed(const api::Kernel& backend, const Batch& batch);

  const api::Call& call() const { return call_; }
  api::Call call_with(Gradients where) const;

  /// Whether the calls from now on ask for an input's gradient. At first they ask for all.
  void ask_for_gradient(std::size_t input, bool is_asked);
  bool asks_for_gradient(std::size_t input) const {
    return call_.tensor_at(inputs_[input].shape().tensor).gradient != nullptr;
  }

  Device& device() const { return device_; }
  /// In the order of Batch::inputs.
  const std::vector<PlacedInput>& inputs() const { return inputs_; }
  const Buffer& workspace() const { return *workspace_; }
  double gradient_and_report_bytes() const;

  /// Whether any input has whole rows of padding.
  bool has_padded_rows() const { return has_padded_rows_; }
  /// Whether any value or label is one that `upload` fills by its `padding`.
  bool has_padding() const { return has_padding_; }

  /// Writes the inputs. The batch may differ from the first in its values and labels, but not in its lengths.
  void upload(const Batch& batch, Padding padding);
  /// These two change a part of what `upload` wrote. `altered_input` takes that for the backend's doing until it is
  /// undone.
  void upload_rows(const Batch& batch, std::size_t input, Padding padding, RowSpan rows) const;
  void upload_weights(const Batch& batch) const;
  void poison_gradients() const;
  void poison_outputs() const;

  /// Comes before reading any output. Returns the type to which the costs were rounded.
  ElementType collect_outputs(Gradients where) const;

  std::vector<float> read_costs() const { return costs_->read<float>(); }
  std::vector<UtteranceStatus> read_statuses() const { return statuses_->read<UtteranceStatus>(); }
  /// Those that the backend has written.
  Reports read_reports() const;

  /// Calls `visit` for runs of rows of one input's gradient, on several threads at once. Returns a hash of their bits.
  std::uint64_t visit_gradient(std::size_t input, Gradients where,
                               const std::function<void(std::span<const GradientRow>)>& visit) const;

  GradientPart read_gradient_rows(std::size_t input, RowSpan rows) const;
  /// Calls `visit` once, for the rows that `bytes` holds. Returns a hash of their bits.
  std::uint64_t visit_rows(std::size_t input, RowSpan span, const std::byte* bytes,
                           const std::function<void(std::span<const GradientRow>)>& visit) const;

  /// The name of an input that no longer holds what was uploaded, and that `where` did not let the backend overwrite.
  std::optional<std::string> altered_input(Gradients where) const;

  /// Says where a write fell outside a buffer.
  std::optional<std::string> broken_guard() const;
  void renew_guards() const;

 private:
  const Buffer* add_buffer(std::string name, std::size_t bytes, std::size_t shift = 0);
  /// Gives the call's tensor a buffer of its full size, or an empty one unless `wanted`.
  const Buffer* place_tensor(const std::string& name, bool wanted = true, std::size_t shift = 0);
  void place_inputs(const Batch& batch, bool with_gradients);
  std::uint64_t hash(const Buffer& buffer) const;

  const api::Kernel& backend_;
  Device& device_;
  bool guarded_;
  api::Call call_;
  bool has_padded_rows_ = false;
  bool has_padding_ = false;
  std::list<Buffer> buffers_;
  std::vector<PlacedInput> inputs_;
  const Buffer* labels_;
  const Buffer* frame_lengths_;
  const Buffer* label_lengths_;
  const Buffer* weights_;
  const Buffer* costs_;
  const Buffer* statuses_;
  const Buffer* workspace_;
  std::vector<const Buffer*> reports_;
  std::vector<std::pair<const Buffer*, std::uint64_t>> input_hashes_;
};

}  // namespace rnntlab::harness
