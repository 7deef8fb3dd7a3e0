#include "reports/report.hpp"

#include "harness/files.hpp"
#include "reports/charts.hpp"
#include "reports/summaries.hpp"
#include "tests/sample_runs.hpp"

namespace rnntlab::tests {
namespace {

TEST(Report, PutsTheVerdictFirstAndNeverRanksAWrongKernel) {
  harness::Run verified = verified_run("quick");
  fail_cost(verified, 0, "it is wrong");
  const reports::Report report = reports::merge({timed_run({{"quick", 1e-5}, {"slow", 2e-5}}), verified});
  EXPECT_EQ(report.verdict(), "Wrong on ordinary input: quick.");
  std::set<std::pair<std::string, std::string>> fastest;
  for (const auto& row : reports::fastest_table(report.run).rows) fastest.emplace(row[0].substr(0, 4), row[2]);
  EXPECT_EQ(fastest, (decltype(fastest){{"4x10", "slow"}, {"4x20", "quick"}}));
  const std::string page = reports::as_html(report);
  EXPECT_LT(page.find("Wrong on ordinary input: quick."), page.find("<table"));
  for (const char* part :
       {"Gradient error over the lattice", "bandwidth floor", "each phase", "Error against length", "Memory"}) {
    EXPECT_TRUE(contains(page, part));
  }
}

TEST(Report, PutsAWrongKernelsChecksFirst) {
  harness::Run run = timed_run({{"right", 1e-5}, {"wrong", 2e-5}});
  fail_cost(run, 2, "it is wrong");
  EXPECT_EQ(reports::check_matrix(run).headings, (std::vector<std::string>{"check", ">wrong", ">right"}));
}

TEST(Report, KeepsUsersNamesAsText) {
  const std::string name = "=1+<script>|[a](b)`\"\n";
  harness::Run run = timed_run({{name, 1e-5}, {"plain", 2e-5}});
  fail_cost(run, 0, name);
  const reports::Report report = reports::merge({run});
  EXPECT_FALSE(contains(reports::as_html(report), "<script"));
  EXPECT_FALSE(contains(reports::as_junit(run), "<script"));
  EXPECT_TRUE(contains(reports::as_markdown(report), "| =1+\\<script\\>\\|\\[a\\](b)\\`\"  |"));
  EXPECT_TRUE(contains(as_csv(reports::flat_table(run)), "\r\n\"'=1+<script>|[a](b)`\"\" \",failed,"));
}

TEST(Report, NamesAMissingShardAndTellsMachinesApart) {
  harness::Run first = timed_run({{"a", 1e-5}});
  harness::Run third = first;
  first.shard = {1, 4, "x"};
  third.shard = {3, 4, "x"};
  EXPECT_EQ(reports::merge({first, third}).warnings,
            std::vector<std::string>{"Missing from the bench sweep: shard 2/4, 4/4."});
  EXPECT_EQ(reports::merge({first, third}).verdict(),
            "Timed 1 backend on 2 cases and found no wrong output, but results are missing.");
  third.machine = {{"cpu", "two"}};
  EXPECT_EQ(reports::merge({first, third}).run.backends.at(1).name, "a on two");
}

TEST(Report, NamesAConflictAndKeepsTheFailureInEitherOrder) {
  const harness::Run good = verified_run("k");
  harness::Run bad = good;
  fail_cost(bad, 0, "wrong");
  for (const reports::Report& report : {reports::merge({bad, good}), reports::merge({good, bad})}) {
    EXPECT_EQ(report.verdict(), "Wrong on ordinary input: k.");
    EXPECT_TRUE(
        contains(report.warnings.at(0), "k passed in one and failed in another, on 1 case, such as 4x10x12x28"));
    EXPECT_EQ(report.run.findings.size(), 1U);
  }
}

TEST(Report, ShowsTheFailuresOfARunThatWasKilledBeforeItHadFindings) {
  harness::Run run = verified_run("k");
  fail_cost(run, 0, "the message");
  run.findings.clear();
  const std::string page = reports::as_html(reports::merge({run}));
  EXPECT_TRUE(contains(page, R"(<h1 class="bad">)"));
  EXPECT_TRUE(contains(page, "the message"));
}

TEST(Report, AddsUpAFindingsCasesOverShardsAndKeepsOtherTriggersApart) {
  harness::Run first = verified_run("k");
  add_failure(first, 0, {"cost", "NaN", "", harness::CaseKind::kCorner, false, {"the scores hold -inf"}});
  first.shard = {1, 2, "x"};
  harness::Run second = first;
  second.shard.index = 2;
  add_failure(second, 1, {"cost", "NaN", "", harness::CaseKind::kCorner, false, {"one frame"}});
  const std::vector<harness::Finding> findings = reports::merge({first, first, second}).run.findings;
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].cases, 2);
}

TEST(Report, AShardBesideItsWholeRunAddsNoCaseAndLeavesNoGap) {
  harness::Run shard = verified_run("k");
  fail_cost(shard, 1, "wrong");
  harness::Run whole = shard;
  whole.findings.at(0).cases = 2;
  whole.shard = {1, 1, "x"};
  shard.shard = {2, 2, "x"};
  for (const reports::Report& report : {reports::merge({whole, shard}), reports::merge({shard, whole})}) {
    EXPECT_EQ(report.run.findings.at(0).cases, 2);
    EXPECT_EQ(report.warnings, std::vector<std::string>{});
  }
}

TEST(Report, SaysThatOneTimeReplacesAnother) {
  const reports::Report report = reports::merge({timed_run({{"k", 1e-5}}), timed_run({{"k", 2e-5}})});
  EXPECT_TRUE(contains(report.warnings.at(0), "only the later file's time"));
  EXPECT_TRUE(reports::fastest_table(report.run).rows.empty());
}

TEST(Report, APageIsRedIfARequirementWasNotMet) {
  harness::Run run = verified_run("k");
  EXPECT_TRUE(contains(reports::as_html(reports::merge({run})), R"(<h1 class="good">)"));
  run.shortfalls = {"bf16 is required."};
  EXPECT_TRUE(contains(reports::as_html(reports::merge({run})), R"(<h1 class="bad">)"));
}

TEST(Report, WarnsOfShardsThatLoadedDifferentFiles) {
  harness::Run first = verified_run("k");
  harness::Run second = first;
  first.inputs["k.so"] = "1";
  second.inputs["k.so"] = "2";
  EXPECT_EQ(reports::merge({first, second}).warnings, std::vector<std::string>{"Runs of one sweep differ in k.so."});
}

TEST(Report, NamesNoFastestWhenSpreadsOverlap) {
  const harness::Run run = timed_run({{"a", 1e-5}, {"b", 1.001e-5}, {"c", 2e-5}});
  const std::vector<std::string> fastest = reports::fastest_table(run).rows.at(0);
  EXPECT_EQ(fastest.at(2) + "; " + fastest.at(4), "too close to call: a, b; c");
  const reports::Table times = reports::timing_table(run, "");
  EXPECT_EQ(times.rows.at(0).at(2) + times.rows.at(1).at(2) + " " + times.rows.at(2).at(2), "=1/3=1/3 3/3");
}

TEST(Report, OpensABenchmarkWithWhatWasTimedAndShowsSmallRatesAndErrorBars) {
  const reports::Report report = reports::merge({timed_run({{"a", 4e-3}, {"b", 1e-5}})});
  EXPECT_EQ(report.verdict(), "Timed 2 backends on 2 cases and found no wrong output.");
  EXPECT_TRUE(contains(reports::as_markdown(report), "| 0.025 |"));
  EXPECT_TRUE(contains(reports::race_chart(report.run), "error-bar"));
  EXPECT_TRUE(contains(reports::scaling_charts(report.run).at(0), "error-bar"));
}

TEST(Report, OrdersPanelsByNumber) {
  harness::Run run = timed_run({{"a", 1e-5}});
  const harness::Result model = run.results[0];
  run.results.clear();
  for (const char* settings : {"N=1 T=100", "N=2 T=100", "N=1 T=50", "N=2 T=50"})
    run.results.emplace_back(model).spec = spec_of(settings);
  EXPECT_TRUE(contains(reports::scaling_charts(run).at(0), "<title>Nx50x"));
  EXPECT_FALSE(contains(reports::scaling_charts(run).at(0), ">1.5<"));
}

TEST(Report, ShowsAnErrorOfNanAsNan) {
  harness::Run run = verified_run("k");
  add_failure(run, 0, {"gradient", "NaN", "nan, wanted 1"});
  run.results[0].share_of_bound = 1e30;
  const std::vector<std::string> row = reports::accuracy_table(run).rows.at(0);
  EXPECT_EQ(row.at(3) + " " + row.at(5), "NaN NaN");
  EXPECT_EQ(reports::outcome_table(run).rows.at(0).back(), "NaN");
  EXPECT_TRUE(contains(as_csv(reports::flat_table(run)), ",NaN,0,NaN,"));
}

class Reporting : public InFolder {};

TEST_F(Reporting, ShowsTheBaselineInEveryFormat) {
  harness::Run run = timed_run({{"a", 1e-5}, {"b", 4e-5}});
  run.baseline = "b";
  harness::write_run(run, "run.json");
  for (const auto& [file, words] :
       {std::pair{"r.html", "speed-up over b"}, {"r.md", "speed-up over b"}, {"r.csv", ",4\r\n"}}) {
    ASSERT_EQ(rnntlab(std::string("report run.json --out ") + file).status, 0);
    EXPECT_TRUE(contains(harness::read_text(file), words));
  }
  ASSERT_EQ(rnntlab("report run.json --baseline a --out r.csv").status, 0);
  EXPECT_TRUE(contains(harness::read_text("r.csv"), ",0.25\r\n"));
  EXPECT_EQ(rnntlab("report run.json --baseline nobody --out r.csv").status, 2);
}

TEST_F(Reporting, WritesEachFormatAndRefusesOtherFiles) {
  harness::write_run(timed_run({{"a", 1e-5}, {"b", 2e-5}}), "run.json");
  for (const auto& [file, start] :
       {std::pair{"r.html", "<!doctype"}, {"r.md", "# rnntlab"}, {"r.csv", "backend,"}, {"r.svg", "<svg"}}) {
    EXPECT_EQ(rnntlab(std::string("report run.json --out ") + file).status, 0);
    EXPECT_TRUE(harness::read_text(file).starts_with(start));
  }
  EXPECT_EQ(rnntlab("report run.json --out run.json").status, 2);
  harness::write_text("other.json", "{}");
  EXPECT_TRUE(contains(rnntlab("report other.json --out r.md").output,
                       "other.json: is not an rnntlab result file: key 'kind' not found"));
}

TEST_F(Reporting, JunitCountsEachOutcome) {
  rnntlab("verify -T 3,4 --shrink-seconds 0 --junit j.xml" + load("fatal") +
          "--backend fatal-crash,fatal-error,cpu-gather");
  EXPECT_TRUE(contains(harness::read_text("j.xml"), R"(tests="12" failures="2" errors="2" skipped="2")"));
}

}  // namespace
}  // namespace rnntlab::tests
