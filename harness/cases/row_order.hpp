#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "harness/cases/batch.hpp"
#include "harness/cases/npy.hpp"

namespace rnntlab::harness {

/// In CTC, u is always 0.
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
      : lengths_(std::move(lengths)),
        frames_(spec.frames),
        columns_(spec.is_ctc() ? 1 : spec.columns),
        packed_(packed),
        is_ctc_(spec.is_ctc()),
        time_major_(spec.is_ctc() && !spec.batch_major) {
    for (std::size_t n = 0; n < lengths_.size(); ++n) {
      starts_.push_back(starts_.back() + (packed ? lengths_[n].frames : frames_) * stride(n));
    }
  }

  /// That of a folder's scores.npy, which for CTC is time-major whatever the backend is to be given.
  static RowOrder of_file(CaseSpec spec, std::vector<Lengths> lengths, bool packed) {
    spec.batch_major = false;
    return {spec, std::move(lengths), packed};
  }

  std::int64_t rows() const { return starts_.back(); }
  bool is_packed() const { return packed_; }

  std::int64_t row(std::int64_t n, int t, int u) const {
    return time_major_ ? t * utterances() + n : starts_[n] + t * stride(n) + u;
  }

  RowPlace place(std::int64_t row) const {
    if (time_major_) row = row % utterances() * frames_ + row / utterances();
    const auto n = std::upper_bound(starts_.begin(), starts_.end(), row) - starts_.begin() - 1;
    const int t = static_cast<int>((row - starts_[n]) / stride(n));
    const int u = static_cast<int>((row - starts_[n]) % stride(n));
    return {n, t, u, t < lengths_[n].frames && u <= lengths_[n].labels};
  }

  Shape shape(std::int64_t width) const {
    if (is_ctc_) return time_major_ ? Shape{frames_, utterances(), width} : Shape{utterances(), frames_, width};
    return packed_ ? Shape{rows(), width} : Shape{utterances(), frames_, columns_, width};
  }

 private:
  std::int64_t utterances() const { return std::ssize(lengths_); }
  std::int64_t stride(std::size_t n) const { return packed_ ? lengths_[n].labels + 1 : columns_; }

  std::vector<Lengths> lengths_;
  std::int64_t frames_;
  std::int64_t columns_;
  bool packed_;
  bool is_ctc_;
  bool time_major_;
  std::vector<std::int64_t> starts_{0};
};

}  // namespace rnntlab::harness
