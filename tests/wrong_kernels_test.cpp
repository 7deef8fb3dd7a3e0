// The harness itself: it must catch every wrong kernel, name the right check, and leave correct ones alone.
#include "benchmarks/suites.hpp"
#include "harness/cases/case_folder.hpp"
#include "harness/checks/verifier.hpp"
#include "harness/loaders/catalogue.hpp"
#include "harness/loaders/library.hpp"
#include "harness/text.hpp"
#include "tests/plugins/slips.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using harness::Outcome;

class Slipped : public testing::TestWithParam<WrongKernel> {};

TEST_P(Slipped, IsCaughtByTheCiSuite) {
  const WrongKernel& kernel = GetParam();
  harness::Catalogue catalogue;
  catalogue.add(harness::load_library((build_folder() / "lib/libwrong.so").string(), Grade::kFloat32), "");
  const api::Kernel& backend = catalogue.find(std::string("wrong-") + kernel.name);
  std::vector<harness::Sweep> sweeps = benchmarks::load_suite("ci");
  std::erase_if(sweeps, [&](const harness::Sweep& sweep) { return !sweep.name.starts_with(kernel.sweep); });
  std::vector<harness::Failure> others;
  for (const harness::CaseSpec& spec : harness::expand(sweeps)) {
    if (harness::reason_to_skip(backend, spec)) continue;
    const harness::Result result = verdict_of(backend, harness::make_batch(spec));
    if (result.failures.empty()) continue;
    const harness::Failure& gravest = result.failures.front();
    if (gravest.check == kernel.check && name_of(gravest.kind) == kernel.kind && !gravest.imprecise) return;
    others.push_back(gravest);
  }
  FAIL() << harness::Json(others);
}

INSTANTIATE_TEST_SUITE_P(, Slipped, testing::ValuesIn(kWrongKernels), [](const auto& kernel) {
  return test_name({kernel.param.name, 0});
});

class Judging : public InFolder {};

TEST_F(Judging, PassesCorrectFloat32KernelsOnEveryCase) {
  const harness::Run run = sweep("verify" + load("wrong") + "--backend wrong-correct,wrong-correct-ctc", 0);
  EXPECT_TRUE(run.findings.empty());
  const auto count = [&](Outcome outcome) {
    return std::count_if(run.results.begin(), run.results.end(),
                         [&](const auto& result) { return result.outcome == outcome; });
  };
  EXPECT_GT(count(Outcome::kPassed), 450);
  EXPECT_LT(count(Outcome::kInconclusive), 10);
}

TEST_F(Judging, ExpectsAScaledCostOfAKernelThatSaysSo) {
  const harness::Run run = sweep("verify -T 9 --scores random,flat,no-path --fastemit-lambda 0,0.5" + load("wrong") +
                                     "--backend wrong-correct-scaled-cost",
                                 0);
  for (const harness::Result& result : run.results) EXPECT_EQ(result.outcome, Outcome::kPassed);
}

TEST_F(Judging, HoldsAFloat32KernelToTheStrictGradeWhenAsked) {
  EXPECT_FALSE(
      sweep("verify -N 1 -T 400 -U 90 --grade strict --shrink-seconds 0" + load("wrong") + "--backend wrong-correct", 1)
          .findings.empty());
}

TEST_F(Judging, CallsACaseTooLongForFloat32InconclusiveAndNeverAPass) {
  const harness::Run run =
      sweep("verify -N 1 -T 3000 -U 100 --input logits" + load("wrong") + "--backend wrong-correct", 1);
  EXPECT_EQ(run.results.at(0).outcome, Outcome::kInconclusive);
  EXPECT_TRUE(run.findings.empty());
}

TEST_F(Judging, AllowsFloat32RoundingThatAllFallsOneWay) {
  const harness::Run run = sweep("verify -N 1 -T 6000,9600 -U 400 -V 5 --scores flat --shrink-seconds 0" +
                                     load("wrong") + "--backend wrong-correct",
                                 1);
  EXPECT_EQ(run.results.size(), 4);
  for (const auto& result : run.results) EXPECT_EQ(result.outcome, Outcome::kInconclusive);
}

TEST_F(Judging, MeasuresAPropertyThatIsNotClaimed) {
  const harness::Run run = sweep("verify -T 5 --input logits" + load("wrong") + "--backend wrong-admits-noise", 0);
  EXPECT_FALSE(run.results.at(0).properties.at("determinism"));
}

TEST_F(Judging, ChecksClosedFormsAndIdentities) {
  const harness::Run run = sweep("verify -T 9 --scores flat --input log-probs --shrink-seconds 0" + load("wrong") +
                                     "--backend wrong-last-blank-dropped,wrong-one-percent-off",
                                 1);
  EXPECT_EQ(run.results.at(0).failures.back().check, "closed-form");
  EXPECT_EQ(run.results.at(1).failures.back().check, "identities");
}

TEST_F(Judging, ShrinksManyFailuresToOneSavedCaseThatStillFails) {
  const harness::Run run = sweep(
      "verify --shrink-seconds 1e6 -N 3 -T 5:14 -U 60 -V 40" + load("wrong") + "--backend wrong-label-index-wraps", 1);
  ASSERT_EQ(run.findings.size(), 1U);
  const harness::Finding& finding = run.findings.front();
  EXPECT_EQ(finding.cases, 20);
  EXPECT_TRUE(contains(finding.shape, "N=1 T=2 U=34"));
  EXPECT_TRUE(std::filesystem::exists(finding.saved_to + "/scores.npy"));
  const harness::Run again = sweep(finding.command.substr(std::string("rnntlab ").size()), 1);
  EXPECT_EQ(again.results.at(0).failures.front().message, finding.failure.message);
  EXPECT_NE(again.findings.at(0).saved_to, finding.saved_to);
}

TEST_F(Judging, SaysWhereInTheLatticeAndPrintsACommandThatRepeatsIt) {
  const harness::Run run =
      sweep("verify -N 1 -T 1 -U 2 -V 2 --scores flat --input log-probs --fastemit-lambda 0.5 --shrink-seconds 0" +
                load("wrong") + "--backend wrong-fastemit-on-blank",
            1);
  const harness::Result& result = run.results.at(0);
  EXPECT_TRUE(contains(result.failures.front().message,
                       "utterance 0 (T=1, L=1), t=0, u=1, blank: gradient -1.5, wanted -1, bound"));
  EXPECT_EQ(run.findings.at(0).error_map.ratios.at(0).size(), 2U);
  EXPECT_EQ(sweep(result.command.substr(std::string("rnntlab ").size()), 1).results.at(0).failures.front().message,
            result.failures.front().message);
}

TEST_F(Judging, HostilePaddingFailsOnlyAKernelThatClaimsToSurviveIt) {
  const std::string verify = "verify -T 9 --lengths speech --input logits --shrink-seconds 0" + load("wrong");
  const harness::Run run = sweep(verify + "--backend wrong-admits-reading-padding --padding finite,nan", 0);
  EXPECT_EQ(run.results.at(0).kind, harness::CaseKind::kOrdinary);
  EXPECT_EQ(run.results[0].outcome, Outcome::kPassed);
  EXPECT_EQ(run.results.at(1).kind, harness::CaseKind::kHostile);
  EXPECT_FALSE(run.results[1].properties.at("hostile-input"));
  EXPECT_EQ(sweep(verify + "--backend wrong-padding-times-zero", 1).findings.at(0).failure.kind,
            harness::CaseKind::kHostile);
  EXPECT_EQ(sweep(verify + "--backend wrong-admits-reading-padding --fail-on hostile", 1).findings.size(), 1U);
}

TEST_F(Judging, TheCommandOfAHostileFailureFailsAgain) {
  const harness::Run run = sweep("verify -T 9 --lengths speech --input logits --fail-on hostile" + load("wrong") +
                                     "--backend wrong-admits-reading-padding",
                                 1);
  ASSERT_FALSE(run.findings.at(0).saved_to.empty());
  for (const std::string& command : {run.results.at(0).command, run.findings[0].command})
    EXPECT_EQ(rnntlab(command.substr(std::string("rnntlab ").size())).status, 1) << command;
}

TEST_F(Judging, ACaseWithNothingToDamageIsSkipped) {
  for (const std::string flags : {"-N 1,2 --damage labels", "-U 1,2 --damage labels", "-N 2,3 --damage lengths"}) {
    const harness::Run run = sweep("verify --backend cpu-dense --input logits " + flags, 0);
    EXPECT_EQ(run.results.at(0).reason, "too few utterances or labels to damage") << flags;
    EXPECT_EQ(run.results.at(1).outcome, Outcome::kPassed) << flags;
  }
}

TEST_F(Judging, NamesTheTriggerAndKeepsItThroughShrinking) {
  const std::string kernel = load("wrong") + "--backend wrong-unguarded-log-add";
  const harness::Run run = sweep("verify -T 12 -U 6 --scores random,masked --input log-probs" + kernel, 1);
  EXPECT_EQ(run.results.at(0).outcome, Outcome::kPassed);
  const harness::Finding& finding = run.findings.at(0);
  EXPECT_EQ(finding.failure.kind, harness::CaseKind::kCorner);
  EXPECT_TRUE(finding.failure.message.ends_with("; seen where the scores hold -inf")) << finding.failure.message;
  EXPECT_EQ(sweep("verify --case " + finding.saved_to + kernel, 1).findings.at(0).failure.triggers,
            finding.failure.triggers);
}

TEST_F(Judging, AFaultEverywhereIsOneOrdinaryFindingEvenAmongCorners) {
  const harness::Run run = sweep(
      "verify -N 8 -T 4 -U 3 --lengths ragged --scores random,masked,non-finite --input logits "
      "--shrink-seconds 0" +
          load("wrong") + "--backend wrong-last-blank-dropped",
      1);
  EXPECT_EQ(run.results.at(0).kind, harness::CaseKind::kCorner);
  ASSERT_EQ(run.findings.size(), 1U);
  EXPECT_EQ(run.findings[0].failure.kind, harness::CaseKind::kOrdinary);
  EXPECT_EQ(run.findings[0].cases, 3);
}

TEST_F(Judging, TellsAnImpreciseKernelFromAWrongOne) {
  const harness::Run run = sweep(
      "verify -N 1 -T 2 -U 2 --input logits" + load("wrong") + "--backend wrong-imprecise,wrong-one-percent-off", 1);
  ASSERT_EQ(run.findings.size(), 2U);
  EXPECT_TRUE(run.findings[0].failure.imprecise);
  EXPECT_FALSE(run.findings[1].failure.imprecise);
}

TEST_F(Judging, RunsThatShareAFolderKeepTheirOwnCases) {
  constexpr int kRuns = 6;
  const std::string arguments =
      "verify -N 1 -T 2 -U 2 --input logits --failures shared" + load("wrong") + "--backend wrong-one-percent-off";
  std::string together;
  for (int seed = 0; seed < kRuns; ++seed) {
    together += fmt::format("{} {} --seed {} --out {}.json >/dev/null & ",
                            harness::shell_quoted((build_folder() / "bin/rnntlab").string()), arguments, seed, seed);
  }
  std::ignore = std::system((together + "wait").c_str());
  for (int seed = 0; seed < kRuns; ++seed) {
    const std::string folder = harness::read_run(fmt::format("{}.json", seed)).findings.at(0).saved_to;
    EXPECT_EQ(harness::folder_sweep(folder).values.at("seed").at(0), std::to_string(seed));
  }
}

class JudgingOnGpu : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    SKIP_UNLESS_AVAILABLE("cuda-dense");
  }

  static harness::Run verify(const std::string& flags, const char* kernel) {
    return sweep(
        "verify --input log-probs --shrink-seconds 0 " + flags + load("wrong_gpu") + "--backend wrong_gpu-" + kernel,
        1);
  }
};

TEST_F(JudgingOnGpu, FindsWorkOnTheWrongStream) {
  EXPECT_EQ(verify("-T 9", "default-stream").findings.at(0).failure.check, "stream");
}

TEST_F(JudgingOnGpu, FindsAWaitInsideAGraph) {
  EXPECT_EQ(verify("-T 9", "waits").findings.at(0).failure.check, "graph");
}

TEST_F(JudgingOnGpu, GoesOnAfterAPoisonedContext) {
  const harness::Run run = verify("-T 3,4", "faults");
  EXPECT_EQ(run.results.at(0).outcome, Outcome::kCrashed);
  EXPECT_EQ(run.results.at(1).outcome, Outcome::kPassed);
}

TEST_F(JudgingOnGpu, FindsA32BitOffset) {
  const harness::Run run = verify("-N 33 -T 256 -U 64 -V 4096 --scores flat", "narrow-offset");
  if (run.results.at(0).outcome == Outcome::kSkipped) GTEST_SKIP() << run.results[0].reason;
  EXPECT_TRUE(is_failure(run.results[0].outcome));
}

}  // namespace
}  // namespace rnntlab::tests
