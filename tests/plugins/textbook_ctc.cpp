#include <Eigen/Core>

#include <vector>

#include "tests/plugins/textbook.hpp"

namespace rnntlab::tests {
namespace {

class Transcript {
 public:
  Transcript(const TextbookCall& call, std::int64_t n, Slip slip)
      : p_(call),
        n_(n),
        slip_(slip),
        frames_(call.frame_lengths[n]),
        states_(2 * call.label_lengths[n] + 1),
        normalisers_(frames_),
        alphas_(frames_, states_),
        betas_(frames_, states_) {}

  void run() {
    for (int t = 0; t < frames_ && p_.has_logits; ++t) normalisers_[t] = log_sum_exp(scores(t), p_.classes);
    sweep();
    const float total = log_probability();
    const float divisor = p_.norm_by_times ? static_cast<float>(frames_) : 1;
    p_.costs[n_] = total == -INFINITY && slip_ == Slip::kNoPathCostsZero
                       ? 0
                       : -total / (slip_ == Slip::kNormByTimesInCost ? divisor : 1);
    for (int t = 0; p_.gradients != nullptr && t < p_.frames; ++t) {
      float* row = p_.gradients + offset(t);
      std::fill_n(row, p_.classes, 0.0F);
      if (t < frames_ && total > -INFINITY)
        write_frame(t, total, (p_.weights == nullptr ? 1 : p_.weights[n_]) / divisor, row);
    }
  }

 private:
  std::int64_t offset(int t) const {
    return (slip_ == Slip::kBatchMajorAssumed ? n_ * p_.frames + t : t * p_.utterances + n_) * p_.classes;
  }
  const float* scores(int t) const { return p_.scores + offset(t); }
  std::int64_t class_of(int s) const { return s % 2 == 0 ? p_.blank : p_.labels[n_ * (p_.columns - 1) + s / 2]; }
  float emission(int t, int s) const { return scores(t)[class_of(s)] - normalisers_[t]; }

  bool may_skip_to(int s) const {
    return s >= 2 && s < states_ && s % 2 == 1 &&
           (slip_ == Slip::kSkipsBetweenRepeats || class_of(s) != class_of(s - 2));
  }

  void sweep() {
    const int endings = slip_ == Slip::kEndsOnBlankOnly ? 1 : 2;
    for (int t = 0; t < frames_; ++t) {
      const int back = frames_ - 1 - t;
      const auto before = [&](int s) { return s < 0 ? -INFINITY : alphas_(t - 1, s); };
      const auto after = [&](int s) { return s >= states_ ? -INFINITY : betas_(back + 1, s) + emission(back + 1, s); };
      for (int s = 0; s < states_; ++s) {
        if (t == 0) {
          alphas_(t, s) = s < 2 ? emission(t, s) : -INFINITY;
          betas_(back, s) = s >= states_ - endings ? 0 : -INFINITY;
          continue;
        }
        alphas_(t, s) =
            log_add(log_add(before(s), before(s - 1)), may_skip_to(s) ? before(s - 2) : -INFINITY) + emission(t, s);
        betas_(back, s) = log_add(log_add(after(s), after(s + 1)), may_skip_to(s + 2) ? after(s + 2) : -INFINITY);
      }
    }
  }

  float log_probability() const {
    if (frames_ == 0) return states_ == 1 ? 0 : -INFINITY;
    return log_add(betas_(0, 0) + emission(0, 0), states_ > 1 ? betas_(0, 1) + emission(0, 1) : -INFINITY);
  }

  void write_frame(int t, float total, float weight, float* row) const {
    for (int s = 0; s < states_; ++s) {
      const float earlier = slip_ == Slip::kRepeatsOverwrite && s % 2 == 1 ? 0 : row[class_of(s)];
      row[class_of(s)] = earlier - std::exp(alphas_(t, s) + betas_(t, s) - total);
    }
    const bool adds_softmax = p_.has_logits || slip_ == Slip::kSoftmaxAddedToLogProbs;
    for (int v = 0; v < p_.classes; ++v)
      row[v] = (row[v] + (adds_softmax ? std::exp(scores(t)[v] - normalisers_[t]) : 0)) * weight;
  }

  const TextbookCall& p_;
  std::int64_t n_;
  Slip slip_;
  int frames_;
  int states_;
  std::vector<float> normalisers_;
  Eigen::ArrayXXf alphas_;
  Eigen::ArrayXXf betas_;
};

}  // namespace

void run_ctc(const TextbookCall& call, Slip slip) {
  for (std::int64_t n = 0; n < call.utterances; ++n) Transcript(call, n, slip).run();
}

}  // namespace rnntlab::tests
