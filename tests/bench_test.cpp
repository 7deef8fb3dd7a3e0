// What a bench records. Nothing here depends on how fast anything is.
#include "harness/cases/case_folder.hpp"
#include "reports/summaries.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

class Bench : public InFolder {};

TEST_F(Bench, KeepsEverySampleInGoogleBenchmarksSchema) {
  const harness::Run run =
      sweep("bench -N 2 -T 10 -U 4 -V 8 --input logits --backend cpu-dense --benchmark_repetitions=4", 0);
  const harness::Timing& timing = run.results.at(0).timing;
  ASSERT_EQ(timing.samples.size(), 4U);
  EXPECT_EQ(timing.bytes, 3 * 2 * 10 * 4 * 8 * 4);
  EXPECT_EQ(timing.live_cells, 80);
  EXPECT_EQ(timing.diagonals, 13);
  ASSERT_EQ(timing.phases.size(), 4U);
  EXPECT_EQ(timing.phases[0].bytes + timing.phases[3].bytes, timing.bytes);
  for (std::size_t i = 0; i < 4; ++i) {
    EXPECT_EQ(run.benchmarks.at(i).at("run_type"), "iteration");
    EXPECT_DOUBLE_EQ(run.benchmarks[i].at("real_time").get<double>(), timing.samples[i] * 1e6);
  }
  EXPECT_EQ(run.benchmarks.at(5).at("aggregate_name"), "median");
  EXPECT_FALSE(run.benchmark_context.contains("host_name"));
}

TEST_F(Bench, MemoryCountsEveryOutput) {
  const harness::Run run = sweep("bench --op ranges -N 2 -T 10 -U 9 --range-width 3,4 --backend cpu-ranges", 0);
  // One more int64 for each frame.
  EXPECT_EQ(run.results.at(1).timing.memory_bytes - run.results.at(0).timing.memory_bytes, 2 * 10 * 8);
}

TEST_F(Bench, RanksOnlyCorrectKernelsOfOneLayout) {
  const harness::Run run = sweep("bench -T 10 --input logits --baseline cpu-dense" + load("wrong") +
                                     "--backend cpu-compact,wrong-correct,wrong-one-percent-off",
                                 1);
  const std::vector<reports::Race> races = reports::races(run);
  ASSERT_EQ(races.size(), 2U);
  EXPECT_EQ(races[0].size(), 1U);
  EXPECT_EQ(races[1].size(), 2U);
  EXPECT_EQ(run.findings.at(0).backend, "wrong-one-percent-off");
  EXPECT_FALSE(contains(run.benchmarks.dump(), "one-percent-off"));
  EXPECT_TRUE(contains(as_text(reports::timing_table(run, "cpu-dense")), "1.00x"));
}

TEST_F(Bench, TimesWhatIsRightOrImpreciseOnOrdinaryInputAndNothingThatHarmsMemory) {
  const harness::Run run =
      sweep("bench -N 3 -T 4 -U 3 --lengths speech --input logits" + load("wrong") +
                "--backend wrong-imprecise,wrong-padding-times-zero,wrong-writes-past-end,wrong-softmax-in-place",
            1);
  ASSERT_EQ(run.results.size(), 4U);
  EXPECT_TRUE(run.results[0].is_imprecise());
  EXPECT_EQ(run.results[1].outcome, harness::Outcome::kPassed);
  EXPECT_EQ(run.results[2].failures.at(0).check, "guards");
  EXPECT_EQ(run.results[3].failures.at(0).check, "inputs-altered");
  for (std::size_t i = 0; i < 4; ++i)
    EXPECT_EQ(run.results[i].timing.samples.empty(), i >= 2) << run.results[i].backend;
}

TEST_F(Bench, LeavesAUsersPaddingAsGiven) {
  // A saved case has zeros there, and this kernel is right only with zeros.
  harness::write_case_folder(batch_of("N=3 T=9 U=4 lengths=overpadded"), "case");
  const harness::Run run = sweep("bench --case case" + load("wrong") + "--backend wrong-padding-added-in", 0);
  EXPECT_FALSE(run.results.at(0).timing.samples.empty());
}

TEST_F(Bench, RefusesValuesOnWhichGoogleBenchmarkWouldExitWithZero) {
  for (const std::string flag :
       {"--benchmark_time_unit=xx", "--benchmark_out_format=xx", "--benchmark_min_warmup_time=-1"}) {
    const Exit exit = rnntlab("bench -T 5 --backend cpu-dense " + flag);
    EXPECT_EQ(exit.status, 2);
    EXPECT_TRUE(contains(exit.output, flag));
  }
}

TEST_F(Bench, TakesAWarmUpAUnitAndAContext) {
  const harness::Run run = sweep(
      "bench -T 5 --input logits --backend cpu-dense --benchmark_repetitions=15 "
      "--benchmark_min_warmup_time=0.01 --benchmark_time_unit=ms --benchmark_context=rack=7",
      0);
  EXPECT_EQ(run.results.at(0).timing.samples.size(), 15U);
  EXPECT_EQ(run.benchmarks.at(0).at("time_unit"), "ms");
  EXPECT_EQ(run.benchmark_context.at("rack"), "7");
}

TEST_F(Bench, TakesGoogleBenchmarksFilter) {
  EXPECT_EQ(sweep("bench -T 5,6 --backend 'cpu-*' '--benchmark_filter=gather.*x6x.*log-probs'", 0).results.size(), 1U);
}

TEST_F(Bench, ProfilePrintsTheLinesThatCaptureIt) {
  const Exit exit = rnntlab("profile -T 5 --backend 'cpu-d*'");
  EXPECT_EQ(exit.status, 0);
  EXPECT_TRUE(contains(exit.output, "ncu --nvtx --nvtx-include measured/"));
  EXPECT_TRUE(contains(exit.output, "rnntlab profile -T 5 --backend 'cpu-d*'\n"));
}

TEST_F(Bench, TheBareCommandEndsWithAReport) {
  const Exit exit = rnntlab("");
  EXPECT_EQ(exit.status, 0) << exit.output;
  EXPECT_TRUE(exit.output.ends_with("/rnntlab-report.html\n"));
  EXPECT_GT(std::filesystem::file_size("rnntlab-report.html"), 5000U);
}

}  // namespace
}  // namespace rnntlab::tests
