#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "harness/cases/input_shape.hpp"

namespace rnntlab::harness {

struct RowSpan {
  std::int64_t first;
  std::int64_t count;
};

/// Which place each row of a tensor holds. Apart from the backends' indexing on purpose: it is what checks theirs.
class RowOrder {
 public:
  RowOrder(InputShape shape, const std::vector<Lengths>& lengths)
      : shape_(std::move(shape)), lengths_(lengths.begin(), shape_.by_utterance ? lengths.end() : lengths.begin() + 1) {
    for (std::size_t n = 0; n < lengths_.size(); ++n) {
      starts_.push_back(starts_.back() + frames(static_cast<std::int64_t>(n)) * stride(n));
    }
  }

  const InputShape& shape() const { return shape_; }
  std::int64_t rows() const { return starts_.back(); }

  std::int64_t row(std::int64_t n, int t, int u) const {
    return shape_.time_major ? (t * utterances() + n) * shape_.columns + u : starts_[n] + t * stride(n) + u;
  }

  /// How many an utterance has, with any padding.
  std::int64_t frames(std::int64_t n) const { return shape_.packed ? lengths_[n].frames : shape_.frames; }
  RowSpan rows_of_frame(std::int64_t n, int t) const { return {row(n, t, 0), stride(n)}; }

  RowPlace place(std::int64_t row) const {
    if (shape_.time_major) {
      const std::int64_t frame = row / shape_.columns;
      row = (frame % utterances() * shape_.frames + frame / utterances()) * shape_.columns + row % shape_.columns;
    }
    const auto n = std::upper_bound(starts_.begin(), starts_.end(), row) - starts_.begin() - 1;
    const int t = static_cast<int>((row - starts_[n]) / stride(n));
    const int u = static_cast<int>((row - starts_[n]) % stride(n));
    return {n, t, u, t < shape_.live_frames(lengths_[n]) && u < shape_.live_columns(lengths_[n])};
  }

 private:
  std::int64_t utterances() const { return std::ssize(lengths_); }
  std::int64_t stride(std::size_t n) const { return shape_.packed ? lengths_[n].labels + 1 : shape_.columns; }

  InputShape shape_;
  std::vector<Lengths> lengths_;
  std::vector<std::int64_t> starts_{0};
};

}  // namespace rnntlab::harness
