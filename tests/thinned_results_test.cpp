// A published verify file keeps its failures, and only counts its other results.
#include "harness/files.hpp"
#include "reports/comparison.hpp"
#include "reports/report.hpp"
#include "reports/summaries.hpp"
#include "tests/sample_runs.hpp"

namespace rnntlab::tests {
namespace {

class ThinnedResults : public InFolder {
 protected:
  static harness::Run thinned(harness::Run run, const char* counts) {
    std::erase_if(run.results, [](const harness::Result& result) { return result.failures.empty(); });
    harness::write_run(run, "thin.json");
    harness::Json json = harness::Json::parse(harness::read_text("thin.json"));
    json["counts"] = harness::Json::parse(counts);
    harness::write_text("thin.json", json.dump());
    return harness::read_run("thin.json");
  }
};

TEST_F(ThinnedResults, KeepTheirVerdictAndTheirCounts) {
  const harness::Run run = thinned(verified_run("k"), R"({"k": {"passed": 7, "skipped": 3}})");
  const reports::Report report = reports::merge({run});
  EXPECT_EQ(report.verdict(), "No check failed.");
  EXPECT_EQ(reports::tally(report.run), "7 passed, 3 skipped, 0 failed");
  EXPECT_EQ(reports::outcome_table(report.run).rows.at(0), (std::vector<std::string>{"k", "strict", "7", "3"}));
  EXPECT_TRUE(contains(reports::as_html(report), "<h1 class=\"good\">"));
  EXPECT_TRUE(contains(report.warnings.at(0), "thinned"));
  EXPECT_TRUE(contains(reports::compare_runs(run, verified_run("k"), 0.05).warnings.at(0), "old run was thinned"));
}

TEST_F(ThinnedResults, CountAFailureOnce) {
  harness::Run run = verified_run("k");
  fail_cost(run, 0, "it is wrong");
  const reports::Report report = reports::merge({thinned(run, R"({"k": {"passed": 1, "failed": 1}})")});
  EXPECT_EQ(report.verdict(), "Wrong on ordinary input: k.");
  EXPECT_EQ(reports::tally(report.run), reports::tally(run));
}

TEST_F(ThinnedResults, CountEachShardOnceOnEachMachine) {
  harness::Run whole = verified_run("k");
  whole.shard = {1, 2, "x"};
  const harness::Run first = thinned(whole, R"({"k": {"passed": 2}})");
  harness::Run second = thinned(whole, R"({"k": {"passed": 5}})");
  second.shard.index = 2;
  EXPECT_EQ(reports::tally(reports::merge({first, second, second}).run), "7 passed, 0 failed");
  EXPECT_EQ(reports::tally(reports::merge({first, whole, second}).run), "7 passed, 0 failed");
  harness::Run elsewhere = first;
  elsewhere.machine = {{"cpu", "two"}};
  EXPECT_EQ(reports::outcome_table(reports::merge({first, elsewhere}).run).rows.at(1),
            (std::vector<std::string>{"k on two", "strict", "2"}));
}

TEST_F(ThinnedResults, CountShardsThatOverlapOnce) {
  const auto shard = [](int index, int count, const char* counts) {
    harness::Run run = verified_run("k");
    run.shard = {index, count, "x"};
    return thinned(run, counts);
  };
  const harness::Run half = shard(1, 2, R"({"k": {"passed": 4}})");
  const harness::Run inside = shard(3, 4, R"({"k": {"passed": 2}})");
  const harness::Run beside = shard(2, 4, R"({"k": {"passed": 1}})");
  EXPECT_EQ(reports::tally(reports::merge({inside, half, beside}).run), "5 passed, 0 failed");
}

TEST_F(ThinnedResults, NameALoadedBackendThatNoCaseJudged) {
  harness::Run run = verified_run("mine");
  run.backends[0].load_flag = "--load mine.so";
  EXPECT_EQ(reports::unjudged_backends(thinned(run, R"({"mine": {"skipped": 2}})")).size(), 1U);
  EXPECT_TRUE(reports::unjudged_backends(thinned(run, R"({"mine": {"passed": 2}})")).empty());
}

TEST_F(ThinnedResults, RefuseCountsThatNoSweepCouldGive) {
  for (const char* counts : {R"({"k": {"passed": -1}})", R"({"k": {"passed": 1e15}})", R"({"k": {"lost": 1}})",
                             R"({"other": {"passed": 1}})", "[1]"}) {
    EXPECT_TRUE(contains(usage_error_of([&] { thinned(verified_run("k"), counts); }), "not an rnntlab result file"));
  }
}

}  // namespace
}  // namespace rnntlab::tests
