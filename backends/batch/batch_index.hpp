#pragma once

#include <cstdint>

#include "batch/problem.hpp"
#include "batch/rules.hpp"
#include "gpu/ptx/arithmetic.hpp"

// Where each utterance, cell and label lies in each layout. Lengths and labels are checked here, as they are read, so
// nothing that indexes through this file can leave a buffer.
namespace rnntlab::core {

/// Cells and columns that precede an utterance in a packed layout.
struct alignas(16) Offsets {
  std::int64_t cell;
  std::int64_t column;
};

/// Saturates, so that wild lengths cannot wrap round to an offset that looks valid.
RNNTLAB_HOST_DEVICE Offsets operator+(Offsets a, Offsets b) {
  constexpr std::int64_t kPastAnyTensor = std::int64_t{1} << 60;
  return {smaller(a.cell + b.cell, kPastAnyTensor), smaller(a.column + b.column, kPastAnyTensor)};
}

struct Utterance {
  std::int64_t index;
  int frames;
  int columns;  ///< Its labels and one more. If its lengths are out of range, this and `frames` are 0.
  int row_stride;
  std::int64_t first_cell;
  std::int64_t end_cell;  ///< With its padding. The utterances' ranges tile the tensor, whatever the lengths.
  std::int64_t first_column;

  RNNTLAB_HOST_DEVICE bool has_valid_lengths() const { return columns > 0; }
  RNNTLAB_HOST_DEVICE std::int64_t first_label() const { return first_column - index; }
  RNNTLAB_HOST_DEVICE std::int64_t cell(int t, int u) const { return first_cell + std::int64_t{t} * row_stride + u; }

  /// How many frames of column u have a blank arc that stays in the lattice or ends the path.
  RNNTLAB_HOST_DEVICE int blank_frames(int u) const { return u < columns - 1 ? frames - 1 : u < columns ? frames : 0; }
  RNNTLAB_HOST_DEVICE int label_frames(int u) const { return u < columns - 1 ? frames : 0; }
};

struct Cell {
  Utterance utterance;
  int t;
  int u;
  bool live;
};

class BatchIndex {
 public:
  /// `offsets` has N + 1 entries, the running sums of `extent`. Padded layouts do not read it.
  BatchIndex(const LatticeProblem& problem, const Offsets* offsets, RuleChanges changes = {})
      : utterances_(problem.utterances),
        cells_(problem.cells()),
        column_count_(problem.counts().columns.value()),
        fewest_frames_(changes.fewest_frames),
        frames_(static_cast<int>(problem.frames)),
        columns_(static_cast<int>(problem.columns)),
        row_width_(static_cast<int>(problem.row_width())),
        tokens_(row_width_ - changes.duration_columns),
        big_blanks_(changes.big_blanks),
        wildcard_(changes.wildcard),
        blank_(is_gathered(problem.layout) ? 0 : static_cast<int>(problem.blank)),
        packed_(is_packed(problem.layout)),
        gathered_(is_gathered(problem.layout)),
        labels_(problem.labels),
        frame_lengths_(problem.frame_lengths),
        label_lengths_(problem.label_lengths),
        offsets_(offsets) {}

  RNNTLAB_HOST_DEVICE std::int64_t utterances() const { return utterances_; }
  RNNTLAB_HOST_DEVICE std::int64_t cells() const { return cells_; }
  RNNTLAB_HOST_DEVICE std::int64_t label_slots() const { return column_count_ - utterances_; }
  RNNTLAB_HOST_DEVICE int row_width() const { return row_width_; }
  RNNTLAB_HOST_DEVICE int tokens() const { return tokens_; }
  RNNTLAB_HOST_DEVICE int frames() const { return frames_; }
  RNNTLAB_HOST_DEVICE int blank() const { return blank_; }

  /// What utterance n takes up in a packed layout, if its lengths are taken at their word.
  RNNTLAB_HOST_DEVICE Offsets extent(std::int64_t n) const {
    const std::int64_t columns = bounded(label_lengths_[n]) + 1;
    return {bounded(frame_lengths_[n]) * columns, columns};
  }

  RNNTLAB_HOST_DEVICE Utterance utterance(std::int64_t n) const {
    const std::int64_t frames = frame_lengths_[n];
    const std::int64_t labels = label_lengths_[n];
    bool valid = frames >= fewest_frames_ && frames <= frames_ && labels >= 0 && labels < columns_;
    Utterance result{n, 0, 0, columns_, padded_start(n), padded_start(n + 1), n * columns_};
    if (packed_) {
      const Offsets begin = offsets_[n];
      const Offsets end = offsets_[n + 1];
      // Each utterance has one column more than it has labels, so this is where its labels end.
      const std::int64_t end_label = end.column - (n + 1);
      valid = valid && end.cell <= cells_ && end_label <= label_slots();
      result.row_stride = valid ? static_cast<int>(labels) + 1 : 1;
      result.first_cell = smaller(begin.cell, cells_);
      result.end_cell = n + 1 == utterances_ ? cells_ : smaller(end.cell, cells_);
      result.first_column = valid ? begin.column : 0;
    }
    if (valid) {
      result.frames = static_cast<int>(frames);
      result.columns = static_cast<int>(labels) + 1;
    }
    return result;
  }

  RNNTLAB_HOST_DEVICE Cell locate(std::int64_t cell) const {
    const Utterance owner = utterance(packed_ ? search(cell) : cell / (std::int64_t{frames_} * columns_));
    const std::int64_t t = (cell - owner.first_cell) / owner.row_stride;
    const int u = static_cast<int>(cell - owner.first_cell - t * owner.row_stride);
    return {owner, static_cast<int>(t), u, t < owner.frames && u < owner.columns};
  }

  /// The class of the label arc out of column u, or kNoLabel if there is none or it is not a legal label.
  RNNTLAB_HOST_DEVICE int label(const Utterance& utterance, int u) const {
    if (u >= utterance.columns - 1) return kNoLabel;
    if (gathered_) return 1;
    const std::int64_t label = labels_[utterance.first_label() + u];
    return is_legal_label(label, tokens_, blank_, big_blanks_) || label == wildcard_ ? static_cast<int>(label)
                                                                                     : kNoLabel;
  }

  RNNTLAB_HOST_DEVICE bool has_bad_label(const Utterance& utterance, int u) const {
    return u < utterance.columns - 1 && label(utterance, u) == kNoLabel;
  }

  RNNTLAB_HOST_DEVICE bool has_bad_label(const Utterance& utterance) const {
    bool found = false;
    for (int u = 0; u < utterance.columns; ++u) found |= has_bad_label(utterance, u);
    return found;
  }

 private:
  RNNTLAB_HOST_DEVICE static std::int64_t bounded(std::int64_t length) {
    return length < 0 ? 0 : length > kMaxExtent ? kMaxExtent : length;
  }

  /// Unsigned, because it may overflow in a packed layout. There T and U are only bounds, and the result is not used.
  RNNTLAB_HOST_DEVICE std::int64_t padded_start(std::int64_t n) const {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(n) * frames_ * columns_);
  }

  /// The last utterance that starts at or before this cell.
  RNNTLAB_HOST_DEVICE std::int64_t search(std::int64_t cell) const {
    int low = 0;
    int high = static_cast<int>(utterances_);
    while (high - low > 1) {
      const int middle = (low + high) / 2;
      if (offsets_[middle].cell <= cell) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  std::int64_t utterances_;
  std::int64_t cells_;
  std::int64_t column_count_;
  int fewest_frames_;
  int frames_;
  int columns_;
  int row_width_;
  int tokens_;
  int big_blanks_;
  int wildcard_;
  int blank_;
  bool packed_;
  bool gathered_;
  IndexArray labels_;
  IndexArray frame_lengths_;
  IndexArray label_lengths_;
  const Offsets* offsets_;
};

}  // namespace rnntlab::core
