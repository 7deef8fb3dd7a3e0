#include <atomic>
#include <list>
#include <mutex>

#include "batch/flag_faults.hpp"
#include "gpu/steps/on_gpu.cuh"

namespace rnntlab::transcripts {

/// A flag in pinned memory, which a kernel writes and the host reads, and the event that follows that kernel.
struct Slot {
  int device = 0;
  int* flag = nullptr;
  cudaEvent_t written = nullptr;
  std::atomic<bool> is_held = true;
};

namespace {

/// Slots are reused and never freed. Releasing one then makes no CUDA call, which could spoil a graph's capture. It
/// may also be released before its kernel has run, so it is free only once its event has passed.
Slot& acquire_slot() {
  static std::mutex mutex;
  static auto& slots = *new std::list<Slot>;
  const int device = cuda::current_device();
  const std::lock_guard lock(mutex);
  for (Slot& slot : slots) {
    if (slot.device != device || slot.is_held || cudaEventQuery(slot.written) != cudaSuccess) continue;
    slot.is_held = true;
    return slot;
  }
  Slot& slot = slots.emplace_back();
  slot.device = device;
  RNNTLAB_CUDA_CHECK(cudaHostAlloc(&slot.flag, sizeof(int), cudaHostAllocMapped));
  RNNTLAB_CUDA_CHECK(cudaEventCreateWithFlags(&slot.written, cudaEventDisableTiming));
  return slot;
}

}  // namespace

Slot* start_on_gpu(FlagFaults step, void* stream) {
  const cuda::OnGpu device{static_cast<cudaStream_t>(stream)};
  Slot& slot = acquire_slot();
  *slot.flag = 0;
  step.flag = slot.flag;
  device.for_each_utterance(step.batch.utterances(), 0, step);
  RNNTLAB_CUDA_CHECK(cudaEventRecord(slot.written, device.stream));
  return &slot;
}

bool await_flag(const Slot& slot) {
  RNNTLAB_CUDA_CHECK(cudaEventSynchronize(slot.written));
  return *slot.flag != 0;
}

void release(Slot& slot) { slot.is_held = false; }

}  // namespace rnntlab::transcripts
