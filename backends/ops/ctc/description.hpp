#pragma once

#include "batch/problem.hpp"
#include "rnntlab/ctc_stream.hpp"

// The CTC loss. docs/conventions.md defines it.
namespace rnntlab::core {

/// An utterance may have no frames. Its one path is then empty, and fits only an empty transcript.
constexpr int kFewestCtcFrames = 0;

/// Where a frame's row starts, in the scores and in their gradient.
struct CtcRows {
  std::int64_t utterance_stride;
  std::int64_t frame_stride;

  RNNTLAB_HOST_DEVICE std::int64_t start(std::int64_t n, int t) const {
    return n * utterance_stride + t * frame_stride;
  }
};

struct CtcProblem : LatticeProblem {
  CtcRows rows{};
  bool norm_by_times = false;
  TokenSpans spans = {};
  Wildcard wildcard = {};
};

CtcProblem decode_ctc_call(const api::Call& call, api::Pass pass);

/// Whether any output but the ends is wanted. Those need the ends, and the scores along the path.
inline bool wants_more_than_ends(const TokenSpans& spans) {
  return spans.confidences != nullptr || spans.path != nullptr || spans.frame_scores != nullptr;
}

Status check_spans(const TokenSpans& spans, bool has_labels);

/// `first_free` is the lowest label that is no class.
Status check_wildcard(double label, std::int64_t first_free);

/// Two rows of a gradient must not overlap: one axis has to step over the whole of the other.
Status check_ctc_rows(CtcRows rows, std::int64_t utterances, std::int64_t frames, std::int64_t classes);

// For a tensor of (T, N, width), where `width` names a size.
CtcRows ctc_rows_of(const api::Call& call, std::string_view tensor);
Status check_ctc_strides(const api::Call& call, std::string_view tensor, std::string_view width);

void run_ctc(DeviceKind device, const CtcProblem& problem, api::Pass pass);

/// A build without CUDA does not define the second.
void run_ctc_on_cpu(const CtcProblem& problem, api::Pass pass);
void run_ctc_on_gpu(const CtcProblem& problem, api::Pass pass);

}  // namespace rnntlab::core
