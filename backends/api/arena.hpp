#pragma once

#include <cstddef>
#include <cstdint>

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
  Element* take(std::int64_t count) {
    const std::size_t offset = used_;
    used_ += (static_cast<std::size_t>(count) * sizeof(Element) + kAlignment - 1) / kAlignment * kAlignment;
    return base_ == nullptr ? nullptr : reinterpret_cast<Element*>(base_ + skipped_ + offset);
  }

  /// With room to align any workspace.
  std::size_t bytes() const { return used_ + kWidestAccess; }

 private:
  /// No more than the kernels need, so that a workspace copied between two allocations keeps its offsets.
  static constexpr std::size_t kWidestAccess = 16;

  std::byte* base_;
  std::size_t skipped_;
  std::size_t used_ = 0;
};

}  // namespace rnntlab::core
