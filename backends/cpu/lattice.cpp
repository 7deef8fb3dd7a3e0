// The lattice on the CPU: the same steps, in the same arrays, as the CUDA wavefront, with one task for each half.
#include <algorithm>
#include <cfloat>

#include "cpu/phases.hpp"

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
        steps_(utterance_.frames + last_column_),
        alphas_(plan.workspace.cut_alphas + utterance_.first_column),
        betas_(plan.workspace.cut_betas + utterance_.first_column) {}

  const Utterance& utterance() const { return utterance_; }

  void sweep_alphas(bool keep_shares) const {
    std::fill_n(alphas_, utterance_.columns, core::zero());
    alphas_[0] = core::one();
    for (int step = 0; step < cut_; ++step) {
      for (int u = std::min(step + 1, last_column_); u >= lowest_column(step); --u) {
        const Scaled by_label = u > 0 ? alphas_[u - 1] * arcs(step, u - 1).label : core::zero();
        alphas_[u] = record(core::merge(alphas_[u] * arcs(step, u).blank, by_label), step, u, keep_shares);
      }
    }
  }

  void sweep_betas(bool keep_shares) const {
    std::fill_n(betas_, utterance_.columns, core::zero());
    betas_[last_column_] = core::one();
    for (int step = steps_ - 1; step >= cut_; --step) {
      for (int u = lowest_column(step); u <= std::min(step, last_column_); ++u) {
        const core::Arcs out = arcs(step, u);
        const Scaled by_label = u < last_column_ ? betas_[u + 1] * out.label : core::zero();
        betas_[u] = record(core::merge(betas_[u] * out.blank, by_label), step, u, keep_shares);
      }
    }
  }

  /// The sum over paths. Pairwise, so that its rounding error does not grow with the number of columns.
  Scaled total(int begin, int end) const {
    if (end - begin <= 1) return end == begin ? core::zero() : alphas_[begin] * betas_[begin];
    const int middle = (begin + end) / 2;
    return total(begin, middle) + total(middle, end);
  }

  bool has_bad_label() const {
    for (int u = 0; u < last_column_; ++u) {
      if (plan_.batch.has_bad_label(utterance_, u)) return true;
    }
    return false;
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

  core::Arcs arcs(int step, int u) const {
    const int t = step - u;
    return t >= 0 && t < utterance_.frames ? *plan_.workspace.arcs_at(utterance_, t, u) : core::idle_arcs();
  }

  core::Share& share(int step, int u) const {
    return plan_.workspace.shares_at(utterance_, step / kChunkSteps, u)->at[step % kChunkSteps];
  }

  ArcPair<float>& posteriors(int t, int u) const { return plan_.workspace.posteriors[utterance_.cell(t, u)]; }

  Scaled record(core::Merged merged, int step, int u, bool keep_shares) const {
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
    for (int u = 0; u <= last_column_; ++u) occupancy[u] = core::fraction_of(alphas_[u] * betas_[u], total);
    return occupancy;
  }

  const core::Plan& plan_;
  Utterance utterance_;
  int last_column_;
  int cut_;
  int steps_;
  Scaled* alphas_;
  Scaled* betas_;
};

template <class Visit>
void for_each_half(const core::Plan& plan, const Visit& visit) {
  constexpr std::int64_t kCellsWorthAThread = 2048;
#pragma omp parallel for schedule(guided) if (plan.batch.cells() > kCellsWorthAThread)
  for (std::int64_t task = 0; task < 2 * plan.batch.utterances(); ++task) visit(Lattice(plan, task / 2), task % 2 == 0);
}

}  // namespace

void sweep(const core::Plan& plan, bool keep_shares) {
  for_each_half(plan, [&](const Lattice& lattice, bool first_half) {
    if (!lattice.utterance().has_valid_lengths()) return;
    first_half ? lattice.sweep_alphas(keep_shares) : lattice.sweep_betas(keep_shares);
  });
}

void flow(const core::Plan& plan, core::CostWriter costs, bool want_posteriors) {
  for_each_half(plan, [&](const Lattice& lattice, bool first_half) {
    const Scaled total = core::renormalised(lattice.total(0, lattice.utterance().columns));
    const UtteranceStatus status = core::status_of(lattice.utterance(), lattice.has_bad_label(), total);
    if (first_half) costs.write(lattice.utterance().index, status, total);
    if (!want_posteriors) return;
    if (status == UtteranceStatus::kOk) {
      first_half ? lattice.flow_to_start(total) : lattice.flow_to_end(total);
    } else if (first_half) {
      lattice.fail(status);
    }
  });
}

}  // namespace rnntlab::cpu
