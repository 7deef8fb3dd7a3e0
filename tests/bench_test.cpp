// What a bench records. Nothing here depends on how fast anything is.
#include "benchmarks/sampling.hpp"
#include "benchmarks/stopwatch.hpp"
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

TEST_F(Bench, HoldsTheStreamForTheSlowestCallAfterTheFirst) {
  benchmarks::HostTimes times;
  times.add(100);
  EXPECT_EQ(times.expected(), 100);
  times.add(4);
  times.add(1);
  EXPECT_EQ(times.expected(), 4);
  EXPECT_EQ(times.last(), 1);
}

TEST_F(Bench, NamesItsEntriesAlikeForAnyNumberOfSamples) {
  const std::string command = "bench -T 5 --input logits --backend cpu-dense --benchmark_repetitions=";
  EXPECT_EQ(sweep(command + "3", 0).benchmarks.at(0).at("name"), sweep(command + "4", 0).benchmarks.at(0).at("name"));
}

TEST_F(Bench, TimesEveryBuiltInBackendInEveryMode) {
  for (const std::string mode : {"", "--forward-only", "--wall-clock"}) {
    const harness::Run run = sweep(
        "bench --op rnnt,ctc,tdt,joiner,pruned,simple,ranges,linear-ctc -N 1,3 -T 12 -U 6 --dtype f32,bf16 --lengths "
        "ragged "
        "--benchmark_repetitions=3 " +
            mode,
        0);
    EXPECT_EQ(run.mode.forward_only, mode == "--forward-only");
    for (const harness::Result& result : run.results) {
      if (result.outcome == harness::Outcome::kSkipped) continue;
      EXPECT_EQ(result.timing.method, harness::kVariedSamples) << result.backend;
      EXPECT_EQ(std::ranges::count(result.checks, "timed-calls"), 1);
    }
  }
}

TEST_F(Bench, AccusesNoOneInSamplesThatTheReferenceHasNoTimeFor) {
  sweep(
      "bench --op rnnt,ctc,tdt,joiner,pruned,simple,linear-ctc -N 1 -T 30 -U 8 --input logits --backend 'cpu-*' "
      "--benchmark_repetitions=400",
      0);
}

TEST_F(Bench, RefusesAPluginThatKeepsItsAnswerByAddress) {
  const harness::Run run =
      sweep("bench -N 2 -T 30 -U 5 --input logits" + load("shortcuts") + "--backend 'shortcuts-*'", 1);
  ASSERT_EQ(run.results.size(), 3U);
  EXPECT_FALSE(run.results[0].timing.samples.empty());
  EXPECT_TRUE(run.results[2].timing.samples.empty());
  EXPECT_EQ(run.results[2].failures.at(0).check, "timed-calls");
  // This one never finds its mark, and so does its work. If it did find it, its answer would be stale too.
  EXPECT_EQ(run.results[1].outcome, harness::Outcome::kPassed);
}

TEST_F(Bench, GivesACommandThatTimesAFailureInTheSameWay) {
  const harness::Run run = sweep(
      "bench -N 2 -T 30 -U 5 --input logits --wall-clock" + load("shortcuts") + "--backend shortcuts-by-address", 1);
  EXPECT_TRUE(run.findings.at(0).command.starts_with("rnntlab bench "));
  EXPECT_TRUE(contains(run.findings.at(0).command, " --wall-clock"));
}

TEST(Sampling, StopsWhenTheMedianIsSteadyOrTheTimeIsUp) {
  const auto count = [](double seconds, double jitter, double wall_seconds) {
    benchmarks::Sampling sampling(0);
    for (int i = 0; sampling.wants_more(); ++i) sampling.add(seconds * (1 + jitter * (i % 3)), wall_seconds, {});
    return sampling.kept().size();
  };
  EXPECT_EQ(count(1e-4, 0.001, 1e-3), 15U);
  EXPECT_GT(count(1e-4, 0.02, 1e-3), 50U);
  EXPECT_EQ(count(1e-4, 0.5, 0.0126), 20U);
  EXPECT_EQ(count(1, 0, 1), 3U);
}

TEST(Sampling, DropsThrottledSamplesUnlessTooFewWouldBeLeft) {
  benchmarks::Sampling sampling(5);
  for (const double seconds : {1.0, 1.0}) sampling.add(seconds, 0, {});
  sampling.add(2, 0, {"power"});
  EXPECT_EQ(sampling.kept().size(), 3U);
  EXPECT_EQ(sampling.throttle_reasons(), std::set<std::string>{"power"});
  sampling.add(1, 0, {});
  EXPECT_EQ(sampling.kept(), std::vector<double>(3, 1));
  EXPECT_TRUE(sampling.throttle_reasons().empty());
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
