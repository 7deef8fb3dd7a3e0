#pragma once

#include "harness/loaders/library.hpp"

namespace rnntlab::harness {

constexpr const char* kPluginV2Entry = "rnntlab_plugin_v2_entry";

/// The kernels of a library with the interface of rnntlab/plugin_v2.h. `base` has the name that they start with, and
/// the least grade that they are held to. Throws UsageError.
api::Kernels load_plugin_v2(const Library& library, const api::KernelInfo& base);

}  // namespace rnntlab::harness
