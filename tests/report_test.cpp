#include "reports/report.hpp"

#include "harness/cases/random.hpp"
#include "harness/files.hpp"
#include "reports/comparison.hpp"
#include "reports/summaries.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using harness::Outcome;
using reports::Change;

/// Fifteen samples about a median, with this relative noise.
std::vector<double> samples(double median, double noise, int seed) {
  std::vector<double> values(15);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = median * (1 + noise * harness::Random(seed).at(i).normal());
  return values;
}

harness::Run timed_run(const std::vector<std::pair<std::string, double>>& medians) {
  harness::Run run;
  run.kind = "bench";
  run.complete = true;
  run.machine = {{"cpu", "one"}};
  for (const auto& [name, median] : medians) {
    run.backends.push_back({name, "rnnt", "cpu", "dense", "strict", {"logits"}, {"f32"}, {}, "", ""});
    for (const char* frames : {"T=10", "T=20"}) {
      harness::Result& result = run.results.emplace_back();
      result.spec = spec_of(frames);
      result.backend = name;
      result.checks = {"cost"};
      result.gradient_error = 1e-6;
      result.timing = {samples(median, 0.005, 1), 0, 1e6, 1e12, 100, 10, 1e6, {{"read", median, 1e6}}};
    }
  }
  return run;
}

void fail(harness::Run& run, std::size_t index, const std::string& message) {
  harness::Result& result = run.results.at(index);
  result.outcome = Outcome::kFailed;
  result.failures = {{"cost", "value", message}};
  result.command = message;
  run.findings.push_back({result.backend, result.failures[0], 1, "N=1", message, "", {0, 1, 2, {{0.1F, 40}}}});
}

TEST(Report, PutsTheVerdictFirstAndNeverRanksAWrongKernel) {
  harness::Run verified = timed_run({{"quick", 1e-5}});
  verified.kind = "verify";
  for (harness::Result& result : verified.results) result.timing = {};
  fail(verified, 0, "it is wrong");
  const reports::Report report = reports::merge({timed_run({{"quick", 1e-5}, {"slow", 2e-5}}), verified});
  EXPECT_EQ(report.verdict(), "Wrong: quick.");
  std::set<std::pair<std::string, std::string>> fastest;
  for (const auto& row : reports::fastest_table(report.run).rows) fastest.emplace(row[0].substr(0, 4), row[2]);
  EXPECT_EQ(fastest, (decltype(fastest){{"4x10", "slow"}, {"4x20", "quick"}}));
  const std::string page = reports::as_html(report);
  EXPECT_LT(page.find("Wrong: quick."), page.find("<table"));
  for (const char* part :
       {"Gradient error over the lattice", "bandwidth floor", "each phase", "Error against length", "Memory"}) {
    EXPECT_TRUE(contains(page, part));
  }
}

TEST(Report, PutsAWrongKernelsChecksFirst) {
  harness::Run run = timed_run({{"right", 1e-5}, {"wrong", 2e-5}});
  fail(run, 2, "it is wrong");
  EXPECT_EQ(reports::check_matrix(run).headings, (std::vector<std::string>{"check", ">wrong", ">right"}));
}

TEST(Report, KeepsUsersNamesAsText) {
  const std::string name = "=1+<script>|[a](b)`\"\n";
  harness::Run run = timed_run({{name, 1e-5}, {"plain", 2e-5}});
  fail(run, 0, name);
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
  EXPECT_EQ(reports::merge({first, third}).verdict(), "No check failed, but results are missing.");
  third.machine = {{"cpu", "two"}};
  EXPECT_EQ(reports::merge({first, third}).run.backends.at(1).name, "a on two");
}

TEST(Compare, RaisesNoAlarmOnNoiseAndFindsATenPercentSlowdown) {
  for (int seed = 0; seed < 300; ++seed) {
    EXPECT_EQ(reports::compare_samples(samples(1, 0.01, seed), samples(1, 0.01, seed + 1000), 0.05), Change::kSame);
    EXPECT_NE(reports::compare_samples(samples(1, 0.1, seed), samples(1, 0.1, seed + 1000), 0.05), Change::kSlower);
    EXPECT_EQ(reports::compare_samples(samples(1, 0.01, seed), samples(1.1, 0.01, seed + 1000), 0.05), Change::kSlower);
  }
  EXPECT_EQ(reports::compare_samples(samples(1, 0.01, 1), samples(0.8, 0.01, 2), 0.05), Change::kFaster);
  EXPECT_EQ(reports::compare_samples(samples(1, 0.2, 1), samples(1.1, 0.2, 2), 0.05), Change::kTooNoisy);
  EXPECT_EQ(reports::compare_samples({1}, {2}, 0.05), Change::kTooNoisy);
}

class Reporting : public InFolder {
 protected:
  static Exit compare(const harness::Run& after, const std::string& flags = "") {
    harness::write_run(timed_run({{"a", 1e-5}}), "old.json");
    harness::write_run(after, "new.json");
    return rnntlab("compare old.json new.json " + flags);
  }
};

TEST_F(Reporting, CompareFailsOnASlowdownPastTheThreshold) {
  EXPECT_EQ(compare(timed_run({{"a", 1e-5}})).status, 0);
  EXPECT_EQ(compare(timed_run({{"a", 1.1e-5}})).status, 1);
  EXPECT_EQ(compare(timed_run({{"a", 1.1e-5}}), "--threshold 15").status, 0);
  EXPECT_EQ(compare(timed_run({{"b", 1e-5}})).status, 1);
}

TEST_F(Reporting, CompareFindsLostAccuracyNewFailuresAndAnotherMachine) {
  harness::Run run = timed_run({{"a", 1e-5}});
  run.machine = {{"cpu", "two"}};
  run.results[0].gradient_error = 1e-5;
  fail(run, 1, "wrong");
  const Exit exit = compare(run);
  EXPECT_EQ(exit.status, 1);
  for (const char* part : {"the machines differ", "less accurate", "new failure: cost", "2 regressed"})
    EXPECT_TRUE(contains(exit.output, part));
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
