#pragma once

#include <span>
#include <string_view>

#include "rnntlab/backend.hpp"
#include "rnntlab/export.h"

namespace rnntlab {

/// Every built-in RNN-T and CTC backend, those that cannot run on this machine too. They live as long as the program.
/// call.hpp reaches the other operations.
RNNTLAB_API std::span<const Backend* const> backends();

/// Null if no backend has this name.
RNNTLAB_API const Backend* find_backend(std::string_view name);

}  // namespace rnntlab
