// `rnntlab compare` as a gate.
#include "reports/comparison.hpp"
#include "tests/sample_runs.hpp"

namespace rnntlab::tests {
namespace {

using harness::CaseKind;
using harness::Outcome;
using reports::Change;

TEST(Compare, RaisesNoAlarmOnNoiseAndFindsATenPercentSlowdown) {
  const auto change = [](double median, double noise, int seed) {
    return reports::compare_samples(noisy_samples(1, noise, seed), noisy_samples(median, noise, seed + 1000), 0.05);
  };
  for (int seed = 0; seed < 300; ++seed) {
    EXPECT_EQ(change(1, 0.01, seed), Change::kSame);
    EXPECT_NE(change(1, 0.1, seed), Change::kSlower);
    EXPECT_EQ(change(1.1, 0.01, seed), Change::kSlower);
  }
  EXPECT_EQ(change(0.8, 0.01, 1), Change::kFaster);
  EXPECT_EQ(change(1.1, 0.2, 1), Change::kTooNoisy);
  EXPECT_EQ(reports::compare_samples({1}, {2}, 0.05), Change::kTooNoisy);
}

class Comparing : public InFolder {
 protected:
  Exit compare(const std::string& flags = "") const {
    harness::write_run(before, "old.json");
    harness::write_run(after, "new.json");
    return rnntlab("compare old.json new.json " + flags);
  }

  void expect_status(int status, const std::string& words, const std::string& flags = "") const {
    const Exit exit = compare(flags);
    EXPECT_EQ(exit.status, status) << exit.output;
    EXPECT_TRUE(contains(exit.output, words));
  }

  harness::Run before = timed_run({{"a", 1e-5}});
  harness::Run after = before;
};

TEST_F(Comparing, FailsOnASlowdownPastTheThreshold) {
  expect_status(0, "2 compared, 0 regressed, 0 lost, 0 too noisy");
  after = timed_run({{"a", 1.1e-5}});
  expect_status(1, "2 regressed");
  expect_status(0, "0 regressed", "--threshold 15");
  after = timed_run({{"b", 1e-5}});
  expect_status(1, "no case and backend in common", "--allow-lost");
}

TEST_F(Comparing, FindsLostAccuracyNewFailuresAndAnotherMachine) {
  after.machine = {{"cpu", "two"}};
  after.results[0].gradient_error = 1e-5;
  fail_cost(after, 1, "wrong");
  for (const char* part : {"the machines differ", "less accurate", "new failure: cost (ordinary)", "2 regressed"})
    expect_status(1, part);
}

TEST_F(Comparing, FailsWhenCoverageIsLostUnlessThatIsAllowed) {
  const std::vector<std::pair<std::string, std::function<void()>>> losses{
      {"lost: skipped", [&] { after.results[1].outcome = Outcome::kSkipped; }},
      {"lost: inconclusive", [&] { after.results[1].outcome = Outcome::kInconclusive; }},
      {"lost: missing", [&] { after.results.pop_back(); }},
      {"lost: not timed", [&] { after.results[1].timing = {}; }},
      {"lost: not checked: cost", [&] { after.results[1].checks = {"runs"}; }},
      {"the new run was interrupted", [&] { after.complete = false; }}};
  for (const auto& [words, lose] : losses) {
    after = before;
    lose();
    expect_status(1, words);
    expect_status(0, words, "--allow-lost");
  }
}

TEST_F(Comparing, AnOldFailureHidesNoGraverOne) {
  add_failure(before, 0, {"gradient", "value", "a little off", CaseKind::kOrdinary, true});
  after = before;
  expect_status(0, "still fails");
  after.results[0].failures[0].imprecise = false;
  expect_status(1, "new failure: gradient (ordinary)");
}

TEST_F(Comparing, CountsANewHostileFailureOnlyWhenAsked) {
  add_failure(after, 0, {"padding-read", "NaN", "read it", CaseKind::kHostile});
  expect_status(0, "tolerated: padding-read (hostile)");
  expect_status(1, "new failure: padding-read (hostile)", "--fail-on hostile");
}

TEST_F(Comparing, CallsASteadyShiftNoiseIfTheRunsOtherCasesJumpedAsFar) {
  after.results[0].timing.samples = noisy_samples(1.8e-5, 0.005, 2);
  expect_status(1, "1 regressed");
  after.results[1].timing.samples.back() *= 5;
  expect_status(1, "the noise could hide a slowdown");
  expect_status(0, "0 regressed, 0 lost, 1 too noisy", "--allow-noisy");
}

TEST_F(Comparing, FailsOnASlowdownThatNoNoiseExplains) {
  after.results[0].timing.samples = {2.5e-5, 2.6e-5, 3e-5, 5e-5, 7.5e-5, 2e-4};
  expect_status(1, "1 regressed", "--allow-noisy");
}

TEST_F(Comparing, PassesNoiseThatHidesNoSlowdown) {
  after.results[0].timing.samples = {2e-6, 3e-6, 5e-6, 9e-6, 1e-5, 1e-5};
  expect_status(0, "1 too noisy");
}

TEST_F(Comparing, MarksTimesOfAnEarlierMethodAndRefusesAnotherMode) {
  for (harness::Result& result : after.results) result.timing.method = harness::kVariedSamples;
  expect_status(0, "same (other method)");
  expect_status(0, "the old run is from a release that repeated one input");
  after.mode.forward_only = true;
  expect_status(2, "the new ones are forward only");
}

TEST_F(Comparing, WritesMarkdownAndJson) {
  after.results[0].timing.samples = noisy_samples(3e-3, 0, 2);
  expect_status(1, "1 regressed", "--out gate.md");
  EXPECT_TRUE(contains(harness::read_text("gate.md"), "**Failed.** 2 compared, 1 regressed"));
  expect_status(1, "1 regressed", "--out gate.json");
  const harness::Json json = harness::Json::parse(harness::read_text("gate.json"));
  EXPECT_EQ(json.at("passed"), false);
  EXPECT_EQ(json.at("rows").at(0).at("new_us"), 3000);
}

TEST_F(Comparing, AsksMoreOfACpuSlowdownWhenOtherProgramsWereBusy) {
  after = timed_run({{"a", 1.5e-5}});
  after.other_load = 0.6;
  expect_status(0, "other programs took 60% of the processors during the new run", "--allow-noisy");
  after.backends[0].device = "cuda";
  expect_status(1, "2 regressed");
  after = timed_run({{"a", 3e-5}});
  after.other_load = 0.6;
  expect_status(1, "2 regressed");
}

}  // namespace
}  // namespace rnntlab::tests
