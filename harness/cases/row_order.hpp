#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "harness/cases/batch.hpp"
#include "harness/cases/npy.hpp"

namespace rnntlab::harness {

struct RowPlace {
  std::int64_t n;
  int t;
  int u;
  bool live;
};

/// Which cell each row of a tensor holds. Apart from the backends' indexing on purpose: it is what checks theirs.
class RowOrder {
 public:
  RowOrder(const CaseSpec& spec, std::vector<Lengths> lengths, bool packed)
      : lengths_(std::move(lengths)), frames_(spec.frames), columns_(spec.columns), packed_(packed) {
    for (std::size_t n = 0; n < lengths_.size(); ++n) {
      starts_.push_back(starts_.back() + (packed ? lengths_[n].frames : frames_) * stride(n));
    }
  }

  std::int64_t rows() const { return starts_.back(); }
  std::int64_t row(std::int64_t n, int t, int u) const { return starts_[n] + t * stride(n) + u; }

  RowPlace place(std::int64_t row) const {
    const auto n = std::upper_bound(starts_.begin(), starts_.end(), row) - starts_.begin() - 1;
    const int t = static_cast<int>((row - starts_[n]) / stride(n));
    const int u = static_cast<int>((row - starts_[n]) % stride(n));
    return {n, t, u, t < lengths_[n].frames && u <= lengths_[n].labels};
  }

  Shape shape(std::int64_t row_width) const {
    return packed_ ? Shape{rows(), row_width} : Shape{std::ssize(lengths_), frames_, columns_, row_width};
  }

 private:
  std::int64_t stride(std::size_t n) const { return packed_ ? lengths_[n].labels + 1 : columns_; }

  std::vector<Lengths> lengths_;
  std::int64_t frames_;
  std::int64_t columns_;
  bool packed_;
  std::vector<std::int64_t> starts_{0};
};

}  // namespace rnntlab::harness
