// The choice of pruning ranges as an operation. It has no gradient.
#include "api/refusals.hpp"
#include "batch/kernel.hpp"
#include "gpu/steps/on_cpu.hpp"
#include "lattice/general/variant.hpp"
#include "ops/ranges/steps.hpp"

namespace rnntlab::ranges {
namespace {

Occupancies occupancies_named(const api::Call& call, std::string_view name) {
  const api::Extents strides = call.strides(api::index_named(call.operation().tensors, name));
  return {call.tensor(name).data, {strides[0], strides[1], strides[2]}};
}

Problem decode(const api::Call& call, api::Pass /*pass*/) {
  const auto width = static_cast<int>(call.size("R"));
  const bool labels_take_frames = frames_of_label(transducer::Variant::of(call).topology) > 0;
  return {core::decode_batch(call),
          occupancies_named(call, "blank_occupancies"),
          occupancies_named(call, "label_occupancies"),
          width,
          labels_take_frames ? 1 : width - 1,
          static_cast<std::int64_t*>(call.tensor("ranges").data)};
}

const api::OperationInfo& describe() {
  using enum api::Elements;
  static const api::OperationInfo operation = [] {
    api::OperationInfo info("ranges", {{"T"}, {"U"}, {"R"}},
                            {{"blank_occupancies", kFloats},
                             {"label_occupancies", kFloats},
                             {"labels", kIndices},  // In no layout, but the shared code asks for it by name.
                             {"frame_lengths", kIndices},
                             {"label_lengths", kIndices},
                             {"ranges", kInt64, api::Gradient::kNone, api::Role::kReport}},
                            {{"dense",
                              {{"blank_occupancies", "N,T,U"},
                               {"label_occupancies", "N,T,U-1"},
                               {"frame_lengths", "N"},
                               {"label_lengths", "N"},
                               {"ranges", "N,T,R"}}}},
                            {transducer::topology_option()});
    info.check = [](const api::Call& call) { return core::check_range("R", call.size("R"), 1, call.size("U")); };
    return info;
  }();
  return operation;
}

const api::Registration registration(7, describe, [] {
  return core::make_kernels_of<decode, workspace_size, run_on>(describe(), {"topology"}, kStrides,
                                                               kWeights | kForwardBackward | kInPlace | kAligns);
});

}  // namespace

core::Count workspace_size(DeviceKind /*device*/, const Problem& problem, api::Pass /*pass*/) {
  core::Arena arena(nullptr);
  static_cast<void>(Arrays(problem, arena));
  return arena.size();
}

void run_on([[maybe_unused]] DeviceKind device, const Problem& problem, api::Pass /*pass*/) {
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) return run_on_gpu(problem);
#endif
  choose_ranges(cpu::OnCpu{}, problem);
}

}  // namespace rnntlab::ranges
