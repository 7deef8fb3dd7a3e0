#pragma once

#include <cstddef>
#include <cstdint>

#include "rnntlab/export.h"
#include "rnntlab/status.hpp"

namespace rnntlab {

enum class DeviceKind : std::int32_t { kCpu = 0, kCuda = 1 };
enum class InputKind : std::int32_t { kLogits = 0, kLogProbs = 1 };
enum class ElementType : std::int32_t { kFloat32 = 0, kFloat16 = 1, kBFloat16 = 2 };

constexpr std::size_t size_of(ElementType type) { return type == ElementType::kFloat32 ? 4 : 2; }

/// The most that N, T, U or V may be, each by itself. Their products are 64-bit.
constexpr std::int64_t kMaxExtent = std::int64_t{1} << 28;

/// A label of a CTC alignment that is no class. It matches any frame, as one more column of log-probs would.
struct Wildcard {
  static constexpr std::int32_t kNone = -1;

  std::int32_t label = kNone;  ///< It must lie past the classes.
  float log_prob = 0;
};

/// Where best paths are written, on the backend's device. Of two equally good paths, the earlier to emit wins.
struct Alignment {
  /// Shaped like the labels: the frame at which each is first emitted. -1 in padding, and where there is no path.
  std::int32_t* frames = nullptr;
  float* path_scores = nullptr;  ///< (N) Each best path's log-probability; -inf without one, NaN for bad input.
};

}  // namespace rnntlab
