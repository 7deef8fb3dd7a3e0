// The lattice on the CPU: the same steps, in the same arrays, as the CUDA wavefront, with one task for each half.
#include <algorithm>
#include <cfloat>

#include "lattice/halves.hpp"
#include "ops/rnnt/backtrace.hpp"
#include "ops/rnnt/cpu/phases.hpp"

namespace rnntlab::cpu {
namespace {

using core::ArcPair;
using core::kChunkSteps;
using core::Scaled;
using core::Utterance;

class Lattice {
 public:
  Lattice(const core::Plan& plan, std::int64_t n)
      : plan_(plan),
        utterance_(plan.batch.utterance(n)),
        last_column_(utterance_.columns - 1),
        cut_(core::before_cut(utterance_).end * kChunkSteps),
        steps_(utterance_.frames + last_column_) {}

  const Utterance& utterance() const { return utterance_; }

  /// Alphas up to the cut; or, with log scores, best paths all the way.
  template <class Value>
  void recurse_forward(bool keep_shares) const {
    Value* alphas = plan_.workspace.at_cut<Value>(utterance_, true);
    std::fill_n(alphas, utterance_.columns, core::zero<Value>());
    alphas[0] = core::one<Value>();
    for (int step = 0; step < (std::is_same_v<Value, Scaled> ? cut_ : steps_); ++step) {
      for (int u = std::min(step + 1, last_column_); u >= lowest_column(step); --u) {
        const Value by_label = u > 0 ? alphas[u - 1] * arcs<Value>(step, u - 1).label : core::zero<Value>();
        alphas[u] = record(core::merge(alphas[u] * arcs<Value>(step, u).blank, by_label), step, u, keep_shares);
      }
    }
  }

  void recurse_backward(bool keep_shares) const {
    Scaled* betas = plan_.workspace.at_cut(utterance_, false);
    std::fill_n(betas, utterance_.columns, core::zero());
    betas[last_column_] = core::one();
    for (int step = steps_ - 1; step >= cut_; --step) {
      for (int u = lowest_column(step); u <= std::min(step, last_column_); ++u) {
        const core::Arcs out = arcs<Scaled>(step, u);
        const Scaled by_label = u < last_column_ ? betas[u + 1] * out.label : core::zero();
        betas[u] = record(core::merge(betas[u] * out.blank, by_label), step, u, keep_shares);
      }
    }
  }

  void flow_to_start(Scaled total) const {
    float* occupancy = occupancy_at_cut(0, total);
    for (int step = cut_ - 1; step >= 0; --step) {
      float by_label = 0;
      for (int u = std::min(step + 1, last_column_); u >= lowest_column(step); --u) {
        const ArcPair<float> incoming = split(occupancy[u], step, u);
        if (u <= step) posteriors(step - u, u) = {incoming.blank, by_label};
        occupancy[u] = incoming.blank + by_label;
        by_label = incoming.label;
      }
    }
  }

  void flow_to_end(Scaled total) const {
    float* occupancy = occupancy_at_cut(1, total);
    for (int step = cut_; step < steps_; ++step) {
      float by_label = 0;
      const int highest = std::min(step, last_column_);
      for (int u = lowest_column(step); u <= highest; ++u) {
        const ArcPair<float> outgoing = split(occupancy[u], step, u);
        posteriors(step - u, u) = outgoing;
        occupancy[u] = outgoing.blank + by_label;
        by_label = outgoing.label;
      }
      if (highest < last_column_) occupancy[highest + 1] = by_label;
    }
  }

  void fail(UtteranceStatus status) const {
    for (int t = 0; t < utterance_.frames; ++t) {
      for (int u = 0; u <= last_column_; ++u) posteriors(t, u) = core::failed_posteriors(utterance_, status, t, u);
    }
  }

 private:
  int lowest_column(int step) const { return std::max(step - utterance_.frames + 1, 0); }

  template <class Value>
  ArcPair<Value> arcs(int step, int u) const {
    const int t = step - u;
    return t >= 0 && t < utterance_.frames ? *plan_.workspace.arcs_at<Value>(utterance_, t, u)
                                           : core::idle_arcs<Value>();
  }

  core::Share& share(int step, int u) const {
    return plan_.workspace.shares_at(utterance_, step / kChunkSteps, u)->at[step % kChunkSteps];
  }

  ArcPair<float>& posteriors(int t, int u) const { return plan_.workspace.posteriors[utterance_.cell(t, u)]; }

  template <class Value>
  Value record(core::Merged<Value> merged, int step, int u, bool keep_shares) const {
    if (keep_shares) share(step, u) = merged.share;
    return step % kChunkSteps == 0 ? core::renormalised(merged.sum) : merged.sum;
  }

  /// Flushes subnormals as the GPU does. They are slow, and rounding can keep one alive for ever.
  ArcPair<float> split(float occupancy, int step, int u) const {
    return occupancy < FLT_MIN ? ArcPair<float>{0, 0} : core::split(occupancy, share(step, u));
  }

  float* occupancy_at_cut(int half, Scaled total) const {
    float* occupancy =
        plan_.workspace.occupancies + 2 * utterance_.first_column + std::int64_t{half} * utterance_.columns;
    for (int u = 0; u <= last_column_; ++u)
      occupancy[u] = core::fraction_of(plan_.workspace.paths_through_cut(utterance_, u), total);
    return occupancy;
  }

  const core::Plan& plan_;
  Utterance utterance_;
  int last_column_;
  int cut_;
  int steps_;
};

}  // namespace

void recurse(const core::Plan& plan, bool keep_shares) {
  for_each_half(plan.problem, [&](std::int64_t n, bool is_first) {
    const Lattice lattice(plan, n);
    if (!lattice.utterance().has_valid_lengths()) return;
    is_first ? lattice.recurse_forward<Scaled>(keep_shares) : lattice.recurse_backward(keep_shares);
  });
}

void flow(const core::Plan& plan, bool want_posteriors) {
  for_each_half(plan.problem, [&](std::int64_t n, bool is_first) {
    const Lattice lattice(plan, n);
    const Utterance& utterance = lattice.utterance();
    const Scaled total =
        sum_columns(0, utterance.columns, [&](int u) { return plan.workspace.paths_through_cut(utterance, u); });
    const UtteranceStatus status = core::status_of(utterance, plan.batch.has_bad_label(utterance), total);
    if (is_first) core::CostWriter::of(plan.problem).write(utterance, status, total);
    if (!want_posteriors) return;
    if (status == UtteranceStatus::kOk) {
      is_first ? lattice.flow_to_start(total) : lattice.flow_to_end(total);
    } else if (is_first) {
      lattice.fail(status);
    }
  });
}

void align(const core::Plan& plan) {
  const Alignment& alignment = plan.problem.alignment;
  std::fill_n(alignment.frames, plan.batch.label_slots(), -1);
  for_each_lattice(plan.batch.utterances(), plan.batch.cells(), [&](std::int64_t n) {
    const Lattice lattice(plan, n);
    if (lattice.utterance().has_valid_lengths()) lattice.recurse_forward<core::LogScore>(true);
    core::trace_rnnt(plan.batch, plan.workspace, n, {alignment, plan.problem.statuses});
  });
}

}  // namespace rnntlab::cpu
