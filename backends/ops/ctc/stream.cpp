#include "rnntlab/ctc_stream.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "api/registry.hpp"
#include "api/sized.hpp"
#include "batch/rules.hpp"
#include "ops/ctc/aligner.hpp"
#include "ops/ctc/description.hpp"

namespace rnntlab {
namespace {

using core::check_pointer;
using core::check_range;
using core::first_failure;
using core::invalid;

/// The labels, and then the blank.
std::vector<std::int32_t> ids_of(const CtcStreamOptions& options) {
  std::vector<std::int32_t> ids(options.labels.begin(), options.labels.end());
  ids.push_back(options.blank);
  return ids;
}

/// Numbers the distinct ids in the order in which they first come.
struct DistinctIds {
  std::vector<std::int32_t> numbers;      ///< For each slot.
  std::vector<std::int32_t> first_slots;  ///< For each number.

  explicit DistinctIds(const std::vector<std::int32_t>& ids) {
    std::map<std::int32_t, std::int32_t> known;
    for (const std::int32_t id : ids) {
      const auto [entry, is_new] = known.try_emplace(id, static_cast<std::int32_t>(known.size()));
      if (is_new) first_slots.push_back(static_cast<std::int32_t>(numbers.size()));
      numbers.push_back(entry->second);
    }
  }
};

/// A stream is a batch of one, whose lengths and labels the scorer keeps in the workspace itself.
struct Arrays {
  core::CtcProblem problem;
  core::Arena arena;
  core::CtcAligner<core::BestAndSum> aligner;
  std::int32_t* lengths;  ///< Of frames, then of labels.
  std::int32_t* labels;
  std::int32_t* columns;
  int kept_ids;  ///< 0 for a stream without spans.
  std::int32_t* kept_columns;
  std::int32_t* first_slots;
  float* kept_scores;

  Arrays(const CtcStreamOptions& options, bool keeps_scores, void* memory)
      : problem(describe(options)),
        arena(memory),
        aligner(problem, options.device, arena),
        lengths(arena.take<std::int32_t>(2)),
        labels(arena.take<std::int32_t>(problem.columns)),
        columns(arena.take<std::int32_t>(problem.columns)),
        kept_ids(keeps_scores ? static_cast<int>(DistinctIds(ids_of(options)).first_slots.size()) : 0),
        kept_columns(arena.take<std::int32_t>(keeps_scores ? problem.columns : 0)),
        first_slots(arena.take<std::int32_t>(kept_ids)),
        kept_scores(arena.take<float>(problem.frames * kept_ids)) {
    problem.frame_lengths.data = lengths;
    problem.label_lengths.data = memory == nullptr ? nullptr : lengths + 1;
    problem.labels.data = labels;
  }

  static core::CtcProblem describe(const CtcStreamOptions& options) {
    core::CtcProblem problem;
    problem.input = options.input;
    problem.utterances = 1;
    problem.frames = options.max_frames;
    problem.columns = std::ssize(options.labels) + 1;
    problem.classes = kMaxExtent;  // Ids are checked against each chunk, on the host.
    problem.blank = options.blank;
    problem.wildcard = options.wildcard;
    return problem;
  }
};

Status check_sizes(const CtcStreamOptions& options) {
  return first_failure({check_range("max_frames", options.max_frames, core::kFewestCtcFrames, kMaxExtent),
                        check_range("labels.size()", std::ssize(options.labels), 0, kMaxExtent - 1)});
}

Status check_labels(const CtcStreamOptions& options) {
  for (std::size_t u = 0; u < options.labels.size(); ++u) {
    const std::int32_t label = options.labels[u];
    if (core::is_legal_label(label, kMaxExtent + 1, options.blank)) continue;
    return invalid(fmt::format("labels[{}]", u), fmt::format("an id other than the blank, {}", options.blank), label);
  }
  if (!(options.wildcard.log_prob <= 0 && options.wildcard.log_prob >= -FLT_MAX))
    return invalid("wildcard_log_prob", "a finite number, 0 or less", options.wildcard.log_prob);
  return first_failure({check_range("blank", options.blank, 0, kMaxExtent - 1),
                        core::check_wildcard(options.wildcard.label, std::int64_t{options.blank} + 1)});
}

Status check_matrix(const ScoreChunk& chunk) {
  Status status = first_failure({core::check_known("chunk.element_type", chunk.element_type),
                                 check_range("chunk.rows", chunk.rows, 0, kMaxExtent),
                                 check_range("chunk.columns", chunk.columns, 1, kMaxExtent),
                                 check_range("chunk.row_stride", chunk.stride(), chunk.columns, std::int64_t{1} << 32),
                                 check_pointer("chunk.data", chunk.data, size_of(chunk.element_type), true)});
  for (std::size_t i = 0; status.ok() && i < chunk.column_map.size(); ++i) {
    if (chunk.column_map[i] >= 0 && chunk.column_map[i] < chunk.columns) continue;
    status = {StatusCode::kInvalidArgument,
              fmt::format("chunk.column_map: id {} maps to column {}, and the matrix has {}", i + 1,
                          chunk.column_map[i], chunk.columns)};
  }
  return status;
}

Status find_columns(const ScoreChunk& chunk, const std::vector<std::int32_t>& ids, std::int32_t wildcard,
                    std::vector<std::int32_t>& columns) {
  const bool mapped = !chunk.column_map.empty();
  const std::int64_t lowest = mapped ? 1 : 0;
  const std::int64_t highest = mapped ? std::ssize(chunk.column_map) : chunk.columns - 1;
  if (Status status = core::check_wildcard(wildcard, highest + 1); !status.ok()) return status;
  for (const std::int32_t id : ids) {
    if (id != wildcard && (id < lowest || id > highest)) {
      return {StatusCode::kInvalidArgument,
              fmt::format("chunk: {} ids {} to {}, and the utterance has id {}",
                          mapped ? "its map has" : "its columns are", lowest, highest, id)};
    }
    columns.push_back(id == wildcard ? core::kWildcardColumn : mapped ? chunk.column_map[id - 1] : id);
  }
  return {};
}

core::CtcAlignerSteps<core::BestAndSum> steps_on([[maybe_unused]] DeviceKind device) {
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) return core::cuda_stream_steps();
#endif
  return core::cpu_stream_steps();
}

Status not_started() { return {StatusCode::kInvalidArgument, "the stream has not been started"}; }

}  // namespace

struct CtcStream::State {
  State(const CtcStreamOptions& options, bool keeps_scores)
      : arrays(options, keeps_scores, options.workspace),
        steps(steps_on(options.device)),
        device(options.device),
        stream(options.stream),
        ids(ids_of(options)) {
    upload(arrays.labels, ids);
    upload_lengths(options.max_frames);
    if (!keeps_scores) return;
    DistinctIds distinct(ids);
    for (std::size_t slot = 0; slot < ids.size(); ++slot) {
      if (ids[slot] == options.wildcard.label) distinct.numbers[slot] = core::kWildcardColumn;
    }
    upload(arrays.kept_columns, distinct.numbers);
    upload(arrays.first_slots, distinct.first_slots);
  }

  void upload(std::int32_t* to, std::span<const std::int32_t> from) const {
    steps.upload(to, from.data(), from.size_bytes(), stream);
  }

  void upload_lengths(std::int64_t frames) const {
    upload(arrays.lengths, std::array{static_cast<std::int32_t>(frames), static_cast<std::int32_t>(ids.size() - 1)});
  }

  Status check_order(const ScoreChunk& chunk) const {
    if (ended)
      return invalid("chunk", fmt::format("none after the final one, which ended at frame {}", frames_taken),
                     fmt::format("one from frame {}", chunk.frame_offset));
    if (chunk.device != device) return invalid("chunk.device", name_of(device), name_of(chunk.device));
    if (chunk.frame_offset != frames_taken) {
      return invalid("chunk.frame_offset", fmt::format("{}, the next frame", frames_taken), chunk.frame_offset);
    }
    return check_range("chunk.frames_ready()", chunk.frames_ready(), 0, arrays.problem.frames);
  }

  Arrays arrays;
  core::CtcAlignerSteps<core::BestAndSum> steps;
  DeviceKind device;
  void* stream;
  std::vector<std::int32_t> ids;  ///< The labels, then the blank.
  std::vector<std::int32_t> columns;
  std::int64_t frames_taken = 0;
  bool ended = false;
};

CtcStream::CtcStream() = default;
CtcStream::~CtcStream() = default;

std::size_t CtcStream::workspace_bytes(const CtcStreamOptions& options) {
  return check_sizes(options).ok() ? Arrays(options, false, nullptr).arena.bytes() : 0;
}

std::size_t CtcStream::workspace_bytes_with_spans(const CtcStreamOptions& options) {
  return check_sizes(options).ok() ? Arrays(options, true, nullptr).arena.bytes() : 0;
}

Status CtcStream::start(const CtcStreamOptions& options) { return begin(options, false); }

Status CtcStream::start_with_spans(const CtcStreamOptions& options) { return begin(options, true); }

Status CtcStream::begin(const CtcStreamOptions& options, bool keeps_scores) {
  return core::catching([&] {
    Status status = first_failure(
        {core::check_known("device", options.device), core::check_known("input", options.input), check_sizes(options),
         check_labels(options),
         core::check_workspace(options.workspace, options.workspace_bytes,
                               keeps_scores ? workspace_bytes_with_spans(options) : workspace_bytes(options))});
    if (status.ok() && options.device == DeviceKind::kCuda) status = api::find_kernel("cuda-ctc")->availability();
    if (status.ok()) state_ = std::make_unique<State>(options, keeps_scores);
    return status;
  });
}

Status CtcStream::accept(const ScoreChunk& chunk) {
  if (!state_) return not_started();
  return core::catching([&] {
    State& state = *state_;
    std::vector<std::int32_t> columns;
    // A chunk with no rows has no columns to get wrong.
    Status status = chunk.rows == 0 ? Status{} : check_matrix(chunk);
    if (status.ok()) status = state.check_order(chunk);
    if (status.ok() && chunk.rows > 0)
      status = find_columns(chunk, state.ids, state.arrays.problem.wildcard.label, columns);
    if (!status.ok()) return status;

    if (chunk.rows > 0) {
      if (columns != state.columns) state.upload(state.arrays.columns, columns);
      state.columns = std::move(columns);
      const core::FrameRun run{chunk.data,
                               chunk.element_type,
                               {0, chunk.stride()},
                               static_cast<int>(chunk.columns),
                               static_cast<int>(chunk.frame_offset),
                               static_cast<int>(chunk.frames_ready()),
                               state.arrays.columns,
                               state.arrays.problem.wildcard};
      state.steps.advance(ctc_batch_index(state.arrays.problem), state.arrays.aligner, run, state.stream);
      state.steps.keep(run, {state.arrays.kept_scores, state.arrays.first_slots, state.arrays.kept_ids}, state.stream);
    }
    state.frames_taken = chunk.frames_ready();
    state.ended = chunk.is_final;
    return status;
  });
}

Status CtcStream::finish(float* cost, const Alignment& alignment, UtteranceStatus* status) {
  return finish(cost, alignment, {}, status);
}

Status CtcStream::finish(float* cost, const Alignment& alignment, const TokenSpans& spans, UtteranceStatus* status) {
  if (!state_) return not_started();
  return core::catching([&] {
    const State& state = *state_;
    if (!state.ended)
      return invalid("finish", "a final chunk first", fmt::format("{} frames and none", state.frames_taken));
    Status checked = first_failure({check_pointer("cost", cost, sizeof(float), true),
                                    check_pointer("status", status, sizeof(UtteranceStatus), false),
                                    core::check_alignment(alignment, state.ids.size() > 1),
                                    core::check_spans(api::sized(spans), state.ids.size() > 1)});
    const Arrays& arrays = state.arrays;
    if (checked.ok() && core::wants_more_than_ends(spans) && arrays.kept_ids == 0)
      checked = invalid("spans", "a stream that start_with_spans began", "one that start began");
    if (!checked.ok()) return checked;
    state.upload_lengths(state.frames_taken);
    const core::BatchIndex batch = ctc_batch_index(arrays.problem);
    core::CostWriter costs = core::CostWriter::of(arrays.problem);
    costs.costs = cost;
    costs.is_normalised = costs.is_normalised && arrays.problem.wildcard.label == Wildcard::kNone;
    state.steps.finish(batch, arrays.aligner, {alignment, status, spans.ends}, costs, state.stream);
    const core::FrameRun kept{arrays.kept_scores,
                              ElementType::kFloat32,
                              {0, arrays.kept_ids},
                              arrays.kept_ids,
                              0,
                              static_cast<int>(state.frames_taken),
                              arrays.kept_columns,
                              arrays.problem.wildcard};
    state.steps.describe(batch, kept, {arrays.aligner.normalisers, arrays.aligner.have_paths, state.frames_taken},
                         alignment, spans, state.stream);
    return checked;
  });
}

}  // namespace rnntlab
