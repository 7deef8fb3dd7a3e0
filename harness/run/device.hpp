#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "api/kernel.hpp"

namespace rnntlab::harness {

using Memory = std::unique_ptr<std::byte, void (*)(std::byte*)>;

/// Work for a stream, which is null for the default one.
using StreamWork = std::function<void(void* stream)>;

/// Three square matrices in a device's memory.
struct SquareProduct {
  ElementType type;
  bool allows_tf32;
  int side;
  const void* left;
  const void* right;
  void* result;
};

/// Where a backend runs, as far as the harness needs to know. Failures are exceptions; std::bad_alloc for no memory.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  virtual double free_bytes() const = 0;
  virtual Memory allocate(std::size_t bytes) = 0;
  virtual void fill(void* memory, std::uint8_t byte, std::size_t bytes, void* stream) = 0;

  /// Between any two of host and device memory, in order with the default stream.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  /// From host memory, which may be reused as soon as this returns, in order with a stream.
  virtual void upload(void* to, const void* from, std::size_t bytes, void* stream) = 0;

  /// Host memory that `copy` is quickest with. Valid until the next call.
  virtual std::span<std::byte> staging(std::size_t at_least) = 0;

  /// Waits for all work on all streams.
  virtual void synchronise() = 0;

  /// The seconds between each two calls of `mark` that `work` makes. On a GPU this is device time, from a cold L2
  /// cache, with the work queued behind a delay that hides `host_seconds` of launching. The last interval lasts until
  /// the work of every stream has ended.
  virtual std::vector<double> time(const std::function<void(const std::function<void()>& mark)>& work,
                                   double host_seconds) = 0;

  /// Runs `work` on a stream of its own, behind a slow copy that it depends on. Work on any other stream goes first.
  virtual void run_behind_copy(void* to, const void* from, std::size_t bytes, const StreamWork& work) = 0;

  /// Captures `work` in a graph, calls `between`, and replays the graph. False if it could not be captured.
  virtual bool run_as_graph(const StreamWork& work, const std::function<void()>& between) = 0;

  /// The type in which it multiplies matrices of this one.
  virtual ElementType product_type(ElementType type) const = 0;

  /// By a library that is tuned for the device, in order with the default stream. False if there is none.
  virtual bool multiply(const SquareProduct& product) = 0;

  /// What holds the device's clock down at this moment, such as "power". Empty if nothing does, or nothing can tell.
  virtual std::vector<std::string> throttle_reasons() = 0;

  /// The median time of this many runs of `work`.
  double median_seconds(int runs, const std::function<void()>& work);

  /// Bytes read and written in a second by a large copy. Measured once.
  double copy_bandwidth();

  /// The FLOPs that a large matrix product makes in a second, or 0 if there is none to measure. Measured once.
  double product_rate(ElementType type, bool allows_tf32);

 private:
  double copy_bandwidth_ = 0;
  std::map<std::pair<ElementType, bool>, double> product_rates_;
};

Device& host_device();
Device& cuda_device();

inline Device& device_for(DeviceKind kind) { return kind == DeviceKind::kCuda ? cuda_device() : host_device(); }
inline Device& device_for(const api::Kernel& backend) { return device_for(backend.info().device); }

/// Whether this machine and this build have such a device, and if not, why.
Status availability_of(DeviceKind kind);

/// Makes this GPU the current one. Throws UsageError if there is no such GPU.
void select_cuda_device(int index);

/// "13.0", or empty without CUDA.
std::string cuda_runtime_version();

}  // namespace rnntlab::harness
