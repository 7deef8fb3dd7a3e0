#pragma once

#include <cstdint>
#include <map>
#include <mutex>

#include "gpu/device.hpp"

namespace rnntlab::compat {

/// Device memory that lasts, in a stream's order, as long as this does. On a GPU without memory pools it comes from
/// cudaMalloc, so a call there waits for the device and cannot be captured in a graph.
class Scratch {
 public:
  Scratch(std::size_t bytes, cudaStream_t stream) : stream_(stream), is_pooled_(cuda::current_gpu().has_memory_pools) {
    RNNTLAB_CUDA_CHECK(is_pooled_ ? cudaMallocFromPoolAsync(&memory_, bytes, pool(), stream)
                                  : cudaMalloc(&memory_, bytes));
  }
  ~Scratch() { static_cast<void>(is_pooled_ ? cudaFreeAsync(memory_, stream_) : cudaFree(memory_)); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  void* data() const { return memory_; }

 private:
  /// Not the device's default pool, which gives its memory back at every synchronisation unless its owner, the
  /// application, says otherwise. The pools last until the process ends.
  static cudaMemPool_t pool() {
    static std::mutex mutex;
    static std::map<int, cudaMemPool_t> pools;
    const int device = cuda::current_device();
    const std::lock_guard lock(mutex);
    if (pools.contains(device)) return pools[device];

    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    std::uint64_t keep_everything = UINT64_MAX;
    cudaMemPool_t created = nullptr;
    // The first call may come during a graph capture, which this has nothing to do with.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    RNNTLAB_CUDA_CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    cudaError_t creation = cudaMemPoolCreate(&created, &properties);
    if (creation == cudaSuccess) {
      creation = cudaMemPoolSetAttribute(created, cudaMemPoolAttrReleaseThreshold, &keep_everything);
    }
    RNNTLAB_CUDA_CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    RNNTLAB_CUDA_CHECK(creation);
    return pools[device] = created;
  }

  cudaStream_t stream_;
  bool is_pooled_;
  void* memory_ = nullptr;
};

}  // namespace rnntlab::compat
