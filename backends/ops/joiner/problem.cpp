#include "ops/joiner/problem.hpp"

#include <cmath>

#include "api/refusals.hpp"

namespace rnntlab::joiner {
namespace {

using core::check_pointer;
using core::check_range;

Status check_below(std::string_view argument, float value, float limit) {
  if (value >= 0 && value < limit) return {};
  return core::invalid(argument, std::isinf(limit) ? "a finite number, 0 or more" : "at least 0 and less than 1",
                       value);
}

Status check_indices(std::string_view argument, IndexArray array, bool required) {
  return check_pointer(argument, array.data, array.type == IndexType::kInt32 ? 4 : 8, required);
}

/// The limit is far beyond any memory, and low enough that no size in bytes overflows.
Status check_elements(std::string_view argument, std::initializer_list<std::int64_t> extents) {
  double elements = 1;
  for (const std::int64_t extent : extents) elements *= static_cast<double>(extent);
  return elements <= 0x1p44 ? Status{} : core::invalid(argument, "at most 2^44 elements", elements);
}

}  // namespace

Status check_description(const Problem& problem) {
  Status status = core::first_failure({
      check_range("utterances", problem.utterances, 1, kMaxExtent),
      check_range("frames", problem.frames, 1, kMaxExtent),
      check_range("columns", problem.columns, 1, kMaxExtent),
      check_range("hidden_size", problem.hidden_size, 1, kMaxExtent),
      check_range("classes", problem.classes, 1, kMaxExtent),
  });
  if (!status.ok()) return status;
  return core::first_failure({
      check_elements("lattice", {problem.utterances, problem.frames, problem.columns}),
      check_elements("encoder", {problem.utterances, problem.frames, problem.hidden_size}),
      check_elements("predictor", {problem.utterances, problem.columns, problem.hidden_size}),
      check_elements("weight", {problem.classes, problem.hidden_size}),
      core::check_known("element_type", problem.element_type),
      core::check_known("labels.type", problem.labels.type),
      core::check_known("frame_lengths.type", problem.frame_lengths.type),
      core::check_known("label_lengths.type", problem.label_lengths.type),
      check_range("activation", static_cast<int>(problem.activation), 0, static_cast<int>(Activation::kIdentity)),
      check_variant(problem.variant, problem.tokens(), problem.blank, InputKind::kLogits),
      check_range("ranges' width", problem.range_width, 0, problem.columns),
      problem.range_width > 0 && !problem.variant.durations.empty()
          ? core::invalid("ranges", "no durations beside them", "some")
          : Status{},
      check_range("max_chunk_rows", problem.max_chunk_rows, 1, kMaxChunkRows),
      check_below("dropout", problem.dropout, 1),
      check_below("tolerance", problem.tolerance.value_or(0), 1),
      check_below("fastemit_lambda", problem.fastemit_lambda, INFINITY),
      check_below("clamp", problem.clamp, INFINITY),
  });
}

Status check_buffers(const Problem& problem, Pass pass, const core::Count& workspace_size) {
  const bool forward = pass != Pass::kBackward;
  const std::size_t element = size_of(problem.element_type);
  const std::size_t parameter = size_of(problem.parameter_type());
  const std::size_t parameter_gradient = size_of(problem.parameter_gradient_type());
  return core::first_failure({
      check_pointer("encoder", problem.encoder, element, true),
      check_pointer("predictor", problem.predictor, element, true),
      check_pointer("weight", problem.weight, parameter, forward),
      check_pointer("bias", problem.bias, parameter, false),
      check_indices("labels", problem.labels, forward && problem.columns > 1),
      check_indices("frame_lengths", problem.frame_lengths, forward),
      check_indices("label_lengths", problem.label_lengths, forward),
      check_indices("ranges", problem.ranges, forward && problem.range_width > 0),
      check_pointer("seed", problem.seed, sizeof(std::uint64_t), forward && problem.dropout > 0),
      check_pointer("weights", problem.weights, sizeof(float), false),
      check_pointer("costs", problem.costs, sizeof(float), forward),
      check_pointer("statuses", problem.statuses, sizeof(UtteranceStatus), false),
      check_pointer("cell_counts", problem.cell_counts, alignof(CellCounts), false),
      check_pointer("encoder_gradient", problem.encoder_gradient, element, false),
      check_pointer("predictor_gradient", problem.predictor_gradient, element, false),
      check_pointer("weight_gradient", problem.weight_gradient, parameter_gradient, false),
      check_pointer("bias_gradient", problem.bias_gradient, parameter_gradient, false),
      core::check_workspace(problem.workspace, problem.workspace_bytes, workspace_size.value()),
  });
}

}  // namespace rnntlab::joiner
