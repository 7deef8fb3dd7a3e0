#pragma once

#include <nanobind/nanobind.h>

#include "api/kernel.hpp"

namespace rnntlab::python {

/// The options may include "layout" and sizes.
api::Call call_with(std::string_view operation, const nanobind::dict& options);

/// The best kernel for a call, which the registry lists first.
const api::Kernel& kernel_for(const api::Call& call, DeviceKind device);

void bind_options(nanobind::module_& module);

}  // namespace rnntlab::python
