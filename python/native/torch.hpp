#pragma once

#include <nanobind/nanobind.h>

#include "python/native/arrays.hpp"
#include "python/native/threads.hpp"

// What the binding needs of PyTorch. It links to no part of it, so that one build serves every version. It calls the
// functions that a Python program would call, and reads tensors through DLPack.
//
// All this could be written in Python. But on a small batch a step takes as long as the host does, and a thread that
// has just woken runs the interpreter several times slower than a busy one.
namespace rnntlab::python {

using Tensor = nanobind::object;

/// Whether its values are simply what its memory holds. Those of a subclass or of a lazily negated view are not.
bool is_plain(nanobind::handle tensor);
bool is_contiguous(nanobind::handle tensor);
Tensor contiguous(nanobind::handle tensor);
/// A contiguous copy.
Tensor clone(nanobind::handle tensor);

/// On the device of `beside`.
Tensor empty(nanobind::handle beside, std::span<const std::int64_t> shape, api::DataType type);
Tensor empty_bytes(nanobind::handle beside, std::size_t count);
Tensor empty_like(nanobind::handle tensor);

/// It keeps the tensor's memory alive.
Array array_of(nanobind::handle tensor);

inline DeviceKind device_of(const Array& array) {
  return array.device_type() == nanobind::device::cpu::value ? DeviceKind::kCpu : DeviceKind::kCuda;
}

/// Makes an array's device the current one, with PyTorch's current stream and number of threads, while it exists.
class DeviceScope {
 public:
  explicit DeviceScope(const Array& array);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

  void* stream() const { return stream_; }
  bool is_capturing() const;

 private:
  static constexpr int kNoGpu = -1;

  int gpu_;
  int earlier_gpu_ = kNoGpu;
  nanobind::handle leave_device_;
  void* stream_ = nullptr;
  Threads threads_;
};

}  // namespace rnntlab::python
