#include "reports/verdict.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using harness::Outcome;

class Survival : public InFolder {
 protected:
  static std::string verify(const char* kernel) {
    return "verify -N 1 -T 2,3,4 -U 2 --input logits --shrink-seconds 0" + load("fatal") + "--backend fatal-" + kernel;
  }

  /// The middle case's result, having checked that the sweep went on past it.
  static harness::Result fate_of(const char* kernel, const std::string& flags = "") {
    const harness::Run run = sweep(verify(kernel) + flags, 1);
    EXPECT_EQ(run.results.at(0).outcome, Outcome::kPassed);
    EXPECT_EQ(run.results.at(2).outcome, Outcome::kPassed);
    return run.results[1];
  }
};

TEST_F(Survival, ACrashIsOneCasesOutcome) {
  const harness::Result result = fate_of("crash");
  EXPECT_EQ(result.outcome, Outcome::kCrashed);
  EXPECT_TRUE(contains(result.failures.at(0).message, "signal 11"));
}

TEST_F(Survival, AHangTimesOutAndItsMessageNamesTheLimit) {
  const harness::Result result = fate_of("hang", " --timeout 2");
  EXPECT_EQ(result.outcome, Outcome::kTimedOut);
  EXPECT_TRUE(contains(result.failures.at(0).message, "give it a longer --timeout"));
  harness::Run run;
  run.backends.emplace_back().name = result.backend;
  run.results.push_back(result);
  EXPECT_TRUE(reports::verdict_of(run, false).starts_with("Timed out on "));
}

TEST_F(Survival, AnExitWithStatusZeroIsStillACrash) {
  const harness::Result result = fate_of("exit");
  EXPECT_EQ(result.outcome, Outcome::kCrashed);
  EXPECT_EQ(result.failures.at(0).message, "exited the process with status 0, after printing: launch failed");
}

TEST_F(Survival, AnErrorIsAFailureInTheKernelsOwnWords) {
  const harness::Result result = fate_of("error");
  EXPECT_EQ(result.outcome, Outcome::kFailed);
  EXPECT_EQ(result.failures.at(0).message, "out of luck");
}

TEST_F(Survival, ACrashIsShrunkToo) {
  EXPECT_EQ(
      sweep("verify --shrink-seconds 1e6 -N 6 -T 3 -U 9 --input logits" + load("fatal") + "--backend fatal-crash", 1)
          .findings.at(0)
          .shape,
      "N=1 T=3 U=2 V=2");
}

TEST_F(Survival, ACrashIsNoticedWhileAChildOfTheKernelLives) {
  EXPECT_EQ(fate_of("fork").outcome, Outcome::kCrashed);
  EXPECT_FALSE(std::filesystem::exists("child-gave-up"));
}

TEST_F(Survival, TwoErrorsStayTwoFindingsThroughShrinking) {
  const harness::Run run = sweep(
      "verify --shrink-seconds 1e6 -N 2 -T 9 -U 1,5 --input logits" + load("fatal") + "--backend fatal-two-errors", 1);
  ASSERT_EQ(run.findings.size(), 2U);
  EXPECT_EQ(run.findings[0].failure.message, "too many frames");
  EXPECT_EQ(run.findings[0].shape, "N=1 T=5 U=2 V=2");
  EXPECT_EQ(run.findings[1].failure.message, "no labels; seen where a transcript is empty");
  EXPECT_EQ(run.findings[1].failure.kind, harness::CaseKind::kCorner);
}

TEST_F(Survival, ACrashOnWildLabelsIsHostileAndCostsNoOtherCase) {
  const harness::Run run = sweep("verify -T 9 -U 9 --lengths speech --padding finite,nan,wild-labels --input logits" +
                                     load("fatal") + "--backend fatal-wild-labels",
                                 0);
  EXPECT_EQ(run.results.at(0).outcome, Outcome::kPassed);
  EXPECT_TRUE(run.results.at(1).properties.at("hostile-input"));
  EXPECT_FALSE(run.results.at(2).properties.at("hostile-input"));
  ASSERT_EQ(run.findings.size(), 1U);
  EXPECT_EQ(run.findings[0].failure.kind, harness::CaseKind::kHostile);
  EXPECT_EQ(run.findings[0].failure.triggers, std::vector<std::string>{"the padding holds wild labels"});
}

TEST_F(Survival, ACrashOnEveryBatchIsNotPutDownToItsPadding) {
  const harness::Run run = sweep(
      "verify -N 6 -T 3 -U 3 --lengths ragged --padding nan --input logits" + load("fatal") + "--backend fatal-crash",
      1);
  EXPECT_EQ(run.findings.at(0).failure.kind, harness::CaseKind::kOrdinary);
}

TEST_F(Survival, CtrlCKeepsTheResultsSoFarAndResumeFinishesThem) {
  EXPECT_EQ(rnntlab(verify("interrupt") + " --out run.json", "RNNTLAB_TEST_INTERRUPT=1").status, 130);
  harness::Run partial = harness::read_run("run.json");
  EXPECT_FALSE(partial.complete);
  ASSERT_EQ(partial.results.size(), 1U);

  partial.results[0].reason = "kept, and not run again";
  harness::write_run(partial, "run.json");
  const harness::Run resumed = sweep(verify("interrupt") + " --resume", 0);
  EXPECT_TRUE(resumed.complete);
  ASSERT_EQ(resumed.results.size(), 3U);
  EXPECT_EQ(resumed.results[0].reason, "kept, and not run again");
}

TEST_F(Survival, ResumeRefusesAnotherSweepsFileAndLeavesItWhole) {
  sweep("verify -T 2 --backend cpu-dense", 0);
  const Exit exit = rnntlab("verify -T 5 --backend cpu-dense --resume --out run.json");
  EXPECT_EQ(exit.status, 2);
  EXPECT_TRUE(contains(exit.output, "other cases"));
  EXPECT_EQ(harness::read_run("run.json").results.at(0).spec.frames, 2);
}

}  // namespace
}  // namespace rnntlab::tests
