// How each kind of failure is worded, and which ones count.
#include "reports/verdict.hpp"

#include "reports/report.hpp"
#include "reports/summaries.hpp"
#include "tests/sample_runs.hpp"

namespace rnntlab::tests {
namespace {

using harness::CaseKind;

/// Each backend fails its first case in the way that its name says.
harness::Run one_of_each_kind() {
  harness::Run run = timed_run({{"hostile", 1e-5}, {"near", 2e-5}, {"corner", 3e-5}, {"plain", 4e-5}});
  add_failure(run, 0, {"padding-read", "NaN", "h", CaseKind::kHostile});
  add_failure(run, 2, {"gradient", "value", "n", CaseKind::kOrdinary, true});
  add_failure(run, 4, {"cost", "value", "c", CaseKind::kCorner});
  add_failure(run, 6, {"cost", "value", "p", CaseKind::kOrdinary});
  run.results[0].properties[harness::kHostileInput] = false;
  return run;
}

TEST(Verdict, NamesEachKindInEveryFormat) {
  const reports::Report report = reports::merge({one_of_each_kind()});
  EXPECT_EQ(report.verdict(),
            "Wrong on ordinary input: plain. Wrong on corner input: corner. Imprecise on ordinary input: near. "
            "Does not survive hostile input: hostile.");
  EXPECT_EQ(reports::tally(report.run),
            "4 passed, 3 failed (2 ordinary, 1 corner; 1 imprecise), 1 tolerated (1 hostile)");
  const std::string junit = reports::as_junit(report.run);
  for (const std::string& text :
       {reports::as_html(report), reports::as_markdown(report), junit, reports::as_text(report.run, false)}) {
    for (const char* label : {"Wrong on ordinary input: p", "Wrong on corner input: c",
                              "Imprecise on ordinary input: n", "Tolerated on hostile input: h"}) {
      EXPECT_TRUE(contains(text, label));
    }
  }
  EXPECT_TRUE(contains(junit, R"(tests="8" failures="3" errors="0" skipped="1")"));
  const std::string csv = as_csv(reports::flat_table(report.run));
  for (const char* cells : {",hostile,tolerated,", ",ordinary,imprecise,", ",corner,wrong,", ",ordinary,wrong,"})
    EXPECT_TRUE(contains(csv, cells));
  EXPECT_TRUE(contains(as_text(reports::check_matrix(report.run)), "FAIL 1 (corner)"));
  const reports::Table cards = reports::card_table(report.run);
  EXPECT_EQ(cards.headings.back() + ": " + cards.rows.at(0).back(), "survives hostile input: no");
}

TEST(Verdict, CountsAHostileFailureOnlyIfItIsClaimedOrAskedFor) {
  harness::Run run = verified_run("k");
  add_failure(run, 0, {"padding-read", "NaN", "h", CaseKind::kHostile});
  EXPECT_EQ(reports::verdict_of(run, false), "Nothing fails the run. Does not survive hostile input: k.");
  run.fail_on = CaseKind::kHostile;
  EXPECT_EQ(reports::verdict_of(run, false), "Wrong on hostile input: k.");
  run.fail_on = CaseKind::kCorner;
  run.backends[0].features = {harness::kHostileInput};
  EXPECT_EQ(reports::verdict_of(run, false), "Wrong on hostile input: k.");
}

TEST(Verdict, NamesALoadedBackendThatNoCaseJudged) {
  harness::Run run = timed_run({{"judged", 1}, {"mine", 1}, {"built-in", 1}});
  run.kind = "verify";
  run.backends[0].load_flag = run.backends[1].load_flag = "--load mine.so";
  for (harness::Result& result : run.results) {
    result.timing = {};
    if (&result != &run.results.front()) result.outcome = harness::Outcome::kSkipped;
  }
  const std::string verdict = "No check failed. Loaded, but judged on no case: mine.";
  EXPECT_EQ(reports::verdict_of(run, false), verdict);
  EXPECT_TRUE(contains(reports::as_text(run, false), verdict));
  run.results[2].outcome = harness::Outcome::kPassed;
  EXPECT_EQ(reports::verdict_of(run, false), "No check failed.");
}

TEST(Verdict, IsNotHiddenByAToleratedFailureOfTheSameCase) {
  harness::Run run = verified_run("k");
  add_failure(run, 0, {"padding-read", "NaN", "h", CaseKind::kHostile});
  add_failure(run, 0, {"cost", "value", "c", CaseKind::kCorner});
  EXPECT_TRUE(reports::has_counted_failure(run));
  EXPECT_TRUE(contains(reports::as_junit(run), R"(<failure type="cost")"));
}

TEST(Verdict, KeepsTheTimeOfAnImpreciseKernelAndMarksIt) {
  std::string ranked;
  const reports::Report report = reports::merge({one_of_each_kind()});
  const reports::Race race = reports::races(report.run).at(0);
  for (const harness::Result* result : race) ranked += reports::marked_name(*result) + ";";
  EXPECT_EQ(ranked, "hostile;near (imprecise);");
}

class FailOn : public InFolder {};

TEST_F(FailOn, MovesTheLineOfTheExitStatusAndIsKeptInTheFile) {
  // It crashes when T is 3, and with U of 1 every transcript is empty.
  const std::string corner =
      "verify -N 1 -T 3 -U 1 --input logits --shrink-seconds 0" + load("fatal") + "--backend fatal-crash";
  sweep(corner, 1);
  EXPECT_EQ(sweep(corner + " --fail-on ordinary", 0).findings.at(0).failure.kind, CaseKind::kCorner);
  EXPECT_TRUE(contains(rnntlab("report run.json --out r.md").output, "Tolerated on corner input: fatal-crash."));
  EXPECT_TRUE(contains(rnntlab("report run.json --out r.md --fail-on corner").output, "Wrong on corner input"));
  EXPECT_EQ(rnntlab(corner + " --fail-on sometimes").status, 2);
}

}  // namespace
}  // namespace rnntlab::tests
