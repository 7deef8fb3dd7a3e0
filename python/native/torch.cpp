#include "python/native/torch.hpp"

namespace nb = nanobind;

namespace rnntlab::python {
namespace {

/// Functions and methods, looked up once.
struct Torch {
  nb::object torch = nb::module_::import_("torch");
  nb::object privates = nb::module_::import_("rnntlab.torch._private");
  nb::object tensor = torch.attr("Tensor");
  nb::object parameter = torch.attr("nn").attr("Parameter");
  nb::object is_cuda = tensor.attr("is_cuda").attr("__get__");
  nb::object is_cpu = tensor.attr("is_cpu").attr("__get__");
  nb::object is_neg = tensor.attr("is_neg");
  nb::object is_zero_tensor = privates.attr("is_zero_tensor");
  nb::object has_storage = privates.attr("has_storage");
  nb::object is_contiguous = tensor.attr("is_contiguous");
  nb::object contiguous = tensor.attr("contiguous");
  nb::object new_empty = tensor.attr("new_empty");
  nb::object empty_like = torch.attr("empty_like");
  nb::object to_dlpack = privates.attr("to_dlpack");
  nb::object thread_count = torch.attr("get_num_threads");
  nb::object enter_device = privates.attr("enter_device");
  nb::object leave_device = privates.attr("leave_device");
  nb::object current_stream = privates.attr("current_stream");
  nb::object is_capturing = privates.attr("is_capturing");
  nb::object bytes = torch.attr("uint8");
  /// In the order of api::DataType.
  std::array<nb::object, 5> types{torch.attr("float32"), torch.attr("float16"), torch.attr("bfloat16"),
                                  torch.attr("int32"), torch.attr("int64")};
};

/// The GIL guards this. A static's own guard could deadlock with it. It is never freed, since Python may be gone by
/// then.
const Torch& torch() {
  static const Torch* found = nullptr;
  if (found == nullptr) found = new Torch;
  return *found;
}

bool is_true(nb::handle flag) { return flag.is(Py_True); }

}  // namespace

bool is_plain(nb::handle tensor) {
  const Torch& own = torch();
  return (tensor.type().is(own.tensor) || tensor.type().is(own.parameter)) &&
         (is_true(own.is_cuda(tensor)) || is_true(own.is_cpu(tensor))) && is_true(own.has_storage(tensor)) &&
         !is_true(own.is_neg(tensor)) && !is_true(own.is_zero_tensor(tensor));
}

bool is_contiguous(nb::handle tensor) { return is_true(torch().is_contiguous(tensor)); }
Tensor contiguous(nb::handle tensor) { return torch().contiguous(tensor); }

Tensor clone(nb::handle tensor) {
  return tensor.attr("clone")(nb::arg("memory_format") = torch().torch.attr("contiguous_format"));
}

Tensor empty(nb::handle beside, std::span<const std::int64_t> shape, api::DataType type) {
  nb::list extents;
  for (const std::int64_t extent : shape) extents.append(extent);
  return torch().new_empty(beside, extents, nb::arg("dtype") = torch().types.at(static_cast<std::size_t>(type)));
}

Tensor empty_bytes(nb::handle beside, std::size_t count) {
  return torch().new_empty(beside, count, nb::arg("dtype") = torch().bytes);
}

Tensor empty_like(nb::handle tensor) { return torch().empty_like(tensor); }

Array array_of(nb::handle tensor) { return nb::cast<Array>(torch().to_dlpack(tensor)); }

DeviceScope::DeviceScope(const Array& array)
    : gpu_(device_of(array) == DeviceKind::kCuda ? array.device_id() : kNoGpu),
      threads_(gpu_ == kNoGpu ? nb::cast<int>(torch().thread_count()) : 1) {
  if (gpu_ == kNoGpu) return;
  stream_ = PyLong_AsVoidPtr(torch().current_stream(gpu_).ptr());
  leave_device_ = torch().leave_device;
  earlier_gpu_ = nb::cast<int>(torch().enter_device(gpu_));
}

DeviceScope::~DeviceScope() {
  if (earlier_gpu_ == gpu_) return;
  // Nothing may be thrown from here.
  const nb::object result = nb::steal(PyObject_CallFunction(leave_device_.ptr(), "i", earlier_gpu_));
  if (!result) PyErr_WriteUnraisable(nullptr);
}

bool DeviceScope::is_capturing() const { return gpu_ != kNoGpu && is_true(torch().is_capturing()); }

}  // namespace rnntlab::python
