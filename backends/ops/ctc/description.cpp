#include "ops/ctc/description.hpp"

#include "api/refusals.hpp"
#include "api/registry.hpp"
#include "batch/kernel.hpp"
#include "ops/ctc/aligner.hpp"

namespace rnntlab::core {
namespace {

Status check(const api::Call& call) {
  return first_failure({check_whole_lattices(call), check_blank(call), check_ctc_strides(call, "scores", "V"),
                        check_wildcard(call.option("wildcard"), call.size("V"))});
}

const api::OperationInfo& describe() {
  static const api::OperationInfo operation = [] {
    using enum api::Elements;
    const auto detail = [](const char* name, api::Elements elements) {
      return api::TensorInfo{name, elements, api::Gradient::kNone, api::Role::kAlignmentDetail};
    };
    api::OperationInfo info = describe_lattice_loss("ctc", {},
                                                    {{"dense",
                                                      {{"scores", "T,N,V"},
                                                       {"labels", "N,U-1"},
                                                       {"frames", "N,U-1"},
                                                       {"ends", "N,U-1"},
                                                       {"confidences", "N,U-1"},
                                                       {"path", "N,T"},
                                                       {"frame_scores", "N,T"}}}},
                                                    {{"norm_by_times", api::OptionType::kFlag}},
                                                    {detail("ends", kInt32), detail("confidences", kFloat32),
                                                     detail("path", kInt32), detail("frame_scores", kFloat32)});
    info.alignment_options = {{"wildcard", api::OptionType::kInteger, Wildcard::kNone},
                              {"wildcard_log_prob", api::OptionType::kLogProb}};
    info.fewest_frames = kFewestCtcFrames;
    info.check = check;
    return info;
  }();
  return operation;
}

Count workspace_size(DeviceKind device, const CtcProblem& problem, api::Pass pass) {
  Arena arena(nullptr);
  if (pass == api::Pass::kAlign) {
    static_cast<void>(CtcAligner<LogScore>(problem, device, arena));
  } else {
    static_cast<void>(CtcWorkspace(problem, device, arena));
  }
  return arena.size();
}

const api::Registration registration(2, describe, [] {
  return core::make_kernels_of<decode_ctc_call, workspace_size, run_ctc>(
      describe(), {"input", "blank", "clamp", "zero_infinity", "norm_by_times"}, kStrides, 0);
});

}  // namespace

void run_ctc([[maybe_unused]] DeviceKind device, const CtcProblem& problem, api::Pass pass) {
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) return run_ctc_on_gpu(problem, pass);
#endif
  run_ctc_on_cpu(problem, pass);
}

CtcProblem decode_ctc_call(const api::Call& call, api::Pass pass) {
  CtcProblem problem{decode_lattice_call(call, pass), ctc_rows_of(call, "scores"), call.option("norm_by_times") != 0};
  if (pass != api::Pass::kAlign) return problem;
  problem.wildcard = {static_cast<std::int32_t>(call.option("wildcard")),
                      static_cast<float>(call.option("wildcard_log_prob"))};
  problem.spans.ends = static_cast<std::int32_t*>(call.tensor("ends").data);
  problem.spans.confidences = static_cast<float*>(call.tensor("confidences").data);
  problem.spans.path = static_cast<std::int32_t*>(call.tensor("path").data);
  problem.spans.frame_scores = static_cast<float*>(call.tensor("frame_scores").data);
  return problem;
}

CtcRows ctc_rows_of(const api::Call& call, std::string_view tensor) {
  const api::Extents strides = call.strides(api::index_named(call.operation().tensors, tensor));
  return {strides[1], strides[0]};
}

Status check_ctc_strides(const api::Call& call, std::string_view tensor, std::string_view width) {
  const std::int64_t stride = call.strides(api::index_named(call.operation().tensors, tensor))[2];
  if (call.size(width) > 1 && stride != 1) return invalid(tensor, fmt::format("a stride of 1 along {}", width), stride);
  return check_ctc_rows(ctc_rows_of(call, tensor), call.size("N"), call.size("T"), call.size(width));
}

Status check_wildcard(double label, std::int64_t first_free) {
  if (label == Wildcard::kNone ||
      (label >= static_cast<double>(first_free) && label <= static_cast<double>(kMaxExtent)))
    return {};
  return invalid("wildcard", fmt::format("a label that is no class, from {} to {}", first_free, kMaxExtent), label);
}

Status check_spans(const TokenSpans& spans, bool has_labels) {
  const bool needs_ends = wants_more_than_ends(spans);
  return first_failure({check_pointer("ends", spans.ends, sizeof(std::int32_t), has_labels && needs_ends),
                        check_pointer("confidences", spans.confidences, sizeof(float), false),
                        check_pointer("path", spans.path, sizeof(std::int32_t), false),
                        check_pointer("frame_scores", spans.frame_scores, sizeof(float), false)});
}

Status check_ctc_rows(CtcRows rows, std::int64_t utterances, std::int64_t frames, std::int64_t classes) {
  const auto is_apart = [&](std::int64_t inner, std::int64_t inner_count, std::int64_t outer,
                            std::int64_t outer_count) {
    if (inner < 0 || outer < 0 || inner > kMaxElements / inner_count || outer > kMaxElements / outer_count)
      return false;
    return (inner_count == 1 || inner >= classes) && (outer_count == 1 || outer >= (inner_count - 1) * inner + classes);
  };
  if (is_apart(rows.utterance_stride, utterances, rows.frame_stride, frames) ||
      is_apart(rows.frame_stride, frames, rows.utterance_stride, utterances)) {
    return {};
  }
  return invalid("strides", fmt::format("steps that keep rows of {} apart", classes),
                 fmt::format("{} by utterance and {} by frame", rows.utterance_stride, rows.frame_stride));
}

}  // namespace rnntlab::core
