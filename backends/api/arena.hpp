#pragma once

#include <cstddef>
#include <cstdint>

#include "api/count.hpp"

namespace rnntlab::core {

/// Cuts arrays out of a workspace. The routine that places them, run over a null workspace, also gives its size, so
/// the two cannot disagree.
class Arena {
 public:
  /// Of each array, from the start: a pair of cache lines.
  static constexpr std::size_t kAlignment = 256;

  explicit Arena(void* workspace)
      : base_(static_cast<std::byte*>(workspace)),
        skipped_(-reinterpret_cast<std::uintptr_t>(workspace) % kWidestAccess) {}

  template <class Element>
  Element* take(const Count& count) {
    constexpr auto kStep = static_cast<std::int64_t>(kAlignment);
    const std::int64_t offset = used_.value();
    used_ = used_ + (count * sizeof(Element) + (kStep - 1)) / kStep * kStep;
    return base_ == nullptr ? nullptr : reinterpret_cast<Element*>(base_ + skipped_ + offset);
  }

  /// In bytes, with room to align any workspace.
  Count size() const { return used_ + kWidestAccess; }
  std::size_t bytes() const { return static_cast<std::size_t>(size().value()); }

 private:
  /// No more than the kernels need, so that a workspace copied between two allocations keeps its offsets.
  static constexpr std::size_t kWidestAccess = 16;

  std::byte* base_;
  std::size_t skipped_;
  Count used_ = 0;
};

}  // namespace rnntlab::core
