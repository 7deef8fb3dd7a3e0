#pragma once

#include <array>
#include <span>
#include <stdexcept>

#include "api/operation.hpp"
#include "api/phase.hpp"

namespace rnntlab::api {

constexpr int kMaxRank = 6;

/// Extents or strides. Only as many count as the tensor has axes.
using Extents = std::array<std::int64_t, kMaxRank>;

/// A name, shape or value that does not fit the operation. At the library's edge it becomes a status.
class RNNTLAB_API BadArgument : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown by a kernel that finds out only as it runs that it does not take a call.
class RNNTLAB_API Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A caller's buffer. Its shape follows from the call's layout and sizes.
struct Tensor {
  DataType type = DataType::kFloat32;
  void* data = nullptr;
  void* gradient = nullptr;  ///< Null if none is wanted. It has the data's type and strides, and may be the data.
  Extents strides{};         ///< In elements. All 0 means contiguous.

  IndexArray indices() const { return {data, type == DataType::kInt64 ? IndexType::kInt64 : IndexType::kInt32}; }
};

/// One use of an operation: its sizes, tensors and options, each by name, a workspace and a stream.
/// Every function that takes a name throws BadArgument for one that the operation does not have.
class RNNTLAB_API Call {
 public:
  /// With every option at its default, and no size or tensor set. An empty `layout` is the operation's first.
  Call(const OperationInfo& operation, std::string_view layout);

  const OperationInfo& operation() const { return *operation_; }
  const LayoutInfo& layout() const { return *layout_; }

  bool has_size(std::string_view name) const;
  /// 0 if it is not set.
  std::int64_t size(std::string_view name) const;
  void set_size(std::string_view name, std::int64_t value);

  bool has_option(std::string_view name) const {
    return index_named(operation_->options, name) >= 0 || index_named(operation_->alignment_options, name) >= 0;
  }
  double option(std::string_view name) const;
  /// The name of a choice's value.
  const std::string& choice(std::string_view name) const;
  std::span<const std::int64_t> list(std::string_view name) const;
  /// Also sets a size, if that is what the name is.
  void set_option(std::string_view name, double value);
  void set_choice(std::string_view name, std::string_view value);
  void set_list(std::string_view name, std::vector<std::int64_t> values);

  const Tensor& tensor(std::string_view name) const;
  Tensor& tensor(std::string_view name);

  /// Sets a tensor, and the sizes that its shape implies. Refuses a shape that disagrees with the sizes so far.
  void bind(std::string_view name, const Tensor& tensor, std::span<const std::int64_t> shape);

  /// Lets the operation choose the sizes that are still not set.
  void complete();

  // The rest take a place in the operation's list of tensors, options or sizes.
  const Tensor& tensor_at(std::size_t index) const { return tensors_[index]; }
  Tensor& tensor_at(std::size_t index) { return tensors_[index]; }
  double option_at(std::size_t index) const { return options_[index]; }
  bool has_size_at(std::size_t index) const { return sizes_[index] != kUnset; }
  std::int64_t size_at(std::size_t index) const { return has_size_at(index) ? sizes_[index] : 0; }

  /// 0 for a tensor that has no place in this layout.
  int rank(std::size_t index) const { return static_cast<int>(layout_->axes[index].size()); }
  Extents shape(std::size_t index) const;
  /// As a real number, because unchecked sizes could overflow an integer.
  double elements(std::size_t index) const;
  /// Only for a checked call. Never all 0: those of a contiguous tensor are worked out.
  Extents strides(std::size_t index) const;
  bool is_contiguous(std::size_t index) const;
  /// Whether one of its axes is a size that the call may leave out.
  bool has_optional_size(std::size_t index) const;

  /// The type of the tensors that hold Elements::kFloats.
  ElementType element_type() const;
  bool wants_gradients() const;

  /// 0 makes the first weight serve every utterance, as after a sum of the costs. Only our own kernels read this.
  int weight_stride = 1;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  void* stream = nullptr;
  PhaseObserver* observer = nullptr;

 private:
  /// Its description, and its place in `options_`.
  std::pair<const OptionInfo&, int> find_option(std::string_view name) const;

  static constexpr std::int64_t kUnset = INT64_MIN;

  const OperationInfo* operation_;
  const LayoutInfo* layout_;
  std::vector<std::int64_t> sizes_;
  std::vector<Tensor> tensors_;
  std::vector<double> options_;                     ///< Those of an alignment come last.
  std::map<int, std::vector<std::int64_t>> lists_;  ///< By the option's place.
};

}  // namespace rnntlab::api
