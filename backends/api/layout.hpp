#pragma once

#include "rnntlab/types.hpp"

// How a batch's scores, labels and lengths lie in memory.
namespace rnntlab {

/// Two independent choices: utterances padded or packed, and rows of V classes or of (blank, label).
enum class Layout : std::int32_t { kDense, kGather, kCompact, kPackedGather };

constexpr bool is_packed(Layout layout) { return layout == Layout::kCompact || layout == Layout::kPackedGather; }
constexpr bool is_gathered(Layout layout) { return layout == Layout::kGather || layout == Layout::kPackedGather; }

enum class IndexType : std::int32_t { kInt32, kInt64 };

/// Labels or lengths of either width.
struct IndexArray {
  const void* data = nullptr;
  IndexType type = IndexType::kInt32;

  RNNTLAB_HOST_DEVICE std::int64_t operator[](std::int64_t i) const {
    return type == IndexType::kInt32 ? static_cast<const std::int32_t*>(data)[i]
                                     : static_cast<const std::int64_t*>(data)[i];
  }
};

}  // namespace rnntlab
