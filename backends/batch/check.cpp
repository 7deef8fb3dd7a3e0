#include "batch/flag_faults.hpp"
#include "lattice/general/variant.hpp"

#ifdef RNNTLAB_HAS_CUDA
#include "gpu/device.hpp"
#endif

namespace rnntlab::transcripts {
namespace {

FlagFaults step_of(const api::Call& call, int* flag) {
  const auto size_if_any = [&](const char* name) {
    return api::index_named(call.operation().sizes, name) < 0 ? 0 : call.size(name);
  };
  const transducer::Variant variant = transducer::Variant::of(call);
  const auto width = static_cast<int>(size_if_any("R"));
  const auto blank = static_cast<std::int64_t>(call.option("blank"));
  return {call.tensor("labels").indices(),
          call.tensor("frame_lengths").indices(),
          call.tensor("label_lengths").indices(),
          {width > 0 ? call.tensor("ranges").indices() : IndexArray{}, width},
          call.operation().fewest_frames,
          call.size("T"),
          call.size("U"),
          call.size("V") + size_if_any("D") - std::ssize(variant.durations),
          blank - std::ssize(variant.big_blank_durations),
          blank,
          flag};
}

}  // namespace

PendingCheck::PendingCheck(DeviceKind device, const api::Call& call) {
  const FlagFaults step = step_of(call, &cpu_flag_);
  if (device == DeviceKind::kCpu) {
    for (std::int64_t item = 0, items = call.size("N") * step.places(); item < items; ++item) step(item);
    return;
  }
#ifdef RNNTLAB_HAS_CUDA
  if (const Status status = cuda::device_availability(); !status.ok()) throw std::runtime_error(status.message);
  slot_ = start_on_gpu(step, call.size("N"), call.stream);
#endif
}

#ifdef RNNTLAB_HAS_CUDA

PendingCheck::~PendingCheck() {
  if (slot_ != nullptr) release(*slot_);
}

bool PendingCheck::finds_fault() const { return slot_ != nullptr ? await_flag(*slot_) : cpu_flag_ != 0; }

#else

PendingCheck::~PendingCheck() = default;

bool PendingCheck::finds_fault() const { return cpu_flag_ != 0; }

#endif

}  // namespace rnntlab::transcripts
