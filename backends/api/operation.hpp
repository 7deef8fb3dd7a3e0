#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "api/names.hpp"
#include "rnntlab/export.h"

// An operation describes itself: its sizes, tensors, layouts and options. Argument checks, the C and C++ calls,
// plugins, the PyTorch operators and the harness all loop over that description, and so know no operation by name.
//
// Nothing in api/ is installed or promised to stay. What carries RNNTLAB_API here is exported only so that the command
// and the Python package, which are built with the library, can link to it.
namespace rnntlab::api {

class Call;

/// The first three have the numbers of ElementType.
enum class DataType : std::int32_t { kFloat32, kFloat16, kBFloat16, kInt32, kInt64 };

constexpr std::size_t size_of(DataType type) {
  return type == DataType::kInt64 ? 8 : type == DataType::kFloat32 || type == DataType::kInt32 ? 4 : 2;
}

/// A named extent, such as T, that tensors' axes refer to.
struct SizeInfo {
  std::string name;
  std::int64_t lowest = 1;
  std::int64_t highest = kMaxExtent;
  bool is_optional = false;
};

/// The size of an optional input's own axis. A call leaves that input out by giving the size 0, or no value.
inline SizeInfo optional_size(std::string name) { return {std::move(name), 0, kMaxExtent, true}; }

/// An axis's extent is a size plus an offset, as in "U-1". With no size it is a constant.
struct Axis {
  static constexpr int kConstant = -1;
  int size;  ///< A place in OperationInfo::sizes.
  int offset;
};

enum class Role {
  kInput,
  kOptionalInput,
  kWeights,         ///< What multiplies each utterance's gradient. It is optional, and only a backward reads it.
  kCosts,           ///< Written by a forward.
  kStatuses,        ///< Optional. Written by a forward or an alignment.
  kReport,          ///< Optional. A forward writes something about its own work here.
  kAlignment,       ///< Written by an alignment.
  kAlignmentDetail  ///< Optional. An alignment writes more about its paths here.
};

constexpr bool is_input(Role role) { return role == Role::kInput || role == Role::kOptionalInput; }
constexpr bool is_of_alignment(Role role) { return role == Role::kAlignment || role == Role::kAlignmentDetail; }

enum class Elements {
  kFloats,      ///< f32, f16 or bf16. All such tensors of a call have the same type.
  kParameters,  ///< The type of the kFloats tensors, or f32.
  kIndices,     ///< int32 or int64.
  kFloat32,
  kInt32,
  kInt64
};

enum class Gradient {
  kNone,
  kPerUtterance,
  kSummedOverBatch  ///< For a parameter that all utterances share.
};

struct TensorInfo {
  std::string name;
  Elements elements;
  Gradient gradient = Gradient::kNone;
  Role role = Role::kInput;
};

/// One way to lay an operation's tensors out.
struct LayoutInfo {
  std::string name;
  /// Each tensor's axes, as in {"labels", "N,U-1"}. A tensor that is left out has no place in this layout.
  std::map<std::string, std::string> shapes;
  /// The same, parsed by OperationInfo, in the order of its tensors. Empty for a tensor that is left out.
  std::vector<std::vector<Axis>> axes = {};
};

enum class OptionType {
  kFlag,
  kInteger,
  kAmount,   ///< A finite real number, 0 or more.
  kLogProb,  ///< A finite real number, 0 or less.
  kChoice,   ///< Its value is a place in `choices`.
  kList      ///< Whole numbers, none by default. Its value is how many there are.
};

struct OptionInfo {
  std::string name;
  OptionType type;
  double default_value = 0;
  std::vector<std::string> choices = {};
};

class RNNTLAB_API OperationInfo {
 public:
  /// N is added to the sizes, and the tensors "weights", "costs" and "statuses", each of N, to every layout.
  OperationInfo(std::string own_name, std::vector<SizeInfo> own_sizes, std::vector<TensorInfo> own_tensors,
                std::vector<LayoutInfo> own_layouts, std::vector<OptionInfo> own_options);

  std::string name;
  std::vector<SizeInfo> sizes;
  std::vector<TensorInfo> tensors;
  std::vector<LayoutInfo> layouts;
  std::vector<OptionInfo> options;
  /// Numbers that only an alignment takes. They are no part of a case, and no plugin sees them.
  std::vector<OptionInfo> alignment_options;

  /// The fewest frames that an utterance may have. It is 0 if the operation has an empty path.
  int fewest_frames = 1;

  /// Optional. Gives values to the sizes that neither a tensor nor the caller has settled.
  std::function<void(Call&)> complete;
  /// Optional. Checks what the description cannot say, once the sizes are known to be in range. Reads no buffer.
  std::function<Status(const Call&)> check;
};

/// The place of the entry with this name, or -1.
template <class Entry>
int index_named(const std::vector<Entry>& entries, std::string_view name) {
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].name == name) return static_cast<int>(i);
  }
  return -1;
}

}  // namespace rnntlab::api

template <>
inline constexpr std::array<std::string_view, 5> rnntlab::kNames<rnntlab::api::DataType>{"f32", "f16", "bf16", "int32",
                                                                                         "int64"};
