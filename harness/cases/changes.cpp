#include "harness/cases/changes.hpp"

#include <algorithm>

namespace rnntlab::harness {

Batch with_changed_rows(Batch batch, const ChangeRow& change) {
  // The scores no longer have the closed form of their pattern.
  batch.spec.scores = ScorePattern::kRandom;
  for (Input& input : batch.inputs) {
    if (!input.holds_floats()) continue;
    input.source = [original = input, change](std::int64_t n, int t, int u, float* row) {
      original.source(n, t, u, row);
      change(original, {n, t, u}, {row, static_cast<std::size_t>(original.width())});
    };
  }
  return batch;
}

Batch with_lower_values(const Batch& batch, Random random, const PickFrame& is_chosen) {
  return with_changed_rows(batch, [=](const InputShape& input, const RowPlace& place, std::span<float> row) {
    // The reference may give any number for an axis that the input lacks.
    const std::int64_t n = input.by_utterance ? place.n : 0;
    const int t = input.by_frame ? place.t : 0;
    if (!is_chosen(input, n, t)) return;
    const Random of_row = random.at(input.tensor, n, t, input.by_column || input.columns > 1 ? place.u : 0);
    for (std::size_t v = 0; v < row.size(); ++v) row[v] -= static_cast<float>(of_row.at(v).uniform());
  });
}

Batch with_other_values(const Batch& batch) {
  Batch other = with_lower_values(batch, Random(0), [](const InputShape&, std::int64_t, int) { return true; });
  for (std::vector<int>& labels : other.labels) {
    for (int& label : labels) {
      do label = (label + 1) % batch.vocabulary.tokens;
      while (batch.vocabulary.is_blank(label));
    }
  }
  return other;
}

Batch with_everything_changed(const Batch& batch) {
  Batch other = with_other_values(batch);
  const std::int64_t utterances = batch.utterances();
  std::ranges::rotate(other.lengths, other.lengths.begin() + 1);
  std::ranges::rotate(other.labels, other.labels.begin() + 1);
  other.label_padding.clear();
  for (Input& input : other.inputs) {
    input.source = [original = input, utterances](std::int64_t n, int t, int u, float* row) {
      original.source(original.by_utterance ? (n + 1) % utterances : n, t, u, row);
      if (!original.holds_floats() && !original.by_utterance) row[0] += row[0] < 0 ? 1 : -1;
    };
  }
  // Where the lengths are all alike, moving them changes nothing.
  Lengths& first = other.lengths.front();
  if (utterances > 1 && first.frames == batch.lengths[0].frames && first.labels == batch.lengths[0].labels) {
    first.frames -= first.frames > 2 ? 1 : 0;
    first.labels -= first.labels > 1 ? 1 : 0;
    other.labels.front().resize(first.labels);
  }
  return other;
}

}  // namespace rnntlab::harness
