#pragma once

#include <array>
#include <cstdint>

namespace rnntlab::core {

/// A number of elements or bytes for one batch, and a formula that is no lower than that number for any batch.
///
/// A compiler such as torch.compile must size a workspace before it knows N, T and U. So the code that lays a workspace
/// out counts with these, and its own arithmetic yields the formula. For example, `cells / 8 + 2 * columns` has the
/// factor 0.125 for kCells and 2 for kColumns. A plain integer is the same for every batch, as V and H are.
class Count {
 public:
  /// What a formula is linear in. The frames, columns and cells are those of all the utterances, with any padding.
  enum Term { kFixed, kUtterances, kFramesOfOne, kColumnsOfOne, kFrames, kColumns, kCells, kTerms };

  Count(std::int64_t fixed) : value_(fixed), factors_{static_cast<double>(fixed)} {}  // NOLINT(*-explicit-*)
  Count(Term term, std::int64_t value) : value_(value) { factors_[term] = 1; }

  /// For a value that is not linear in the sizes. `bound` must never be lower.
  static Count at_most(std::int64_t value, Count bound) {
    bound.value_ = value;
    return bound;
  }

  std::int64_t value() const { return value_; }
  double factor(Term term) const { return factors_[term]; }

  friend Count operator+(Count a, const Count& b) {
    a.value_ += b.value_;
    for (int term = 0; term < kTerms; ++term) a.factors_[term] += b.factors_[term];
    return a;
  }
  friend Count operator*(const Count& a, std::int64_t b) { return a.scaled(a.value_ * b, static_cast<double>(b)); }
  friend Count operator/(const Count& a, std::int64_t b) { return a.scaled(a.value_ / b, 1 / static_cast<double>(b)); }

 private:
  Count scaled(std::int64_t value, double scale) const {
    Count result = at_most(value, *this);
    for (double& factor : result.factors_) factor *= scale;
    return result;
  }

  std::int64_t value_;
  std::array<double, kTerms> factors_{};
};

/// The sizes of a batch, to count with.
struct BatchCounts {
  Count utterances;
  Count frames_of_one;
  Count columns_of_one;
  Count frames;
  Count columns;
  Count cells;

  static BatchCounts padded(std::int64_t utterances, std::int64_t frames, std::int64_t columns) {
    return {{Count::kUtterances, utterances},        {Count::kFramesOfOne, frames},
            {Count::kColumnsOfOne, columns},         {Count::kFrames, utterances * frames},
            {Count::kColumns, utterances * columns}, {Count::kCells, utterances * frames * columns}};
  }

  /// A packed layout shows no frames, but each frame has at least one cell.
  static BatchCounts packed(std::int64_t utterances, std::int64_t columns, std::int64_t cells) {
    const Count all_columns(Count::kColumns, columns);
    const Count all_cells(Count::kCells, cells);
    return {{Count::kUtterances, utterances}, all_cells, all_columns, all_cells, all_columns, all_cells};
  }
};

}  // namespace rnntlab::core
