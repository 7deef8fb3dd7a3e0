#pragma once

#include "ops/ctc/frame_run.hpp"

// From where each label of a best path starts and ends, to the path frame by frame and each label's confidence.
namespace rnntlab::core {

/// What an alignment leaves in its workspace for the steps below.
struct TraceNotes {
  const Normaliser* normalisers;  ///< (N, frames); null for log-probs.
  const bool* have_paths;         ///< (N) A path's score cannot tell, since it may have rounded to -inf.
  std::int64_t frames;            ///< Each utterance's places in the normalisers, and in the path.
};

/// What the steps below read. The scores may be the caller's, or those that a stream has kept.
template <class Element>
struct TracedPaths {
  BatchIndex batch;
  FrameRun run;
  TraceNotes notes;
  Alignment alignment;
  TokenSpans spans;

  /// Of the label in `slot` or, in the last slot, of the blank.
  RNNTLAB_HOST_DEVICE double log_prob(const Utterance& utterance, int t, int slot) const {
    const int column = run.column(batch, utterance, slot);
    if (column == kWildcardColumn) return run.wildcard.log_prob;
    const float score = run.score<Element>(utterance.index, t, column);
    return ToLogScore{notes.normalisers == nullptr ? no_normaliser()
                                                   : notes.normalisers[utterance.index * notes.frames + t]}(score)
        .value;
  }
};

/// For each frame of each utterance.
template <class Element>
struct WritePathFrame {
  TracedPaths<Element> paths;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const Utterance utterance = paths.batch.utterance(item / paths.notes.frames);
    const int t = static_cast<int>(item % paths.notes.frames);
    const bool is_live = t < utterance.frames && paths.notes.have_paths[utterance.index];
    const int slot = is_live ? slot_at(utterance, t) : 0;
    if (paths.spans.path != nullptr) paths.spans.path[item] = is_live ? ctc_class(paths.batch, utterance, slot) : -1;
    if (paths.spans.frame_scores != nullptr) {
      paths.spans.frame_scores[item] = is_live ? static_cast<float>(paths.log_prob(utterance, t, slot)) : NAN;
    }
  }

 private:
  /// The first label that ends after frame t holds it, unless it starts after it too.
  RNNTLAB_HOST_DEVICE int slot_at(const Utterance& utterance, int t) const {
    const int labels = utterance.columns - 1;
    int low = 0;
    for (int high = labels; low < high;) {
      const int middle = (low + high) / 2;
      if (paths.spans.ends[utterance.first_label() + middle] > t) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low < labels && paths.alignment.frames[utterance.first_label() + low] <= t ? low : labels;
  }
};

/// For each place that the batch has for a label.
template <class Element>
struct WriteConfidence {
  TracedPaths<Element> paths;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t width = paths.batch.label_slots() / paths.batch.utterances();
    const Utterance utterance = paths.batch.utterance(item / width);
    const int start = paths.alignment.frames[item];
    const int end = paths.spans.ends[item];
    double sum = 0;
    for (int t = start; t < end; ++t) sum += exp(paths.log_prob(utterance, t, static_cast<int>(item % width)));
    paths.spans.confidences[item] = start < 0 ? NAN : static_cast<float>(sum / (end - start));
  }
};

template <class Device>
void describe_paths(const Device& device, const BatchIndex& batch, const FrameRun& run, const TraceNotes& notes,
                    const Alignment& alignment, const TokenSpans& spans) {
  device.with_element(run.element_type, [&]<class Element>(Element) {
    const TracedPaths<Element> paths{batch, run, notes, alignment, spans};
    if (spans.path != nullptr || spans.frame_scores != nullptr)
      device.for_each(batch.utterances() * notes.frames, WritePathFrame<Element>{paths});
    if (spans.confidences != nullptr) device.for_each(batch.label_slots(), WriteConfidence<Element>{paths});
  });
}

/// The scores that a stream keeps for its spans: for each frame, one for each distinct id of the utterance.
struct KeptScores {
  float* scores;                    ///< (frames, ids)
  const std::int32_t* first_slots;  ///< (ids) A slot that has the id.
  int ids;
};

/// For each frame of a run and each id.
template <class Element>
struct KeepScore {
  FrameRun run;
  KeptScores kept;

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    const int t = run.begin + static_cast<int>(item / kept.ids);
    kept.scores[std::int64_t{run.begin} * kept.ids + item] =
        run.score<Element>(0, t, run.mapped[kept.first_slots[item % kept.ids]]);
  }
};

template <class Device>
void keep_scores(const Device& device, const FrameRun& run, const KeptScores& kept) {
  device.with_element(run.element_type, [&]<class Element>(Element) {
    device.for_each(std::int64_t{run.end - run.begin} * kept.ids, KeepScore<Element>{run, kept});
  });
}

}  // namespace rnntlab::core
