// The references of RNN-T and CTC against their lattices, written out as lists of arcs.
#include "reference/arcs.hpp"

#include <map>

#include "harness/checks/oracle.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

/// Arcs that each take one class of one row of scores.
struct ArcList {
  struct Use {
    int t;
    int u;
    int v;  ///< -1 for an arc that scores nothing.
  };
  std::vector<reference::Arc> arcs;
  std::vector<Use> uses;
  int end = 0;

  void add(int from, int to, Use use) {
    arcs.push_back({from, to, 0});
    uses.push_back(use);
  }
};

ArcList rnnt_arcs(int frames, const std::vector<int>& labels, int blank) {
  const int columns = static_cast<int>(labels.size()) + 1;
  ArcList list{{}, {}, frames * columns};
  for (int node = 0; node < list.end; ++node) {
    const int t = node / columns;
    const int u = node % columns;
    if (t + 1 < frames || u + 1 == columns) list.add(node, std::min(node + columns, list.end), {t, u, blank});
    if (u + 1 < columns) list.add(node, node + 1, {t, u, labels[u]});
  }
  return list;
}

/// Node (t, s) has spent t frames and is in state s. Paths start as if in the first blank.
ArcList ctc_arcs(int frames, const std::vector<int>& labels, int blank) {
  std::vector<int> classes{blank};
  for (const int label : labels) classes.insert(classes.end(), {label, blank});
  const int states = static_cast<int>(classes.size());
  ArcList list{{}, {}, (frames + 1) * states};
  for (int node = 0; node < frames * states; ++node) {
    const int s = node % states;
    for (int next = s; next < std::min(s + 3, states); ++next) {
      if (next < s + 2 || classes[next] != classes[s])
        list.add(node, node + states + next - s, {node / states, 0, classes[next]});
    }
  }
  for (int last = 1; last <= std::min(states, 2); ++last) list.add(list.end - last, list.end, {0, 0, -1});
  return list;
}

void expect_agreement(const harness::Oracle& oracle, std::int64_t n, ArcList list) {
  const harness::Input& scores = oracle.batch().inputs.front();
  const bool logits = oracle.batch().spec.input == InputKind::kLogits;
  const auto log_probs = [&](int t, int u) {
    Eigen::ArrayXf stored(scores.width());
    scores.read_row(n, t, u, stored.data());
    const reference::Row row = stored.cast<double>();
    return logits && row.maxCoeff() > -HUGE_VAL ? reference::Row(row - std::log(row.exp().sum())) : row;
  };
  for (std::size_t i = 0; i < list.arcs.size(); ++i) {
    const auto [t, u, v] = list.uses[i];
    if (v >= 0) list.arcs[i].log_prob = log_probs(t, u)[v];
  }
  const reference::ArcSolution solution = reference::solve_arcs(list.arcs, list.end);
  ASSERT_EQ(std::isinf(solution.cost), std::isinf(oracle.cost(n)));
  if (std::isinf(solution.cost)) return;
  EXPECT_NEAR(oracle.cost(n), solution.cost, 1e-10);
  EXPECT_NEAR(oracle.answers().best_path(n, nullptr), solution.best_path, 1e-10);

  std::map<std::pair<int, int>, reference::Row> gradients;
  for (std::size_t i = 0; i < list.arcs.size(); ++i) {
    const auto [t, u, v] = list.uses[i];
    if (v < 0) continue;
    reference::Row& row = gradients.try_emplace({t, u}, reference::Row::Zero(scores.width())).first->second;
    row[v] -= solution.posteriors[i];
    if (logits) row += solution.posteriors[i] * log_probs(t, u).exp();
  }
  for (const auto& [place, wanted] : gradients) {
    reference::Row got;
    oracle.gradient(0, {n, place.first, place.second}, got);
    EXPECT_LT((got - wanted).abs().maxCoeff(), 1e-10);
  }
}

TEST(ArcOracle, AgreesWithTheReferencesOfRnntAndCtc) {
  for (const auto& [op, arcs_of] : {std::pair{"rnnt", &rnnt_arcs}, {"ctc", &ctc_arcs}}) {
    for (const char* settings : {"lengths=ragged", "lengths=tight labels=repeated", "scores=masked input=log-probs",
                                 "scores=masked blank=last", "scores=no-path input=log-probs"}) {
      SCOPED_TRACE(fmt::format("{} {}", op, settings));
      const harness::Oracle oracle(batch_of(fmt::format("op={} N=4 T=19 U=7 V=5 {}", op, settings)));
      const harness::Batch& batch = oracle.batch();
      for (std::int64_t n = 0; n < batch.utterances(); ++n) {
        expect_agreement(oracle, n, arcs_of(batch.lengths[n].frames, batch.labels[n], batch.blank));
      }
    }
  }
}

TEST(ArcOracle, SumsParallelAndLongArcsInAnyOrder) {
  std::vector<reference::Arc> arcs{
      {1, 2, std::log(0.5)}, {0, 2, std::log(0.3)}, {0, 1, std::log(0.25)}, {0, 1, std::log(0.15)}};
  const reference::ArcSolution solution = reference::solve_arcs(arcs, 2);
  EXPECT_NEAR(solution.cost, -std::log(0.5), 1e-14);
  EXPECT_NEAR(solution.best_path, std::log(0.3), 1e-14);
  const std::vector wanted{0.4, 0.6, 0.25, 0.15};
  for (std::size_t i = 0; i < wanted.size(); ++i) EXPECT_NEAR(solution.posteriors[i], wanted[i], 1e-14);
  EXPECT_EQ(reference::solve_arcs(arcs, 3).cost, INFINITY);
  EXPECT_THROW(reference::solve_arcs(arcs, 1), std::invalid_argument);
  arcs[0].log_prob = NAN;
  EXPECT_TRUE(std::isnan(reference::solve_arcs(arcs, 2).cost));
}

}  // namespace
}  // namespace rnntlab::tests
