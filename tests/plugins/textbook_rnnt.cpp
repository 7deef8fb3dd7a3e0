#include <Eigen/Core>

#include <vector>

#include "tests/plugins/textbook.hpp"

namespace rnntlab::tests {
namespace {

using Grid = Eigen::ArrayXXf;

class Utterance {
 public:
  Utterance(const TextbookCall& call, std::int64_t n, Slip slip)
      : p_(call),
        n_(n),
        slip_(slip),
        frames_(slip == Slip::kPaddedFramesUsed
                    ? static_cast<int>(call.frames)
                    : std::min(call.frame_lengths[n], slip == Slip::kFramesCapped ? 2048 : INT32_MAX)),
        labels_(std::min(call.label_lengths[n], slip == Slip::kBlockLimit ? 1023 : INT32_MAX)),
        blank_(slip == Slip::kBlankIsZero ? 0 : call.blank),
        normalisers_(Grid::Zero(frames_, labels_ + 1)),
        blanks_(Grid::Constant(frames_, labels_ + 1, -INFINITY)),
        emits_(blanks_),
        alphas_(blanks_),
        betas_(Grid::Constant(frames_ + 1, labels_ + 2, -INFINITY)) {}

  void run() {
    if (slip_ == Slip::kEmptyTranscriptSkipped && labels_ == 0) return;
    read_arcs();
    sweep();
    const float cost = -betas_(0, 0) * (slip_ == Slip::kFastEmitInCost ? 1 + p_.fastemit_lambda : 1);
    p_.costs[n_] = cost;
    for (int u = 0; slip_ == Slip::kPaddingAddedIn && frames_ < p_.frames && u < p_.columns; ++u)
      p_.costs[n_] += scores(frames_, u)[blank_];
    for (int t = 0; p_.gradients != nullptr && t < p_.frames; ++t) {
      for (int u = 0; u < p_.columns; ++u) {
        if (t < frames_ && u <= labels_ && cost < INFINITY) {
          write_cell(t, u);
        } else if (slip_ != Slip::kPaddingUnwritten) {
          write_padding(t, u);
        }
      }
    }
  }

 private:
  std::int64_t offset(int t, int u) const { return ((n_ * p_.frames + t) * p_.columns + u) * p_.classes; }

  const float* scores(int t, int u) const {
    // A 32-bit offset in small: the real one needs 8 GB to show, and is among the CUDA kernels.
    return p_.scores + (slip_ == Slip::kNarrowOffset ? offset(t, u) & 0xFFFF : offset(t, u));
  }

  float* gradients(int t, int u) const { return p_.gradients + offset(t, u); }

  int label(int u) const { return p_.labels[n_ * (p_.columns - 1) + (slip_ == Slip::kLabelIndexWraps ? u % 32 : u)]; }

  float add(float a, float b) const {
    if (slip_ == Slip::kProbabilityDomain) return std::log(std::exp(a) + std::exp(b));
    if (slip_ == Slip::kUnguardedLogAdd) return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
    return slip_ == Slip::kHalfAccumulator ? static_cast<float>(Eigen::half(log_add(a, b))) : log_add(a, b);
  }

  void read_arcs() {
    for (int t = 0; t < frames_; ++t) {
      for (int u = 0; u <= labels_; ++u) {
        const float* row = scores(t, u);
        if (p_.has_logits) normalisers_(t, u) = log_sum_exp(row, p_.classes, slip_ != Slip::kNoMaxSubtracted);
        if (t + 1 < frames_ || u == labels_) blanks_(t, u) = row[blank_] - normalisers_(t, u);
        if (u < labels_) emits_(t, u) = row[label(u)] - normalisers_(t, u);
      }
    }
    if (slip_ == Slip::kLastBlankDropped) blanks_(frames_ - 1, labels_) = 0;
  }

  void sweep() {
    betas_(frames_, labels_) = 0;
    for (int t = 0; t < frames_; ++t) {
      for (int u = 0; u <= labels_; ++u) {
        const float by_blank = t > 0 ? alphas_(t - 1, u) + blanks_(t - 1, u) : -INFINITY;
        const float by_label = u > 0 ? alphas_(t, u - 1) + emits_(t, u - 1) : -INFINITY;
        alphas_(t, u) = t + u == 0 ? 0 : add(by_blank, by_label);
        const int s = frames_ - 1 - t;
        const int w = labels_ - u;
        betas_(s, w) = add(blanks_(s, w) + betas_(s + 1, w), emits_(s, w) + betas_(s, w + 1));
      }
    }
  }

  void write_cell(int t, int u) const {
    const float boost = slip_ == Slip::kFastEmitIgnored ? 1 : 1 + p_.fastemit_lambda;
    const float blank = std::exp(alphas_(t, u) + blanks_(t, u) + betas_(t + 1, u) - betas_(0, 0)) *
                        (slip_ == Slip::kFastEmitOnBlank ? boost : 1);
    const float emit = std::exp(alphas_(t, u) + emits_(t, u) + betas_(t, u + 1) - betas_(0, 0)) * boost;
    float weight = p_.weights == nullptr ? 1 : p_.weights[slip_ == Slip::kFirstWeightForAll ? 0 : n_];
    if (slip_ == Slip::kOnePercentOff) weight *= 1.01F;
    if (slip_ == Slip::kJustPastBound) weight *= 1.00008F;
    if (slip_ == Slip::kWeightThroughHalf) weight = static_cast<float>(Eigen::half(weight));
    const float limit = p_.clamp > 0 ? p_.clamp : INFINITY;
    if (slip_ == Slip::kReadsWhatItWroteInPlace) std::fill_n(gradients(t, u), p_.classes, 0.0F);
    for (int v = 0; v < p_.classes; ++v) {
      float gradient = p_.has_logits ? std::exp(scores(t, u)[v] - normalisers_(t, u)) * (blank + emit) : 0;
      if (slip_ == Slip::kSoftmaxTermHalved && p_.classes > UINT16_MAX) gradient /= 2;
      if (slip_ == Slip::kSmallTermsFlushed && gradient < 1e-5F) gradient = 0;
      gradient -= (v == blank_ ? blank : 0) + (u < labels_ && v == label(u) ? emit : 0);
      gradients(t, u)[v] = std::clamp(gradient, -limit, slip_ == Slip::kOneSidedClamp ? INFINITY : limit) * weight;
    }
  }

  void write_padding(int t, int u) const {
    for (int v = 0; v < p_.classes; ++v) {
      gradients(t, u)[v] =
          slip_ == Slip::kPaddingMultipliedByZero && (t >= frames_ || u > labels_) ? 0 * scores(t, u)[v] : 0;
    }
    if (slip_ == Slip::kPaddingGetsGradient && t == frames_ && u == labels_) gradients(t, u)[blank_] = -1;
  }

  const TextbookCall& p_;
  std::int64_t n_;
  Slip slip_;
  int frames_;
  int labels_;
  std::int64_t blank_;
  Grid normalisers_;
  Grid blanks_;
  Grid emits_;
  Grid alphas_;
  Grid betas_;
};

}  // namespace

void run_rnnt(const TextbookCall& call, Slip slip) {
  const std::int64_t launched =
      slip == Slip::kGridLimit ? std::min<std::int64_t>(call.utterances, 65535) : call.utterances;
  for (std::int64_t n = 0; n < launched; ++n) Utterance(call, n, slip).run();
}

}  // namespace rnntlab::tests
