#include "core/validation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <tuple>

#include "core/names.hpp"

namespace rnntlab::core {
namespace {

// Far beyond any memory, and low enough that no size in bytes overflows.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 52;

template <class Value>
Status invalid(std::string_view argument, std::string_view expected, const Value& got) {
  return {StatusCode::kInvalidArgument, fmt::format("{}: expected {}, got {}", argument, expected, got)};
}

Status check_range(std::string_view argument, std::int64_t value, std::int64_t lowest, std::int64_t highest) {
  if (value >= lowest && value <= highest) return {};
  return invalid(argument, fmt::format("{} to {}", lowest, highest), value);
}

Status check_non_negative(std::string_view argument, float value) {
  return std::isfinite(value) && value >= 0 ? Status{} : invalid(argument, "a finite number, 0 or more", value);
}

template <class Enum>
Status check_known(std::string_view argument, Enum value) {
  return check_range(argument, static_cast<std::int64_t>(value), 0, static_cast<std::int64_t>(kNames<Enum>.size()) - 1);
}

Status check_pointer(std::string_view argument, const void* pointer, std::size_t alignment, bool required) {
  if (pointer == nullptr) return required ? invalid(argument, "a buffer", "null") : Status{};
  if (reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0) return {};
  return invalid(argument, fmt::format("an address that is a multiple of {}", alignment), pointer);
}

Status check_indices(std::string_view argument, IndexArray array, bool required) {
  return check_pointer(argument, array.data, array.type == IndexType::kInt32 ? 4 : 8, required);
}

Status first_failure(std::initializer_list<Status> statuses) {
  const auto* failure = std::find_if(statuses.begin(), statuses.end(), [](const Status& s) { return !s.ok(); });
  return failure == statuses.end() ? Status{} : *failure;
}

bool is_contiguous(const Problem& problem) {
  const Strides& strides = problem.strides;
  const std::int64_t row = problem.row_width();
  return (strides.utterance == 0 && strides.frame == 0 && strides.column == 0) ||
         (strides.column == row && strides.frame == problem.columns * row && strides.utterance % strides.frame == 0 &&
          strides.utterance / strides.frame == problem.frames);
}

template <class Enum>
Status check_offered(const std::vector<Enum>& offered, Enum wanted, std::string_view what) {
  if (std::find(offered.begin(), offered.end(), wanted) != offered.end()) return {};
  return {StatusCode::kUnsupported, fmt::format("does not take {} {}", name_of(wanted), what)};
}

}  // namespace

Status check_description(const Problem& problem) {
  const bool gathered = is_gathered(problem.layout);
  const bool packed = is_packed(problem.layout);
  Status status = first_failure({
      check_known("operation", problem.operation),
      check_known("layout", problem.layout),
      check_known("input", problem.input),
      check_known("element_type", problem.element_type),
      check_known("labels.type", problem.labels.type),
      check_known("frame_lengths.type", problem.frame_lengths.type),
      check_known("label_lengths.type", problem.label_lengths.type),
      check_range("utterances", problem.utterances, 1, kMaxExtent),
      check_range("frames", problem.frames, 1, kMaxExtent),
      check_range("columns", problem.columns, 1, kMaxExtent),
      gathered ? Status{} : check_range("classes", problem.classes, 1, kMaxExtent),
      packed ? check_range("packed_cells", problem.packed_cells, 1, kMaxElements) : Status{},
      packed ? check_range("packed_labels", problem.packed_labels, 0, kMaxElements) : Status{},
      check_non_negative("fastemit_lambda", problem.fastemit_lambda),
      check_non_negative("clamp", problem.clamp),
  });
  if (!status.ok()) return status;

  const auto real = [](std::int64_t extent) { return static_cast<double>(extent); };
  const double cells =
      packed ? real(problem.packed_cells) : real(problem.utterances) * real(problem.frames) * real(problem.columns);
  const double elements =
      std::max(cells * real(problem.row_width()), real(problem.utterances) * real(problem.frames + problem.columns));
  if (elements > real(kMaxElements)) return invalid("scores", "at most 2^52 elements", elements);
  return gathered ? Status{} : check_range("blank", problem.blank, 0, problem.classes - 1);
}

Status check_against(const BackendInfo& info, const Problem& problem) {
  Status status = first_failure({
      check_offered({info.operation}, problem.operation, "problems"),
      check_offered(info.layouts, problem.layout, "scores"),
      check_offered(info.inputs, problem.input, "input"),
      check_offered(info.element_types, problem.element_type, "scores"),
  });
  if (!status.ok()) return status;

  const bool wide_indices = problem.labels.type == IndexType::kInt64 ||
                            problem.frame_lengths.type == IndexType::kInt64 ||
                            problem.label_lengths.type == IndexType::kInt64;
  const bool unaligned = reinterpret_cast<std::uintptr_t>(problem.scores) % 16 != 0 ||
                         reinterpret_cast<std::uintptr_t>(problem.gradients) % 16 != 0;
  for (const auto& [needed, feature, what] : {
           std::tuple{problem.fastemit_lambda != 0, kFastEmit, "fastemit_lambda"},
           std::tuple{problem.weights != nullptr, kWeights, "weights"},
           std::tuple{problem.clamp != 0, kClamp, "clamp"},
           std::tuple{problem.zero_infinity, kZeroInfinity, "zero_infinity"},
           std::tuple{problem.gradients != nullptr && problem.gradients == problem.scores, kInPlace,
                      "gradients in place"},
           std::tuple{problem.norm_by_times, kNormByTimes, "norm_by_times"},
           std::tuple{!is_contiguous(problem), kStrides, "scores with other strides"},
           std::tuple{wide_indices, kInt64Indices, "int64 labels or lengths"},
           std::tuple{unaligned, kUnalignedScores, "scores off a 16-byte boundary"},
       }) {
    if (needed && !info.has(feature)) return {StatusCode::kUnsupported, fmt::format("does not take {}", what)};
  }
  return {};
}

Status check_buffers(const Problem& problem, std::size_t workspace_bytes) {
  const bool has_labels =
      !is_gathered(problem.layout) && (is_packed(problem.layout) ? problem.packed_labels > 0 : problem.columns > 1);
  return first_failure({
      check_pointer("scores", problem.scores, size_of(problem.element_type), true),
      check_pointer("gradients", problem.gradients, size_of(problem.element_type), false),
      check_indices("labels", problem.labels, has_labels),
      check_indices("frame_lengths", problem.frame_lengths, true),
      check_indices("label_lengths", problem.label_lengths, true),
      check_pointer("weights", problem.weights, sizeof(float), false),
      check_pointer("costs", problem.costs, sizeof(float), true),
      check_pointer("statuses", problem.statuses, sizeof(UtteranceStatus), false),
      check_pointer("workspace", problem.workspace, 1, workspace_bytes > 0),
      problem.workspace_bytes >= workspace_bytes
          ? Status{}
          : invalid("workspace_bytes", fmt::format("at least {}", workspace_bytes), problem.workspace_bytes),
  });
}

}  // namespace rnntlab::core
