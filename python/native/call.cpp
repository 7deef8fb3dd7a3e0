// An operation's passes on PyTorch's tensors: allocates what a pass writes, and runs it on the current stream.
#include "python/native/call.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "api/transcript_check.hpp"
#include "python/native/options.hpp"
#include "python/native/torch.hpp"
#include "python/native/turn.hpp"

namespace nb = nanobind;

namespace rnntlab::python {
namespace {

using api::Pass;
using api::Role;

/// The library places its arrays by the workspace's address modulo this.
constexpr std::uintptr_t kWorkspaceAlignment = 16;

/// One pass, with its tensors. It keeps them alive, because some are copies that nothing else holds.
class BoundPass {
 public:
  struct Input {
    std::size_t index;  ///< Among the operation's tensors.
    Tensor tensor;      ///< In a form that the kernels read.
  };

  /// `tensors` starts with the inputs that the layout has, in the operation's order.
  BoundPass(api::Call with_options, const nb::tuple& tensors, nb::handle takes_strides)
      : call(std::move(with_options)) {
    inputs.reserve(infos().size());
    arrays_.reserve(3 * infos().size());
    std::vector<std::size_t> to_copy;
    for (std::size_t i = 0; i < infos().size(); ++i) {
      if (!api::is_input(infos()[i].role) || call.rank(i) == 0) continue;
      const nb::object given = tensors[inputs.size()];
      bind(infos()[i].name, given);
      if (!is_contiguous(given) && !nb::cast<bool>(takes_strides(given))) {
        call.tensor_at(i).strides = {};
        to_copy.push_back(inputs.size());
      }
      inputs.push_back({i, given});
    }
    call.complete();
    kernel = &kernel_for(call, device_of(first()));
    // A view can be past every limit and take no memory, so nothing is copied before this.
    require(kernel->supports(call));
    for (const std::size_t place : to_copy) {
      Input& input = inputs[place];
      input.tensor = contiguous(input.tensor);
      bind(infos()[input.index].name, input.tensor);
    }
  }

  const std::vector<api::TensorInfo>& infos() const { return call.operation().tensors; }
  const Array& first() const { return arrays_.front(); }

  const Array& keep(std::string_view name, nb::handle tensor) {
    const Array& array = arrays_.emplace_back(array_of(tensor));
    if (array.device_type() != first().device_type() || array.device_id() != first().device_id()) {
      throw api::BadArgument(std::string(name) + ": is not on the device of the other tensors");
    }
    return array;
  }

  const Array& bind(std::string_view name, nb::handle tensor) {
    const Array& array = keep(name, tensor);
    api::Tensor bound{type_of(name, array), array.data()};
    std::copy_n(array.stride_ptr(), std::min<std::size_t>(array.ndim(), api::kMaxRank), bound.strides.begin());
    call.bind(name, bound, {array.shape_ptr(), array.ndim()});
    return array;
  }

  Tensor add_output(std::size_t index) {
    const api::Extents extents = call.shape(index);
    const auto rank = static_cast<std::size_t>(call.rank(index));
    Tensor output = empty(inputs.front().tensor, {extents.data(), rank}, call.tensor_at(index).type);
    call.tensor_at(index).data = keep(infos()[index].name, output).data();
    return output;
  }

  const Array& bind_workspace(nb::handle workspace) {
    const Array& memory = keep("workspace", workspace);
    call.workspace = memory.data();
    call.workspace_bytes = memory.nbytes();
    return memory;
  }

  void run(Pass pass) const {
    const nb::gil_scoped_release released;
    // A backward may use the workspace as scratch, and two threads may run backwards of one retained graph.
    const std::optional<Turn> turn = pass == Pass::kBackward ? std::make_optional<Turn>(call.workspace) : std::nullopt;
    require(kernel->run(call, pass));
  }

  api::Call call;
  const api::Kernel* kernel;
  std::vector<Input> inputs;

 private:
  std::vector<Array> arrays_;
};

/// An operation with its options. It holds none of a batch's memory, so autograd may keep it for the backward.
class Call {
 public:
  /// `takes_strides` says of an input that is not contiguous whether the kernels read it where it lies.
  Call(std::string_view operation, const nb::dict& options, nb::object takes_strides)
      : call_(call_with(operation, options)), takes_strides_(std::move(takes_strides)) {}

  /// Any pass but the backward. Returns its outputs, and then its workspace, which has the size given unless that is 0.
  /// It waits for nothing. With `check`, `finds_fault` has an answer afterwards.
  nb::tuple run(Pass pass, const nb::tuple& inputs, bool check, std::size_t workspace_bytes) {
    BoundPass bound(call_, inputs, takes_strides_);
    nb::list results;
    const auto add_outputs = [&](auto is_wanted) {
      for (std::size_t i = 0; i < bound.infos().size(); ++i) {
        if (is_wanted(bound.infos()[i].role)) results.append(bound.add_output(i));
      }
    };
    if (pass == Pass::kAlign) {
      add_outputs(api::is_of_alignment);
    } else {
      add_outputs([](Role role) { return role == Role::kCosts; });
      add_outputs([](Role role) { return role == Role::kReport; });
    }
    const Tensor workspace =
        empty_bytes(bound.inputs.front().tensor,
                    workspace_bytes > 0 ? workspace_bytes : bound.kernel->workspace_bytes(bound.call, pass));
    bound.bind_workspace(workspace);
    results.append(workspace);

    const DeviceScope scope(bound.first());
    bound.call.stream = scope.stream();
    // A check's answer takes a wait for the GPU, which a graph cannot do. A bad utterance then still gets a NaN cost.
    if (check && !scope.is_capturing()) start_check(bound);
    bound.run(pass);
    return nb::tuple(results);
  }

  /// Whether a check has begun whose answer has not been asked for.
  bool has_pending_check() const { return pending_check_ != nullptr || statuses_.is_valid(); }

  /// Whether any utterance has a bad length, label or range. It waits until the GPU has found out.
  bool finds_fault() {
    if (await_check()) found_fault_ = true;
    // Autograd may keep this call for long, and no other call could use the check's pinned memory meanwhile.
    pending_check_.reset();
    statuses_.reset();
    return found_fault_;
  }

  /// `saved` is the inputs and then the workspace. Returns a gradient for each input that is `needed`, and None for the
  /// others. With `overwrites`, the first input's gradient takes its place.
  nb::tuple backward(const nb::tuple& saved, nb::handle weights, const std::vector<bool>& needed,
                     bool overwrites) const {
    BoundPass bound(call_, saved, takes_strides_);
    restore_workspace(bound, saved[saved.size() - 1]);
    bind_weights(bound, weights);

    nb::list gradients;
    for (std::size_t i = 0; i < bound.inputs.size(); ++i) {
      const auto& [index, input] = bound.inputs[i];
      const Tensor gradient = !needed.at(i)          ? nb::none()
                              : i == 0 && overwrites ? input.attr("detach")()
                                                     : empty_like(input);
      if (needed[i]) bound.call.tensor_at(index).gradient = bound.keep("gradient", gradient).data();
      gradients.append(gradient);
    }
    const DeviceScope scope(bound.first());
    bound.call.stream = scope.stream();
    bound.run(Pass::kBackward);
    return nb::tuple(gradients);
  }

 private:
  using UtteranceStatusNumber = std::underlying_type_t<UtteranceStatus>;

  bool await_check() const {
    if (statuses_) {
      const auto statuses = nb::cast<std::vector<UtteranceStatusNumber>>(statuses_.attr("tolist")());
      return std::ranges::max(statuses) >= static_cast<UtteranceStatusNumber>(UtteranceStatus::kBadLength);
    }
    // Two threads may run one backward, and the other may let go of the check while this one waits.
    const auto check = pending_check_;
    const nb::gil_scoped_release released;
    return check != nullptr && check->finds_fault();
  }

  /// The check that runs ahead knows only padded layouts. A packed one's faults are read from the pass's statuses.
  void start_check(BoundPass& bound) {
    if (bound.call.layout().name == "compact") {
      statuses_ = bound.add_output(api::index_named(bound.infos(), "statuses"));
    } else {
      pending_check_ = std::make_shared<transcripts::PendingCheck>(device_of(bound.first()), bound.call);
    }
  }

  /// A scalar serves every utterance. So does the first element of a tensor that was expanded.
  static void bind_weights(BoundPass& bound, nb::handle weights) {
    const Array& array = bound.keep("weights", weights);
    if (array.ndim() == 0 || array.stride(0) == 0) {
      bound.call.tensor("weights") = {type_of("weights", array), array.data()};
      bound.call.weight_stride = 0;
    } else {
      bound.bind("weights", contiguous(weights));
    }
  }

  /// Saved-tensor hooks may give the workspace back in any form.
  static void restore_workspace(BoundPass& bound, nb::handle workspace) {
    const Array& memory = bound.bind_workspace(workspace);
    if (memory.dtype() != nb::dtype<std::uint8_t>()) {
      throw api::BadArgument(std::string("a saved-tensor hook gave the loss's workspace back as ") +
                             nb::repr(workspace.attr("dtype")).c_str() + ", not as uint8");
    }
    if (reinterpret_cast<std::uintptr_t>(memory.data()) % kWorkspaceAlignment != 0 || !is_contiguous(workspace)) {
      bound.bind_workspace(clone(workspace));
    }
  }

  api::Call call_;
  nb::object takes_strides_;
  std::shared_ptr<const transcripts::PendingCheck> pending_check_;
  Tensor statuses_;
  bool found_fault_ = false;
};

}  // namespace

void bind_call(nb::module_& module) {
  nb::enum_<Pass>(module, "Pass")
      .value("COSTS", Pass::kCosts)
      .value("FORWARD", Pass::kForward)
      .value("ALIGN", Pass::kAlign);
  nb::class_<Call>(module, "Call")
      .def(nb::init<std::string_view, const nb::dict&, nb::object>())
      .def("run", &Call::run)
      .def("has_pending_check", &Call::has_pending_check)
      .def("finds_fault", &Call::finds_fault)
      .def("backward", &Call::backward);
}

}  // namespace rnntlab::python
