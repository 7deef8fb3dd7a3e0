// The reference of the transducer lattices, against each lattice written out as a list of arcs and against known
// values.
#include <map>

#include "harness/checks/oracle.hpp"
#include "harness/ops/pruning.hpp"
#include "reference/arcs.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests::transducers {
namespace {

using reference::Row;

/// One utterance's lattice, straight from the table in docs/transducers.md. Its cost is a function of the scores, so
/// the gradient can be checked by differences.
class WrittenLattice {
 public:
  WrittenLattice(const harness::Batch& batch, std::int64_t n)
      : batch_(batch),
        variant_(with_ranges(variant_of(batch.spec), batch, n)),
        labels_(batch.labels[n]),
        frames_(batch.lengths[n].frames) {
    const harness::Input& scores = batch.inputs.front();
    Eigen::ArrayXf row(scores.width());
    for (int t = 0; t < frames_; ++t) {
      for (int j = 0; j < scores.live_columns(batch.lengths[n]); ++j) {
        scores.read_row(n, t, j, row.data());
        rows[{t, j}] = row.cast<double>();
      }
    }
  }

  reference::ArcSolution solve() const {
    using enum reference::Topology;
    const int last = static_cast<int>(labels_.size());
    const int end = frames_ * (last + 1);
    std::vector<reference::Arc> arcs;
    for (int node = 0; node < end; ++node) {
      const int t = node / (last + 1);
      const int u = node % (last + 1);
      const auto add = [&](int frames, int labels, double log_prob) {
        const bool may_end = labels == 0 || variant_.topology != kRegular;
        log_prob += labels * variant_.delay_penalty * ((frames_ - 1) / 2.0 - t) - variant_.sigma;
        if (t + frames < frames_) arcs.push_back({node, node + frames * (last + 1) + labels, log_prob});
        if (t + frames == frames_ && u + labels == last && may_end) arcs.push_back({node, end, log_prob});
      };
      const Row own = log_probs(t, u);
      const double blank = own[batch_.blank];
      for (int i = 0; i < std::ssize(variant_.durations); ++i) {
        if (variant_.durations[i] > 0) add(variant_.durations[i], 0, blank + own[batch_.vocabulary.tokens + i]);
        if (u < last) add(variant_.durations[i], 1, own[labels_[u]] + own[batch_.vocabulary.tokens + i]);
      }
      if (!variant_.durations.empty()) continue;
      add(1, 0, blank);
      for (int i = 0; i < std::ssize(variant_.big_blank_durations); ++i)
        add(variant_.big_blank_durations[i], 0, own[batch_.blank - 1 - i]);
      if (u == last) continue;
      const double next_blank = variant_.topology == kConstrained ? log_probs(t, u + 1)[batch_.blank] : 0;
      add(variant_.topology == kRegular ? 0 : 1, 1, own[labels_[u]] + next_blank);
    }
    return reference::solve_arcs(arcs, end);
  }

  std::map<std::pair<int, int>, Row> rows;

 private:
  Row log_probs(int t, int u) const {
    if (!variant_.keeps(t, u)) return Row::Constant(batch_.classes(), -HUGE_VAL);
    Row weights = rows.at({t, variant_.range_width > 0 ? u - variant_.range_starts[t] : u}).exp();
    const double gate = weights[batch_.blank] / (1 + weights[batch_.blank]);
    if (variant_.hat) weights[batch_.blank] = 0;
    weights.head(batch_.vocabulary.tokens) /= weights.head(batch_.vocabulary.tokens).sum();
    weights.tail(variant_.durations.size()) /= weights.tail(variant_.durations.size()).sum();
    if (variant_.hat) {
      weights *= 1 - gate;
      weights[batch_.blank] = gate;
    }
    return weights.log();
  }

  const harness::Batch& batch_;
  reference::Variant variant_;
  std::vector<int> labels_;
  int frames_;
};

TEST(TransducerReference, AgreesWithItsArcsAndWithTheirDifferences) {
  constexpr double kStep = 1e-6;
  for (const char* settings :
       {"topology=modified", "topology=constrained delay_penalty=0.3 sigma=0.2", "delay_penalty=2",
        "hat=true blank=middle", "big_blank_durations=3,2 blank=last sigma=0.05", "op=tdt durations=2,0,1 sigma=0.05",
        "op=tdt durations=1,3 delay_penalty=0.1", "op=pruned range_width=2",
        "op=pruned range_width=2 topology=constrained hat=true"}) {
    SCOPED_TRACE(settings);
    const harness::Oracle oracle(batch_of(fmt::format("N=2 T=6 U=4 V=6 lengths=speech {}", settings)));
    for (std::int64_t n = 0; n < 2; ++n) {
      WrittenLattice lattice(oracle.batch(), n);
      const reference::ArcSolution solution = lattice.solve();
      ASSERT_NEAR(oracle.cost(n), solution.cost, 1e-10);
      EXPECT_NEAR(oracle.answers().best_path(n, nullptr), solution.best_path, 1e-10);
      for (auto& [place, row] : lattice.rows) {
        Row gradient;
        oracle.gradient(0, {n, place.first, place.second}, gradient);
        const int v = (place.first + 2 * place.second) % static_cast<int>(row.size());
        row[v] += kStep;
        EXPECT_NEAR(gradient[v], (lattice.solve().cost - solution.cost) / kStep, 1e-5);
        row[v] -= kStep;
      }
    }
  }
}

TEST(TransducerReference, GivesTheKnownCostsOfEqualLogits) {
  for (const auto& [settings, cost] : {std::pair{"op=tdt T=3 U=2 V=7 durations=0,1,2 sigma=0.05", 4.155739},
                                       {"op=tdt T=3 U=2 V=4 durations=1,2", 1.856298},
                                       {"op=tdt T=2 U=2 V=5 durations=0,1,2", 2.736221},
                                       {"op=tdt T=2 U=2 V=5 durations=0,1,2 sigma=0.05", 2.843213},
                                       {"T=4 U=2 V=6 blank=5 big_blank_durations=2,4 sigma=0.05", 3.239330},
                                       {"T=1 U=2 V=2 topology=constrained sigma=1", 2.386294},
                                       {"op=pruned T=3 U=1 V=2", 2.079442}}) {
    EXPECT_NEAR(harness::Oracle(batch_of(fmt::format("N=1 scores=flat {}", settings))).cost(0), cost, 1e-6) << settings;
  }
}

}  // namespace
}  // namespace rnntlab::tests::transducers
