// The loss library for Python. Tensors arrive as DLPack capsules, so this links to no framework.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>
#include <optional>
#include <stdexcept>

#include "rnntlab/registry.hpp"
#include "rnntlab/rnntlab.h"

namespace nb = nanobind;

namespace rnntlab {
namespace {

using Tensor = nb::ndarray<>;

void require(const Status& status) {
  if (status.ok()) return;
  if (status.code == StatusCode::kInvalidArgument) throw nb::value_error(status.message.c_str());
  throw std::runtime_error(status.message);
}

IndexArray indices(const Tensor& tensor) {
  return {tensor.size() == 0 ? nullptr : tensor.data(), tensor.itemsize() == 4 ? IndexType::kInt32 : IndexType::kInt64};
}

template <class Element>
Element* data_of(const Tensor& tensor) {
  return static_cast<Element*>(tensor.data());
}

/// One batch on its backend. The Python side has checked the tensors' types, shapes and devices.
class Call {
 public:
  /// CTC scores are (T,N,V). Two-dimensional scores are packed, and then `max_labels` bounds the label lengths.
  Call(const Tensor& scores, const Tensor& labels, const Tensor& frame_lengths, const Tensor& label_lengths,
       bool logits, std::int64_t blank, std::int64_t max_labels, std::uintptr_t stream)
      : inputs_{scores, labels, frame_lengths, label_lengths} {
    const auto extent = [&](std::size_t axis) { return static_cast<std::int64_t>(scores.shape(axis)); };
    const bool is_bfloat = scores.dtype().code == static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
    problem_.input = logits ? InputKind::kLogits : InputKind::kLogProbs;
    problem_.element_type = scores.itemsize() == 4 ? ElementType::kFloat32
                            : is_bfloat            ? ElementType::kBFloat16
                                                   : ElementType::kFloat16;
    problem_.utterances = static_cast<std::int64_t>(frame_lengths.size());
    problem_.columns = max_labels + 1;
    problem_.classes = extent(scores.ndim() - 1);
    problem_.blank = blank;
    std::string name = scores.device_type() == nb::device::cpu::value ? "cpu-" : "cuda-";
    if (scores.ndim() == 2) {
      name += "compact";
      problem_.layout = Layout::kCompact;
      problem_.frames = std::min(extent(0), kMaxExtent);
      problem_.packed_cells = extent(0);
      problem_.packed_labels = static_cast<std::int64_t>(labels.size());
    } else if (scores.ndim() == 3) {
      name += "ctc";
      problem_.operation = Operation::kCtc;
      problem_.frames = extent(0);
      problem_.strides = {scores.stride(1), scores.stride(0), 0};
    } else {
      name += "dense";
      problem_.frames = extent(1);
    }
    problem_.scores = scores.data();
    problem_.labels = indices(labels);
    problem_.frame_lengths = indices(frame_lengths);
    problem_.label_lengths = indices(label_lengths);
    problem_.stream =
        reinterpret_cast<void*>(stream);  // NOLINT(performance-no-int-to-ptr): Python has only the number.
    backend_ = find_backend(name);
    require(backend_->supports(problem_));
  }

  std::size_t workspace_bytes() const { return backend_->workspace_bytes(problem_); }
  std::size_t alignment_workspace_bytes() const { return backend_->alignment_workspace_bytes(problem_); }

  void forward(const Tensor& workspace, const Tensor& costs, const std::optional<Tensor>& statuses, bool zero_infinity,
               bool for_backward) const {
    Problem problem = with(workspace);
    problem.costs = data_of<float>(costs);
    if (statuses) problem.statuses = data_of<UtteranceStatus>(*statuses);
    problem.zero_infinity = zero_infinity;
    Tape tape;
    const nb::gil_scoped_release released;
    require(for_backward ? backend_->forward(problem, tape) : backend_->run(problem));
  }

  void backward(const Tensor& workspace, const Tensor& weights, const Tensor& gradients, float fastemit_lambda,
                float clamp, bool norm_by_times) const {
    Problem problem = with(workspace);
    problem.fastemit_lambda = fastemit_lambda;
    problem.clamp = clamp;
    problem.norm_by_times = norm_by_times;
    Tape tape(*backend_, problem);
    const nb::gil_scoped_release released;
    require(backend_->backward(tape, data_of<float>(weights), gradients.data(), problem.stream));
  }

  void align(const Tensor& workspace, const Tensor& frames, const Tensor& path_scores, const Tensor& statuses) const {
    Problem problem = with(workspace);
    problem.statuses = data_of<UtteranceStatus>(statuses);
    const nb::gil_scoped_release released;
    require(backend_->align(problem, {data_of<std::int32_t>(frames), data_of<float>(path_scores)}));
  }

 private:
  Problem with(const Tensor& workspace) const {
    Problem problem = problem_;
    problem.workspace = workspace.data();
    problem.workspace_bytes = workspace.nbytes();
    return problem;
  }

  std::array<Tensor, 4> inputs_;  ///< They may be copies that nothing else keeps alive.
  const Backend* backend_ = nullptr;
  Problem problem_;
};

}  // namespace
}  // namespace rnntlab

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it.
NB_MODULE(_losses, module) {
  using rnntlab::Call;
  using Given = const rnntlab::Tensor&;
  module.attr("version") = rnntlab_version();
  module.attr("BAD_LENGTH") = static_cast<int>(RNNTLAB_UTTERANCE_BAD_LENGTH);
  module.attr("BAD_LABEL") = static_cast<int>(RNNTLAB_UTTERANCE_BAD_LABEL);
  nb::class_<Call>(module, "Call")
      .def(nb::init<Given, Given, Given, Given, bool, std::int64_t, std::int64_t, std::uintptr_t>())
      .def("workspace_bytes", &Call::workspace_bytes)
      .def("alignment_workspace_bytes", &Call::alignment_workspace_bytes)
      .def("forward", &Call::forward, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("backward", &Call::backward)
      .def("align", &Call::align);
}
