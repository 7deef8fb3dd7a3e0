#pragma once

#include "harness/loaders/library.hpp"

namespace rnntlab::harness {

/// The kernels of a library with plugin version 1 or a peer's interface, and none if it has neither. Their names start
/// with `prefix`. Throws UsageError.
api::Kernels load_v1_interface(const Library& library, const std::string& prefix, Grade grade);

/// The symbols by which those are recognised, as a list for a message.
std::string v1_interface_symbols();

}  // namespace rnntlab::harness
