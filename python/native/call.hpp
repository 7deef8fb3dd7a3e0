#pragma once

#include <nanobind/nanobind.h>

namespace rnntlab::python {

void bind_call(nanobind::module_& module);

}  // namespace rnntlab::python
