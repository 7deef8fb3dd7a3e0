#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "api/registry.hpp"

// What the bindings of the loss library share.
namespace rnntlab::python {

using Array = nanobind::ndarray<>;

inline void require(const Status& status) {
  if (status.code == StatusCode::kInvalidArgument) throw api::BadArgument(status.message);
  if (!status.ok()) throw std::runtime_error(status.message);
}

inline const api::OperationInfo& operation_named(std::string_view name) {
  const api::OperationInfo* operation = api::find_operation(name);
  if (operation == nullptr) throw api::BadArgument("no operation is called " + std::string(name));
  return *operation;
}

inline api::DataType type_of(std::string_view name, const Array& array) {
  using Code = nanobind::dlpack::dtype_code;
  const auto is = [&](Code code, int bits) {
    return array.dtype().code == static_cast<std::uint8_t>(code) && array.dtype().bits == bits;
  };
  if (is(Code::Float, 32)) return api::DataType::kFloat32;
  if (is(Code::Float, 16)) return api::DataType::kFloat16;
  if (is(Code::Bfloat, 16)) return api::DataType::kBFloat16;
  if (is(Code::Int, 32)) return api::DataType::kInt32;
  if (is(Code::Int, 64)) return api::DataType::kInt64;
  throw api::BadArgument(std::string(name) + ": has an element type that no backend takes");
}

}  // namespace rnntlab::python
