// The harness on the joiner: its bounds must pass right kernels and catch wrong ones, and each command must work.

#include "harness/cases/npy.hpp"
#include "harness/checks/verifier.hpp"
#include "harness/loaders/catalogue.hpp"
#include "harness/loaders/library.hpp"
#include "harness/ops/joiner/lattice_errors.hpp"
#include "reports/summaries.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests::joining {
namespace {

harness::Result verdict_on(const std::string& backend, const std::string& settings) {
  harness::Catalogue catalogue;
  catalogue.add(harness::load_library((build_folder() / "lib/libjoiners.so").string(), Grade::kFloat32), "");
  return verdict_of(catalogue.find(backend), batch_of("op=joiner " + settings));
}

struct WrongJoiner {
  const char* name;
  const char* settings;
  const char* check;
  const char* symptom;
};

constexpr WrongJoiner kWrongJoiners[] = {
    {"last-class-left-out", "N=1 T=6 U=3 H=8 V=40 dtype=bf16", "cost", "value"},
    {"logits-summed-in-the-type", "N=4 T=1 U=1 H=4000 V=3 dtype=f16", "cost", "value"},
    {"bound-trusted", "N=1 T=30 U=7 H=8 V=9 model=decoys tolerance=0.01", "cost", "value"},
    {"cost-above", "N=1 T=6 U=3 H=8 V=5 tolerance=0.001", "cost", "value"},
    {"encoder-off", "N=1 T=6 U=3 H=8 V=5 dtype=f16", "gradient", "value in encoder"},
    {"encoder-without-dropout-scale", "N=1 T=6 U=3 H=8 V=5 dropout=0.2 dtype=bf16", "gradient", "value in encoder"},
    {"predictor-off", "N=1 T=6 U=3 H=8 V=5 dtype=f16", "gradient", "value in predictor"},
    {"predictor-without-last-frame", "N=1 T=6 U=3 H=8 V=5 dtype=bf16", "gradient", "value in predictor"},
    {"weight-off", "N=1 T=6 U=3 H=8 V=5 dtype=f16", "gradient", "value in weight"},
    {"weight-summed-in-the-type", "N=16 T=20 U=4 H=2 V=5 dtype=bf16", "gradient", "value in weight"},
    {"bias-off", "N=1 T=6 U=3 H=8 V=5 dtype=f16", "gradient", "value in bias"},
    {"bias-without-weights", "N=2 T=6 U=3 H=8 V=5 weights=uneven dtype=bf16", "gradient", "value in bias"},
    {"band-too-narrow", "N=1 T=20 U=8 H=4 V=5", "gradient", "value in encoder"},
    {"band-at-the-tolerance", "N=2 T=9 U=3 H=8 V=5 model=certain dtype=f16", "gradient", "value in encoder"},
    {"maximum-in-the-normaliser", "N=2 T=9 U=3 H=8 V=5 model=certain-offset", "gradient", "value in encoder"},
    {"overflow-taken-for-no-path", "N=3 T=8 U=4 H=8 V=6 model=overflowed", "overflow", "hidden"},
};

class JoinerSlip : public testing::TestWithParam<WrongJoiner> {};

TEST_P(JoinerSlip, FailsOnACaseWhereTheRightKernelDoesNot) {
  const auto& [name, settings, check, symptom] = GetParam();
  const harness::Result right = verdict_on("joiners-right", settings);
  EXPECT_TRUE(right.failures.empty()) << harness::Json(right.failures);
  const harness::Result wrong = verdict_on(std::string("joiners-") + name, settings);
  bool is_named = false;
  for (const harness::Failure& failure : wrong.failures) {
    is_named = is_named || (failure.check == check && failure.symptom == symptom);
  }
  EXPECT_TRUE(is_named) << harness::Json(wrong);
}

INSTANTIATE_TEST_SUITE_P(, JoinerSlip, testing::ValuesIn(kWrongJoiners), [](const auto& kernel) {
  return test_name({kernel.param.name, 0});
});

TEST(JoinerErrors, AnUnfusedJoinerMayOverflowMidwayUnderALossScale) {
  const harness::Result result = verdict_on("joiners-right", "N=1 T=8 U=4 H=6 V=5 model=decoys dtype=f16");
  EXPECT_TRUE(result.failures.empty()) << harness::Json(result.failures);
  EXPECT_EQ(std::ranges::count(result.checks, "loss-scale"), 1);
}

TEST(JoinerErrors, OnlyErrorsThatDifferBetweenPathsMoveAPosterior) {
  // Two frames and one label make two paths, each of probability 1/2, which share only the last blank.
  const reference::Grid zeros = reference::Grid::Zero(2, 2);
  const reference::JoinerLattice lattice{
      solve_factors(reference::Variant{}, {zeros, zeros}), {}, {{0, 0}, {0, 1}, {1, 0}, {1, 1}}};
  harness::joining::FactorGrids errors{zeros, zeros};
  errors[reference::kBlankFactor](1, 1) = 1;
  errors[reference::kLabelFactor](0, 0) = 0.01;
  const harness::joining::FactorGrids moved = harness::joining::posterior_spreads(lattice, errors);
  // A path's probability p moves by p * (1 - p) times its own error.
  EXPECT_TRUE(moved[0].isApprox(reference::Grid{{0.0025, 0.0025}, {0, 0}})) << moved[0];
  EXPECT_TRUE(moved[1].isApprox(reference::Grid{{0.0025, 0}, {0.0025, 0}})) << moved[1];
}

class JoinerCommands : public InFolder {};

TEST_F(JoinerCommands, AnUnfusedJoinerPassesWithEveryActivationAndType) {
  const harness::Run run = sweep(
      "verify --op joiner -N 2 -T 5 -U 3 -H 6 -V 5 --lengths ragged --dropout 0.25 --dtype f32,f16,bf16 "
      "--activation relu,tanh,sigmoid,gelu,silu,leaky_relu,identity --backend joiners-right" +
          load("joiners"),
      0);
  ASSERT_EQ(run.results.size(), 21U);
  double nearest = 0;
  for (const harness::Result& result : run.results) nearest = std::max(nearest, result.share_of_bound);
  // Bounds that no right kernel comes near would let wrong ones through.
  EXPECT_GT(nearest, 0.1);
}

TEST_F(JoinerCommands, AFailureShrinksToAFolderThatRepeatsIt) {
  const std::string wrong = load("joiners") + "--backend joiners-encoder-without-dropout-scale";
  const harness::Run run = sweep("verify --op joiner -N 3 -T 9 -U 4 -H 5 -V 7 --dropout 0.2" + wrong, 1);
  ASSERT_EQ(run.findings.size(), 1U);
  const std::filesystem::path folder = run.findings[0].saved_to;
  EXPECT_EQ(harness::NpyArray(folder / "encoder.npy").shape(), (harness::Shape{1, 2, 5}));
  EXPECT_EQ(harness::NpyArray(folder / "weight.npy").shape(), (harness::Shape{2, 5}));
  const std::string saved = " --case " + folder.string();
  EXPECT_EQ(rnntlab("verify --shrink-seconds 0" + saved + wrong).status, 1);
  EXPECT_EQ(rnntlab("verify --backend cpu-joiner,reference-joiner" + saved).status, 0);

  save<int>(folder / "seed.npy", {1}, {(1 << 24) + 1});
  EXPECT_TRUE(contains(rnntlab("loss --out out" + saved).output, "seed.npy: expected whole numbers of up to"));
  std::filesystem::remove(folder / "seed.npy");
  EXPECT_TRUE(contains(rnntlab("loss --out out" + saved).output, "dropout needs seed.npy"));
}

TEST_F(JoinerCommands, LossWritesTheCostsAndEachGradient) {
  // With a weight of 0 and no bias, all three classes are equally likely. There are two paths, of three arcs each.
  save<float>("encoder.npy", {1, 2, 1}, {1, 1});
  save<float>("predictor.npy", {1, 2, 1}, {1, 1});
  save<float>("weight.npy", {3, 1}, {0, 0, 0});
  save<float>("labels.npy", {1, 1}, {1});
  save<float>("frame_lengths.npy", {1}, {2});
  save<float>("label_lengths.npy", {1}, {1});
  const Exit exit = rnntlab("loss --op joiner --case . --out out");
  ASSERT_EQ(exit.status, 0) << exit.output;
  EXPECT_NEAR(harness::NpyArray("out/costs.npy")[0], std::log(27.0 / 2), 1e-6);
  // Each class is expected once in three steps. The blank comes twice and the label once, and every hidden value is 2.
  const harness::NpyArray by_weight("out/weight_grads.npy");
  for (int v = 0; v < 3; ++v) EXPECT_NEAR(by_weight[v], 2 * (v - 1), 1e-5);
  EXPECT_EQ(harness::NpyArray("out/predictor_grads.npy").shape(), (harness::Shape{1, 2, 1}));
  EXPECT_FALSE(std::filesystem::exists("out/bias_grads.npy"));
}

TEST_F(JoinerCommands, BenchCountsTheProductsOfTheCellsThatWereComputed) {
  harness::Run run = sweep(
      "bench --op joiner -N 1 -T 60 -U 12 -H 12 -V 14 --model trained --tolerance 0,0.0001 "
      "--benchmark_repetitions=3 --backend cpu-joiner",
      0);
  ASSERT_EQ(run.results.size(), 2U);
  const harness::Result& whole = run.results[0];
  const harness::Result& pruned = run.results[1];
  EXPECT_EQ(whole.timing.flops, 4 * 2 * 60 * 12 * 12 * 14);
  EXPECT_EQ(whole.figures.at("forward share"), 1);
  EXPECT_LT(pruned.figures.at("forward share"), 0.5);
  EXPECT_LE(pruned.figures.at("backward share"), pruned.figures.at("forward share"));
  EXPECT_LT(pruned.timing.flops, whole.timing.flops / 2);
  EXPECT_GT(whole.timing.product_rate, 0);
  EXPECT_TRUE(contains(as_text(reports::phase_table(run)), "bound us"));

  EXPECT_FALSE(contains(as_text(reports::timing_table(run, "")), "throttled"));
  run.results[0].timing.product_rate = 0;
  run.results[0].timing.throttled = {"heat", "power"};
  run.results[0] = harness::Json(run.results[0]).get<harness::Result>();
  const std::string table = as_text(reports::timing_table(run, ""));
  for (const char* part : {"forward share", "product TFLOP/s", "not measured", "heat, power"}) {
    EXPECT_TRUE(contains(table, part));
  }
}

TEST(JoinerAxes, SettingsOfOtherLossesAreRefused) {
  EXPECT_TRUE(contains(usage_error_of([] { spec_of("op=joiner scores=masked"); }), "scores: applies to rnnt"));
  EXPECT_TRUE(contains(usage_error_of([] { spec_of("op=rnnt model=trained"); }), "model: applies to joiner"));
  EXPECT_EQ(case_title(spec_of("op=joiner activation=tanh")), "4x50x12x28 f32 op=joiner activation=tanh H=32");
}

}  // namespace
}  // namespace rnntlab::tests::joining
