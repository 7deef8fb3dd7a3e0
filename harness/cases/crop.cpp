#include "harness/cases/crop.hpp"

#include <algorithm>
#include <memory>

#include "harness/cases/op.hpp"

namespace rnntlab::harness {
namespace {

/// The part of [0, length) inside [begin, end), as its start and size. Where they do not meet, it keeps the
/// last element, if there is one.
std::pair<int, int> overlap(int length, std::int64_t begin, std::int64_t end) {
  const int start = static_cast<int>(std::min<std::int64_t>(begin, std::max(length - 1, 0)));
  return {start, static_cast<int>(std::min<std::int64_t>(end, length)) - start};
}

/// The class that a label has once only some tokens are left.
int kept_class(int label, const Vocabulary& kept) {
  return kept.is_blank(label % kept.tokens) ? (kept.blank + 1) % kept.tokens : label % kept.tokens;
}

class CroppedRows {
 public:
  CroppedRows(const Batch& whole, std::size_t input, const Crop& crop)
      : whole_(whole), input_(whole.inputs[input]), crop_(crop), kept_(cropped(whole.spec, crop).vocabulary()) {}

  void fill(std::int64_t n, int t, int u, float* row) const {
    if (input_.by_utterance) n += crop_.utterance_begin;
    if (input_.by_frame) t += overlap(whole_.lengths[n].frames, crop_.frame_begin, crop_.frame_end).first;
    if (input_.by_column) u += overlap(whole_.lengths[n].labels + 1, crop_.column_begin, crop_.column_end).first;
    if (input_.by_class) u = whole_class(u);
    if (!input_.holds_classes) return input_.source(n, t, u, row);

    std::vector<float> full(whole_.classes());
    input_.source(n, t, u, full.data());
    for (int v = 0; v < crop_.classes; ++v) row[v] = full[whole_class(v)];
    // A row with a place on U scores one label. Any other row of an utterance scores them all.
    const std::vector<int>& labels = whole_.labels[n];
    const std::int64_t first = input_.by_column ? u : crop_.column_begin;
    const std::int64_t end = std::min(input_.by_column ? first + 1 : crop_.column_end, std::ssize(labels));
    for (std::int64_t i = end - 1; input_.by_utterance && i >= first; --i) {
      row[kept_class(labels[i], kept_)] = full[labels[i]];
    }
  }

 private:
  /// The blanks and the durations move. Any other class keeps its number.
  int whole_class(int v) const {
    if (v >= kept_.tokens) return v - kept_.tokens + whole_.vocabulary.tokens;
    return kept_.is_blank(v) ? v - kept_.blank + whole_.blank : v;
  }

  Batch whole_;
  Input input_;
  Crop crop_;
  Vocabulary kept_;
};

}  // namespace

CaseSpec cropped(CaseSpec spec, const Crop& crop) {
  spec.blank =
      std::to_string(std::min<std::int64_t>(spec.blank_index(), crop.classes - spec.op->duration_columns(spec) - 1));
  spec.utterances = crop.utterance_end - crop.utterance_begin;
  spec.frames = crop.frame_end - crop.frame_begin;
  spec.columns = crop.column_end - crop.column_begin;
  spec.classes = crop.classes;
  // No longer the pattern that its closed form describes.
  spec.scores = ScorePattern::kRandom;
  return spec;
}

Batch cropped(const Batch& batch, const Crop& crop) {
  Batch part(cropped(batch.spec, crop), {});
  for (std::int64_t n = crop.utterance_begin; n < crop.utterance_end; ++n) {
    const auto [first_column, columns] = overlap(batch.lengths[n].labels + 1, crop.column_begin, crop.column_end);
    part.lengths.push_back({overlap(batch.lengths[n].frames, crop.frame_begin, crop.frame_end).second, columns - 1});
    const auto first = batch.labels[n].begin() + first_column;
    std::transform(first, first + columns - 1, std::back_inserter(part.labels.emplace_back()),
                   [&](int label) { return kept_class(label, part.vocabulary); });
  }
  std::erase_if(part.inputs, [&](const Input& input) { return batch.find_input(input.name) == nullptr; });
  for (std::size_t i = 0; i < part.inputs.size(); ++i) part.inputs[i].source = batch.op().crop(batch, i, crop);
  return part;
}

RowSource crop_by_axes(const Batch& whole, std::size_t input, const Crop& crop) {
  return [rows = std::make_shared<CroppedRows>(whole, input, crop)](std::int64_t n, int t, int u, float* row) {
    rows->fill(n, t, u, row);
  };
}

}  // namespace rnntlab::harness
