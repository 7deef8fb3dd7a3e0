// Connectionist temporal classification, as in Graves et al. (2006). State 2u + 1 is label u; the even ones are blanks.
#include "reference/ctc.hpp"

#include <utility>

#include "reference/log_math.hpp"

namespace rnntlab::reference {
namespace {

class Ctc final : public Solution {
 public:
  explicit Ctc(Utterance utterance)
      : utterance_(std::move(utterance)),
        frames_(utterance_.frames),
        states_(2 * static_cast<int>(utterance_.labels.size()) + 1),
        normalisers_(frames_),
        occupancy_(Grid::Zero(frames_, states_)) {
#pragma omp parallel for if (frames_ > kParallelCells)
    for (int t = 0; t < frames_; ++t) {
      if (utterance_.logits) normalisers_[t] = Normaliser::of(row_of(t));
    }
    const Grid emissions = read_emissions();
    if (emissions.hasNaN()) {
      cost_ = kNan;
      return;
    }
    const Grid alpha = alphas(emissions, log_add, nullptr);
    cost_ = -at_end(alpha, log_add);
    if (cost_ < kInfinity && frames_ > 0) find_occupancy(emissions, alpha, betas(emissions));
  }

  void gradient(int t, int /*u*/, double /*fastemit_lambda*/, Row& row) const override {
    if (utterance_.logits && cost_ < kInfinity) {
      row = normalisers_[t].softmax(row_of(t));
    } else {
      row.setZero();
    }
    for (int s = 0; s < states_; ++s) row[class_of(s)] -= occupancy_(t, s);
  }

  double best_path(const int* first_frames) const override {
    return at_end(alphas(read_emissions(), log_max, first_frames), log_max);
  }

 private:
  int class_of(int s) const { return s % 2 == 0 ? utterance_.blank : utterance_.labels[s / 2]; }

  /// A path may pass over the blank between two labels, unless they are the same.
  bool may_skip_to(int s) const { return s >= 2 && s < states_ && class_of(s) != class_of(s - 2); }

  Row row_of(int t) const {
    Row row;
    utterance_.read_row(t, 0, row);
    return row;
  }

  Grid read_emissions() const {
    Grid emissions(frames_, states_);
    for (int t = 0; t < frames_; ++t) {
      const Row row = row_of(t);
      for (int s = 0; s < states_; ++s) emissions(t, s) = normalisers_[t].log_prob(row[class_of(s)]);
    }
    return emissions;
  }

  /// With frame t's emission.
  Grid alphas(const Grid& emissions, Combine combine, const int* first_frames) const {
    Grid alpha(frames_, states_);
    for (int t = 0; t < frames_; ++t) {
      const auto earlier = [&](int s) {
        return s < 0 ? -kInfinity : t > 0 ? alpha(t - 1, s) : s == 0 ? 0 : -kInfinity;
      };
      for (int s = 0; s < states_; ++s) {
        const bool may_enter = first_frames == nullptr || s % 2 == 0 || first_frames[s / 2] == t;
        const double entering = combine(earlier(s - 1), may_skip_to(s) ? earlier(s - 2) : -kInfinity);
        alpha(t, s) = combine(earlier(s), may_enter ? entering : -kInfinity) + emissions(t, s);
      }
    }
    return alpha;
  }

  /// Without frame t's emission.
  Grid betas(const Grid& emissions) const {
    Grid beta = Grid::Constant(frames_, states_, -kInfinity);
    beta.row(frames_ - 1).tail(std::min(states_, 2)) = 0;
    for (int t = frames_ - 2; t >= 0; --t) {
      const auto later = [&](int s) { return s < states_ ? emissions(t + 1, s) + beta(t + 1, s) : -kInfinity; };
      for (int s = 0; s < states_; ++s) {
        beta(t, s) = log_add(log_add(later(s), later(s + 1)), may_skip_to(s + 2) ? later(s + 2) : -kInfinity);
      }
    }
    return beta;
  }

  /// With no frames, the one path is empty, and emits no label.
  double at_end(const Grid& alpha, Combine combine) const {
    if (frames_ == 0) return states_ == 1 ? 0 : -kInfinity;
    return combine(alpha(frames_ - 1, states_ - 1), states_ > 1 ? alpha(frames_ - 1, states_ - 2) : -kInfinity);
  }

  void find_occupancy(const Grid& emissions, const Grid& alpha, const Grid& beta) {
    for (int t = 0; t < frames_; ++t) {
      for (int s = 0; s < states_; ++s) {
        occupancy_(t, s) = std::exp(alpha(t, s) + beta(t, s) + cost_);
        if (occupancy_(t, s) <= kLikely) continue;
        lowest_arc_ = std::min(lowest_arc_, emissions(t, s));
        largest_log_ =
            std::max({largest_log_, std::abs(alpha(t, s)), std::abs(beta(t, s)), std::abs(normalisers_[t].maximum)});
      }
    }
  }

  Utterance utterance_;
  int frames_;
  int states_;
  std::vector<Normaliser> normalisers_;
  Grid occupancy_;
};

}  // namespace

std::unique_ptr<Solution> solve_ctc(Utterance utterance) { return std::make_unique<Ctc>(std::move(utterance)); }

/// A path is a way to share out T frames among 2L + 1 states, where each label, and the blank in each of `repeats`
/// pairs of equal neighbours, must have one.
double flat_ctc_cost(double frames, double labels, double repeats, double frame_log_prob) {
  if (frames < labels + repeats) return kInfinity;
  return -frames * frame_log_prob - log_binomial(frames + labels - repeats, 2 * labels);
}

}  // namespace rnntlab::reference
