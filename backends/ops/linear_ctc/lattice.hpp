#pragma once

#include <bit>

#include "batch/input_status.hpp"
#include "head/row_sum.hpp"
#include "ops/ctc/lattice.hpp"
#include "ops/linear_ctc/problem.hpp"
#include "rows/gradient_rule.hpp"

// The small CTC problem, which both devices share. Each of an utterance's own classes has a *column* in it. The blank
// has column 0, and the others follow in their order. For example, with the blank 5 and the labels 9, 2, 9:
//
//     class     2  5  9
//     column    1  0  2        so the labels become 2, 1, 2
namespace rnntlab::linear_ctc {

using head::RowSum;

constexpr int kWordClasses = 32;

RNNTLAB_HOST_DEVICE int count_bits(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  return std::popcount(bits);
#endif
}

/// Which of 32 classes are an utterance's own, and how many of its own come before them.
struct alignas(8) ClassWord {
  std::uint32_t bits;
  int before;

  /// How many own classes come before class v, which is one of these 32.
  RNNTLAB_HOST_DEVICE int rank_of(unsigned v) const {
    return before + count_bits(bits & ((1U << (v % kWordClasses)) - 1));
  }

  /// The bits of eight classes, from a multiple of eight.
  RNNTLAB_HOST_DEVICE unsigned piece_from(unsigned v) const { return bits >> (v % kWordClasses) & 0xFFU; }
};

/// What turns a frame's exponentials into the gradients of its logits. The default gives zeros.
struct alignas(16) FrameGradient {
  float maximum = INFINITY;
  float softmax_scale = 0;  ///< For 2^(logit - maximum), with the weight in it.
  float weight = 0;         ///< It is 0 for an utterance with no path, and NaN for one with a bad score.
};

struct Lattice {
  /// The words cover `padded_classes`, which is a multiple of 32.
  Lattice(const Problem& problem, int padded_classes, DeviceKind device, core::Arena& arena);

  /// From the own classes' log-probs to the costs and, if wanted, those log-probs' gradients.
  void solve(const Problem& problem, DeviceKind device, bool wants_gradients) const;

  RNNTLAB_HOST_DEVICE std::int64_t frame_index(std::int64_t n, int t) const { return n * frames + t; }
  RNNTLAB_HOST_DEVICE ClassWord& word_of(std::int64_t n, unsigned v) const {
    return words[n * (word_count + 1) + v / kWordClasses];
  }

  /// Both classes must be multiples of 32.
  RNNTLAB_HOST_DEVICE int own_between(std::int64_t n, int first, int end) const {
    return word_of(n, end).before - word_of(n, first).before;
  }

  RNNTLAB_HOST_DEVICE int own_count(std::int64_t n) const { return word_of(n, word_count * kWordClasses).before; }

  /// Of an own class, which comes before the blank if `past_blank` is negative, and is the blank if it is 0.
  RNNTLAB_HOST_DEVICE static int column_of(int rank, int past_blank) {
    return past_blank == 0 ? 0 : rank + (past_blank < 0 ? 1 : 0);
  }
  RNNTLAB_HOST_DEVICE int column_of(ClassWord word, int v) const { return column_of(word.rank_of(v), v - blank); }

  /// `scale` multiplies the utterance's weight.
  RNNTLAB_HOST_DEVICE FrameGradient frame_gradient(const core::GradientRule& rule, std::int64_t n, int t,
                                                   float scale) const {
    if (statuses[n] == UtteranceStatus::kNoPath) return {};
    const float weight = statuses[n] == UtteranceStatus::kOk ? rule.weight(n) * scale : NAN;
    const RowSum total = totals[frame_index(n, t)];
    return {total.maximum, weight / (1 + total.rest), weight};
  }

  /// The gradient of an own class's logit, for a weight of 1. `place` is in the arrays of columns.
  RNNTLAB_HOST_DEVICE float own_gradient(std::int64_t place) const {
    return core::fast_exp(log_probs[place]) + gradients[place];
  }

  std::int64_t utterances;
  int frames;
  int blank;
  int word_count;
  int width;  ///< The most columns that an utterance can have.

  ClassWord* words;      ///< (N, word_count + 1) The last one has no classes.
  std::int32_t* labels;  ///< (N, U - 1) As columns.
  int* live_frames;      ///< (N) It is 0 if the utterance has a bad length or label.
  RowSum* totals;        ///< (N, T) Over all classes.
  float* log_probs;      ///< (N, T, width) Until ToLogProbs has run, these are logits in base 2.
  float* gradients;      ///< (N, T, width) Minus the occupancies.
  void* ctc_workspace;
  const UtteranceStatus* statuses;

 private:
  core::CtcProblem small_problem(const Problem& problem) const;
};

/// A step on each utterance.
struct ListOwnClasses {
  Lattice lattice;
  core::BatchIndex batch;

  ListOwnClasses(const Lattice& own, const Problem& problem)
      : lattice(own), batch(problem, nullptr, {core::kFewestCtcFrames}) {}

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t n, const Lanes& lanes) const {
    const core::Utterance utterance = batch.utterance(n);
    const bool is_valid = core::input_status(batch, {}, utterance, lanes) == UtteranceStatus::kOk;
    ClassWord* words = &lattice.word_of(n, 0);
    for (int i = lanes.index; i <= lattice.word_count; i += Lanes::kCount) words[i] = {};
    lanes.synchronise();
    for (int slot = lanes.index; is_valid && slot < utterance.columns; slot += Lanes::kCount)
      mark(n, core::ctc_class(batch, utterance, slot));
    lanes.synchronise();

    const int each = (lattice.word_count + Lanes::kCount) / Lanes::kCount;
    const int end = core::smaller((lanes.index + 1) * each, lattice.word_count + 1);
    int count = 0;
    for (int i = lanes.index * each; i < end; ++i) count += count_bits(words[i].bits);
    int before = lanes.scan(count, core::Plus{}) - count;
    for (int i = lanes.index * each; i < end; before += count_bits(words[i++].bits)) words[i].before = before;
    lanes.synchronise();

    for (int u = lanes.index; u + 1 < utterance.columns; u += Lanes::kCount) {
      const int label = batch.label(utterance, u);
      lattice.labels[utterance.first_label() + u] =
          is_valid ? lattice.column_of(lattice.word_of(n, label), label) : core::kNoLabel;
    }
    if (lanes.index == 0) lattice.live_frames[n] = is_valid ? utterance.frames : 0;
  }

 private:
  RNNTLAB_HOST_DEVICE void mark(std::int64_t n, int v) const {
#ifdef __CUDA_ARCH__
    atomicOr(&lattice.word_of(n, v).bits, 1U << (v % kWordClasses));
#else
    lattice.word_of(n, v).bits |= 1U << (v % kWordClasses);
#endif
  }
};

/// A step on each frame of the padded batch.
struct ToLogProbs {
  Lattice lattice;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t frame, const Lanes& lanes) const {
    const std::int64_t n = frame / lattice.frames;
    float* row = lattice.log_probs + frame * lattice.width;
    // CTC reads the blank's column even where a label is bad.
    if (frame - n * lattice.frames >= lattice.live_frames[n]) {
      if (lanes.index == 0) row[0] = 0;
      return;
    }
    const auto log_prob = lattice.totals[frame].log_probs();
    const int columns = lattice.own_count(n);
    for (int column = lanes.index; column < columns; column += Lanes::kCount) row[column] = log_prob(row[column]);
  }
};

}  // namespace rnntlab::linear_ctc
