#include "api/kernel.hpp"
#include "batch/description.hpp"
#include "batch/flag_faults.hpp"

#ifdef RNNTLAB_HAS_CUDA
#include "gpu/device.hpp"
#endif

namespace rnntlab::transcripts {
namespace {

FlagFaults step_of(const api::Call& call, int* flag) {
  const auto size_if_any = [&](const char* name) {
    return api::index_named(call.operation().sizes, name) < 0 ? 0 : call.size(name);
  };
  const auto count_if_any = [&](const char* list) {
    return call.has_option(list) ? static_cast<int>(call.option(list)) : 0;
  };
  core::LatticeProblem problem = core::decode_batch(call);
  problem.classes = call.size("V") + size_if_any("D");
  const auto width = static_cast<int>(size_if_any("R"));
  return {{problem,
           nullptr,
           {call.operation().fewest_frames, count_if_any("durations"), count_if_any("big_blank_durations"),
            call.has_option("wildcard") ? static_cast<int>(call.option("wildcard")) : core::kNoLabel}},
          {width > 0 ? call.tensor("ranges").indices() : IndexArray{}, width},
          flag};
}

}  // namespace

PendingCheck::PendingCheck(DeviceKind device, const api::Call& call) {
  const FlagFaults step = step_of(call, &cpu_flag_);
  if (device == DeviceKind::kCpu) {
    for (std::int64_t n = 0; n < step.batch.utterances(); ++n) step(n, core::OneLane{});
    return;
  }
#ifdef RNNTLAB_HAS_CUDA
  if (const Status status = cuda::device_availability(); !status.ok()) throw std::runtime_error(status.message);
  slot_ = start_on_gpu(step, call.stream);
#else
  throw std::runtime_error(api::kNoCuda);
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
