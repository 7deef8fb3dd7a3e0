#pragma once

#include <span>

#include "rnntlab/plugin.h"

namespace rnntlab::tests {

using RunKernel = const char* (*)(const void*, const rnntlab_problem*);

/// A dense float32 RNN-T kernel on the CPU, for either input, to be adjusted.
inline rnntlab_kernel plain_kernel(const char* name, RunKernel run) {
  rnntlab_kernel kernel{};
  kernel.name = name;
  kernel.inputs = 1U << RNNTLAB_LOGITS | 1U << RNNTLAB_LOG_PROBS;
  kernel.element_types = 1U << RNNTLAB_FLOAT32;
  kernel.run = run;
  return kernel;
}

inline const rnntlab_plugin* plugin_of(std::span<const rnntlab_kernel> kernels) {
  static const rnntlab_plugin plugin{RNNTLAB_PLUGIN_VERSION, static_cast<uint32_t>(kernels.size()), kernels.data()};
  return &plugin;
}

}  // namespace rnntlab::tests
