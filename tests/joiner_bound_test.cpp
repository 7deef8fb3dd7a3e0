// Which cells the joiner leaves out, and that leaving them out is safe.
#include <cmath>
#include <string_view>

#include "tests/joiner_placement.hpp"

namespace rnntlab::tests::joining {
namespace {

using JoinerBound = OnEachTarget;

constexpr Shape kSpeechShape{3, 60, 15, 24, 20};

TEST_P(JoinerBound, ATrainedModelNeedsFewCells) {
  Case input = trained({2, 120, 25, 32, 30});
  input.problem.tolerance = 0x1p-20F;
  Placement placement(input, GetParam());
  expect_close(input, placement.run().outputs(), expected_outputs(input));
  const joiner::CellCounts counts = placement.counts();
  EXPECT_LT(counts.forward, counts.live / 3);
  EXPECT_LE(counts.backward, counts.forward);
  EXPECT_GE(counts.backward, input.frame_lengths[0] + input.label_lengths[0]);
}

TEST_P(JoinerBound, TheBoundSeesTheSameDropoutAndRoundingAsTheProducts) {
  for (const ElementType type : {ElementType::kFloat32, ElementType::kFloat16, ElementType::kBFloat16}) {
    // Rows that are a whole number of pieces have code of their own.
    for (const int hidden_size : {27, 40}) {
      Case input = trained({2, 60, 15, hidden_size, 20}, type);
      input.problem.dropout = 0.2F;
      Placement bounded(input, GetParam());
      const Outputs actual = bounded.run().outputs();
      EXPECT_LT(bounded.counts().forward, bounded.counts().live);
      input.problem.tolerance = 0;
      const Outputs complete = outputs_of(input, GetParam());
      for (int n = 0; n < 2; ++n) EXPECT_NEAR(actual.costs[n], complete.costs[n], 0x1p-14);
      EXPECT_LT(relative_error(actual.encoder, complete.encoder), 0x1p-9);
    }
  }
}

TEST_P(JoinerBound, ReluTurnsMinusInfinityIntoZeroEvenWhereItIsDropped) {
  for (const ElementType type : {ElementType::kFloat16, ElementType::kBFloat16}) {
    Case input = trained({2, 60, 15, 40, 20}, type);
    input.problem.dropout = 0.2F;
    const auto costs_with = [&](float state) {
      for (int t = 0; t < input.frame_lengths[0]; ++t) input.encoder_at(0, t, 39) = state;
      Placement placement(input, GetParam());
      std::vector<double> costs = placement.run().outputs().costs;
      EXPECT_LT(placement.counts().forward, placement.counts().live / 2);
      return costs;
    };
    EXPECT_EQ(costs_with(-INFINITY), costs_with(-1000));
  }
}

TEST_P(JoinerBound, AnUntrainedModelGoesWithoutTheBoundButStillHasBands) {
  Placement placement(untrained({1, 80, 40, 8, 40}, ElementType::kBFloat16), GetParam());
  const joiner::CellCounts counts = placement.run().counts();
  EXPECT_EQ(counts.live, 80 * 40);
  EXPECT_EQ(counts.forward, counts.live);
  EXPECT_LT(counts.backward, counts.live * 2 / 3);
}

TEST_P(JoinerBound, AToleranceOfZeroVisitsEveryCell) {
  Case input = trained(kSpeechShape);
  input.problem.tolerance = 0;
  Placement placement(input, GetParam());
  const joiner::CellCounts counts = placement.run().counts();
  EXPECT_EQ(counts.forward, counts.live);
  EXPECT_EQ(counts.backward, counts.live);
}

TEST_P(JoinerBound, TheTrueCostLiesWithinTheToleranceDespiteDecoys) {
  int pruned_runs = 0;
  int misleading_cases = 0;
  constexpr int kCases = 12;
  for (unsigned seed = 0; seed < kCases; ++seed) {
    Case input = with_decoys(kSpeechShape, seed);
    const std::vector<double> true_costs = expected_outputs(input).costs;
    for (const float tolerance : {0.5F, 1e-2F, 1e-4F}) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", tolerance " << tolerance);
      input.problem.tolerance = tolerance;
      Placement placement(input, GetParam());
      const std::vector<double> costs = placement.run(api::Pass::kCosts).outputs().costs;
      for (int n = 0; n < kSpeechShape.utterances; ++n) {
        const double rounding = 2e-5 + 1e-6 * true_costs[n];
        EXPECT_GE(true_costs[n], costs[n] - rounding);
        EXPECT_LE(true_costs[n], costs[n] + tolerance + rounding);
      }
      pruned_runs += placement.counts().forward < placement.counts().live ? 1 : 0;
    }
    // Without the third class, the lattice is nearly the one that the bound sees.
    input.bias[kSpeechShape.classes - 2] = -INFINITY;
    misleading_cases += true_costs[0] - expected_outputs(input).costs[0] > 10 ? 1 : 0;
  }
  // The property means little unless cells were left out, and the decoys did mislead.
  EXPECT_GE(pruned_runs, 2 * kCases);
  EXPECT_GE(misleading_cases, kCases * 3 / 4);
}

TEST_P(JoinerBound, TheLastRoundFinishesAModelThatTheBoundNeverFits) {
  // The samples look tight, because the blank is likely. But every arc is overstated, so unvisited paths always win.
  Case input = untrained({1, 200, 100, 8, 6});
  input.bias.back() = 1;
  // A loose tolerance keeps the selective rounds narrow, so they cannot cover the lattice by themselves.
  input.problem.tolerance = 0.5F;
  struct : PhaseObserver {
    int solutions = 0;
    void begin_phase(const char* name) override { solutions += std::string_view(name) == "lattice" ? 1 : 0; }
  } observer;
  Placement placement(input, GetParam());
  placement.problem.observer = &observer;
  EXPECT_NEAR(placement.run(api::Pass::kCosts).outputs().costs[0], expected_outputs(input).costs[0], 1e-4);
  // Once before each round, and once at the end. The CPU would have stopped sooner if the doubt had allowed it.
  EXPECT_EQ(observer.solutions, joiner::kSelectiveRounds + 2);
  EXPECT_EQ(placement.counts().forward, placement.counts().live);
}

RUN_ON_EACH_TARGET(JoinerBound);

}  // namespace
}  // namespace rnntlab::tests::joining
