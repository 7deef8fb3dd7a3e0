#pragma once

#include <span>

#include "rnntlab/plugin_v2.h"

namespace rnntlab::tests {

using RunKernel = const char* (*)(const void*, const rnntlab_call*);

/// A dense float32 RNN-T kernel on the CPU, for either input, to be adjusted. One function is both its passes.
inline rnntlab_kernel_v2 plain_kernel(const char* name, RunKernel run) {
  static constexpr const char* kOptions[] = {"input", "blank", nullptr};
  rnntlab_kernel_v2 kernel{};
  kernel.struct_size = sizeof(kernel);
  kernel.name = name;
  kernel.operation = "rnnt";
  kernel.element_types = 1U << RNNTLAB_TYPE_F32;
  kernel.options = kOptions;
  kernel.forward = kernel.backward = run;
  return kernel;
}

inline const rnntlab_plugin_v2* plugin_of(std::span<const rnntlab_kernel_v2> kernels) {
  static const rnntlab_plugin_v2 plugin{sizeof(plugin), kernels.size(), kernels.data()};
  return &plugin;
}

}  // namespace rnntlab::tests
