#include "python/native/ctc_stream.hpp"

#include <nanobind/stl/vector.h>

#include "python/native/arrays.hpp"
#include "python/native/threads.hpp"
#include "rnntlab/ctc_stream.hpp"

namespace nb = nanobind;

namespace rnntlab::python {
namespace {

/// rnntlab.torch.StreamingAligner makes every tensor, on the right device and of the right size, and keeps the
/// workspace alive.
class BoundCtcStream {
 public:
  BoundCtcStream(std::vector<std::int32_t> labels, std::int32_t blank, std::int64_t max_frames, bool logits,
                 bool on_gpu, std::int32_t wildcard, float wildcard_log_prob)
      : labels_(std::move(labels)),
        options_{on_gpu ? DeviceKind::kCuda : DeviceKind::kCpu, logits ? InputKind::kLogits : InputKind::kLogProbs,
                 max_frames, labels_, blank} {
    options_.wildcard = {wildcard, wildcard_log_prob};
  }

  std::size_t workspace_bytes() const { return CtcStream::workspace_bytes_with_spans(options_); }

  void start(const Array& workspace, std::uintptr_t stream) {
    options_.workspace = workspace.data();
    options_.workspace_bytes = workspace.nbytes();
    options_.stream =
        reinterpret_cast<void*>(stream);  // NOLINT(performance-no-int-to-ptr): Python has only the number.
    require(stream_.start_with_spans(options_));
  }

  /// The scores are a contiguous matrix.
  void accept(const Array& scores, std::int64_t frame_offset, bool is_final, int threads) {
    const ScoreChunk chunk{scores.data(),
                           options_.device,
                           static_cast<ElementType>(type_of("scores", scores)),
                           scores.shape_ptr()[0],
                           scores.shape_ptr()[1],
                           0,
                           frame_offset,
                           is_final};
    const nb::gil_scoped_release released;
    const Threads limit(threads);
    require(stream_.accept(chunk));
  }

  void finish(const Array& totals, const Array& starts, const Array& ends, const Array& confidences, const Array& path,
              const Array& frame_scores) {
    const auto integers = [](const Array& array) { return static_cast<std::int32_t*>(array.data()); };
    const auto floats = [](const Array& array) { return static_cast<float*>(array.data()); };
    const TokenSpans spans{.ends = integers(ends),
                           .confidences = floats(confidences),
                           .path = integers(path),
                           .frame_scores = floats(frame_scores)};
    require(stream_.finish(floats(totals), {integers(starts), floats(totals) + 1}, spans, nullptr));
  }

 private:
  std::vector<std::int32_t> labels_;
  CtcStreamOptions options_;
  CtcStream stream_;
};

}  // namespace

void bind_ctc_stream(nb::module_& module) {
  nb::class_<BoundCtcStream>(module, "CtcStream")
      .def(nb::init<std::vector<std::int32_t>, std::int32_t, std::int64_t, bool, bool, std::int32_t, float>())
      .def("workspace_bytes", &BoundCtcStream::workspace_bytes)
      .def("start", &BoundCtcStream::start)
      .def("accept", &BoundCtcStream::accept)
      .def("finish", &BoundCtcStream::finish);
}

}  // namespace rnntlab::python
