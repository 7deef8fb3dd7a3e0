// The harness itself: it must catch every wrong kernel, name the right check, and leave correct ones alone.
#include "harness/cases/case_folder.hpp"
#include "tests/plugins/slips.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using harness::Outcome;

class Slipped : public InFolder, public testing::WithParamInterface<WrongKernel> {};

TEST_P(Slipped, IsCaughtByTheCiSuite) {
  const harness::Run run =
      sweep("verify --dtype f32 --shrink-seconds 0" + load("wrong") + "--backend wrong-" + GetParam().name, 1);
  EXPECT_TRUE(std::any_of(run.findings.begin(), run.findings.end(), [](const harness::Finding& finding) {
    return finding.failure.check == GetParam().check;
  })) << harness::Json(run.findings);
}

INSTANTIATE_TEST_SUITE_P(, Slipped, testing::ValuesIn(kWrongKernels), [](const auto& kernel) {
  return test_name({kernel.param.name, 0});
});

class Judging : public InFolder {};

TEST_F(Judging, PassesCorrectFloat32KernelsOnEveryCase) {
  const harness::Run run = sweep("verify" + load("wrong") + "--backend 'wrong-correct*'", 0);
  const auto count = [&](Outcome outcome) {
    return std::count_if(run.results.begin(), run.results.end(),
                         [&](const auto& result) { return result.outcome == outcome; });
  };
  EXPECT_GT(count(Outcome::kPassed), 600);
  EXPECT_LT(count(Outcome::kInconclusive), 10);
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
  const harness::Run run =
      sweep("verify -N 5 -T 20:69 -U 60 -V 40" + load("wrong") + "--backend wrong-label-index-wraps", 1);
  ASSERT_EQ(run.findings.size(), 1U);
  const harness::Finding& finding = run.findings.front();
  EXPECT_EQ(finding.cases, 100);
  EXPECT_TRUE(contains(finding.shape, "N=1 T=1 U=34"));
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
