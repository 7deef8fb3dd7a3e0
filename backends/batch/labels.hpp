#pragma once

#include <cstdint>

#include "rnntlab/export.h"

namespace rnntlab::core {

/// Stands for the label of a column that has none, or none that is legal.
constexpr int kNoLabel = -1;

RNNTLAB_HOST_DEVICE constexpr bool is_legal_label(std::int64_t label, std::int64_t tokens, std::int64_t blank) {
  return label >= 0 && label < tokens && label != blank;
}

}  // namespace rnntlab::core
