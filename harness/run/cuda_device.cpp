#include <algorithm>
#include <new>

#include "gpu/device.hpp"
#include "harness/run/cuda_libraries.hpp"
#include "harness/run/delay.hpp"
#include "harness/run/device.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

/// The one owner of a CUDA handle. Its cleanup ignores errors: the context may be what has just failed.
template <class Handle, cudaError_t (*kDestroy)(Handle)>
struct Destroy {
  void operator()(Handle handle) const { static_cast<void>(kDestroy(handle)); }
};
template <class Handle, cudaError_t (*kDestroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<Handle, kDestroy>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
using PinnedMemory = Owned<void*, cudaFreeHost>;

constexpr std::size_t kPinnedBytes = 64 << 20;
constexpr double kShortestDelay = 200e-6;
constexpr double kLongestDelay = 20e-3;
constexpr double kLongestFence = 12e-6;
constexpr double kLongestWakeUp = 200e-6;
constexpr double kStreamProbeDelay = 1e-3;

class CudaDevice final : public Device {
 public:
  std::string name() const override {
    int index = 0;
    cudaDeviceProp properties{};
    RNNTLAB_CUDA_CHECK(cudaGetDevice(&index));
    RNNTLAB_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
    return properties.name;
  }

  double free_bytes() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    RNNTLAB_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    return static_cast<double>(free);
  }

  Memory allocate(std::size_t bytes) override {
    void* memory = nullptr;
    const cudaError_t allocation = cudaMalloc(&memory, bytes);
    if (allocation == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());
      throw std::bad_alloc();
    }
    RNNTLAB_CUDA_CHECK(allocation);
    return {static_cast<std::byte*>(memory), [](std::byte* owned) { static_cast<void>(cudaFree(owned)); }};
  }

  void fill(void* memory, std::uint8_t byte, std::size_t bytes, void* stream) override {
    if (bytes > 0) RNNTLAB_CUDA_CHECK(cudaMemsetAsync(memory, byte, bytes, static_cast<cudaStream_t>(stream)));
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) RNNTLAB_CUDA_CHECK(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  }

  void upload(void* to, const void* from, std::size_t bytes, void* stream) override {
    RNNTLAB_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, static_cast<cudaStream_t>(stream)));
  }

  std::span<std::byte> staging(std::size_t at_least) override {
    if (staging_bytes_ < std::max(at_least, kPinnedBytes)) {
      void* memory = nullptr;
      RNNTLAB_CUDA_CHECK(cudaMallocHost(&memory, std::max(at_least, kPinnedBytes)));
      staging_.reset(memory);
      staging_bytes_ = std::max(at_least, kPinnedBytes);
    }
    return {static_cast<std::byte*>(staging_.get()), staging_bytes_};
  }

  void synchronise() override { RNNTLAB_CUDA_CHECK(cudaDeviceSynchronize()); }

  std::vector<double> time(const std::function<void(const std::function<void()>&)>& work,
                           double host_seconds) override {
    const auto flush_bytes = 2 * static_cast<std::size_t>(cuda::device_attribute(cudaDevAttrL2CacheSize));
    if (!flush_) flush_ = allocate(flush_bytes);
    fill(flush_.get(), 0, flush_bytes, nullptr);
    delay_stream(nullptr, std::min(kShortestDelay + 2 * host_seconds, kLongestDelay));
    // The delay holds only the default stream, and work on another could run during it.
    const cudaEvent_t fence = event(0);
    RNNTLAB_CUDA_CHECK(cudaEventRecord(fence, nullptr));
    hold_every_stream_until(fence);
    std::size_t last = 0;
    work([&] { RNNTLAB_CUDA_CHECK(cudaEventRecord(event(++last), nullptr)); });
    // Two later events see what the last mark cannot: work on other streams, and work that other threads queue.
    if (record_after_every_stream(fence)) RNNTLAB_CUDA_CHECK(cudaStreamWaitEvent(nullptr, fence));
    RNNTLAB_CUDA_CHECK(cudaEventRecord(event(last + 1), nullptr));
    synchronise();
    RNNTLAB_CUDA_CHECK(cudaEventRecord(event(last + 2), nullptr));
    synchronise();
    std::vector<double> seconds;
    for (std::size_t i = 1; i < last; ++i) seconds.push_back(seconds_after(i));
    if (seconds.empty()) return seconds;
    // Each follows the one before by a little even when nothing is left, and that is no part of a kernel's time.
    if (seconds_after(last) > kLongestFence) seconds.back() += seconds_after(last);
    if (seconds_after(last + 1) > kLongestWakeUp) seconds.back() += seconds_after(last + 1);
    return seconds;
  }

  void run_behind_copy(void* to, const void* from, std::size_t bytes, const StreamWork& work) override {
    const Stream& stream = side_stream();
    synchronise();
    delay_stream(stream.get(), kStreamProbeDelay);
    RNNTLAB_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream.get()));
    work(stream.get());
    synchronise();
  }

  bool run_as_graph(const StreamWork& work, const std::function<void()>& between) override {
    const Stream& stream = side_stream();
    synchronise();
    RNNTLAB_CUDA_CHECK(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
    bool captured = true;
    try {
      work(stream.get());
    } catch (const std::exception&) {
      captured = false;  // The same work has already run outside a capture, so the capture is what it refused.
    }
    cudaGraph_t recorded = nullptr;
    captured = cudaStreamEndCapture(stream.get(), &recorded) == cudaSuccess && captured;
    const Graph graph(recorded);
    static_cast<void>(cudaGetLastError());
    synchronise();
    if (!captured) return false;

    cudaGraphExec_t instance = nullptr;
    RNNTLAB_CUDA_CHECK(cudaGraphInstantiate(&instance, graph.get(), 0));
    const GraphExec executable(instance);
    between();
    synchronise();
    RNNTLAB_CUDA_CHECK(cudaGraphLaunch(executable.get(), stream.get()));
    synchronise();
    return true;
  }

  ElementType product_type(ElementType type) const override { return type; }
  bool multiply(const SquareProduct& product) override { return multiply_with_cublas(product); }
  std::vector<std::string> throttle_reasons() override { return throttle_reasons_from_nvml(); }

 private:
  /// Not ordered with the default stream. Kept, since a framework's allocator may hold memory in its name.
  const Stream& side_stream() {
    if (!side_stream_) {
      cudaStream_t created = nullptr;
      RNNTLAB_CUDA_CHECK(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking));
      side_stream_.reset(created);
    }
    return side_stream_;
  }

  cudaEvent_t event(std::size_t index) {
    while (events_.size() <= index) {
      cudaEvent_t created = nullptr;
      RNNTLAB_CUDA_CHECK(cudaEventCreate(&created));
      events_.emplace_back(created);
    }
    return events_[index].get();
  }

  /// From one event to the next.
  double seconds_after(std::size_t index) {
    float milliseconds = 0;
    RNNTLAB_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, event(index), event(index + 1)));
    return milliseconds * 1e-3;
  }

  Stream side_stream_;
  PinnedMemory staging_;
  std::size_t staging_bytes_ = 0;
  Memory flush_{nullptr, nullptr};
  std::vector<Event> events_;
};

}  // namespace

Device& cuda_device() {
  static CudaDevice device;
  return device;
}

void select_cuda_device(int index) {
  const Status status = cuda::device_availability();
  if (!status.ok()) throw UsageError("--device {}: {}", index, status.message);
  int count = 0;
  RNNTLAB_CUDA_CHECK(cudaGetDeviceCount(&count));
  if (index >= count) throw UsageError("--device {}: the GPUs here are 0 to {}", index, count - 1);
  RNNTLAB_CUDA_CHECK(cudaSetDevice(index));
}

std::string cuda_runtime_version() { return fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10); }

}  // namespace rnntlab::harness
