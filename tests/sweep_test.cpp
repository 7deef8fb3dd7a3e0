// From flags and suites to cases.
#include "harness/cases/sweep.hpp"

#include "benchmarks/suites.hpp"
#include "cli/progress.hpp"
#include "harness/cases/op.hpp"
#include "harness/files.hpp"
#include "harness/text.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

class Sweeping : public InFolder {};

TEST_F(Sweeping, CombinesListsAndRanges) {
  const harness::Run run = sweep("verify -N 1,2 -T 2:7:2 -U 2 -V 3 --blank -1 --input logits --backend cpu-dense", 0);
  std::string shapes;
  for (const harness::Result& result : run.results)
    shapes += fmt::format("{}x{} ", result.spec.utterances, result.spec.frames);
  EXPECT_EQ(shapes, "1x2 1x4 1x6 2x2 2x4 2x6 ");
  EXPECT_EQ(run.results.at(0).spec.blank_index(), 2);
}

TEST_F(Sweeping, LeavesOutOnlyTheCasesOfASuiteThatAFlagSpoils) {
  const std::string verify = "verify --suite suite.json --input log-probs --backend cpu-dense";
  harness::write_text("suite.json", R"({"defaults": {"T": 3, "U": 2}, "sweeps": [{"hat": "false,true"}]})");
  EXPECT_EQ(sweep(verify, 0).results.size(), 1U);
  EXPECT_TRUE(contains(rnntlab(verify).output, "do not fit 1 of the cases of suite.json"));
  EXPECT_EQ(rnntlab(verify + " --hat").status, 2);
  harness::write_text("suite.json", R"({"defaults": {"T": 3, "U": 2}, "sweeps": [{"blank": "0,99"}]})");
  EXPECT_TRUE(contains(rnntlab(verify).output, "outside V = 28 classes (in the suite suite.json)"));
  for (const char* flag : {"--input log-probs", "-N 8", "--topology modified", "--hat"})
    EXPECT_EQ(rnntlab(fmt::format("verify --suite smoke --backend cpu-dense {}", flag)).status, 0) << flag;
}

TEST_F(Sweeping, TakesAnOperationsNameInAnySpelling) {
  const std::string small = " -N 1 -T 3 -U 2 -V 4 -H 8 --input logits --backend cpu-dense,cpu-linear-ctc";
  EXPECT_EQ(sweep("verify --op Linear_CTC" + small, 0).results.size(), 1U);
  EXPECT_EQ(sweep("verify --op rnnt,linear_ctc" + small, 0).results.size(), 2U);
  harness::write_text("suite.json", R"({"sweeps": [{"T": 4}, {"op": "linear_ctc", "T": 5}]})");
  const harness::Run run = sweep("verify --suite suite.json --op linear-ctc -U 2 --backend cpu-linear-ctc", 0);
  ASSERT_EQ(run.results.size(), 1U);
  EXPECT_EQ(run.results[0].spec.frames, 5);
}

TEST_F(Sweeping, KeepsEachLossesOwnSettingsToItsCasesAndTakesABareFlagAsTrue) {
  std::string titles;
  for (const harness::Result& result : sweep("verify --op rnnt,ctc --norm-by-times -N 1 -T 5 -U 2 --fastemit-lambda "
                                             "0,0.5 --input logits --zero-infinity false --backend cpu-dense,cpu-ctc",
                                             0)
                                           .results) {
    titles += case_title(result.spec).substr(std::string("1x5x2x28 logits f32").size()) + ";";
  }
  EXPECT_EQ(titles, "; fastemit_lambda=0.5; op=ctc norm_by_times=true;");
}

TEST_F(Sweeping, WarnsOfABaselineThatCannotRunAndOfJsonUnderAnotherName) {
  const Exit exit =
      rnntlab("bench -T 3 --backend cpu-dense --baseline cuda-baseline --out run.html", "CUDA_VISIBLE_DEVICES=");
  EXPECT_TRUE(contains(exit.output, "warning: no speed-ups over cuda-baseline"));
  EXPECT_TRUE(contains(exit.output, "warning: --out writes JSON"));
  EXPECT_EQ(harness::read_run("run.html").baseline, "cuda-baseline");
}

TEST_F(Sweeping, RefusesBadUsageWithItsCause) {
  for (const auto& [arguments, message] : std::vector<std::pair<std::string, std::string>>{
           {"verify -N 1:1000 -T 1:1000 -U 1:1000", "a sweep of 2000000000 cases, and the most is 100000"},
           {"verify -T 1:2000000000", "a sweep of 2000000000 cases"},
           {"verify -T 0", "T: expected a whole number from 1"},
           {"verify -T 9:3", "FIRST:LAST"},
           {"verify --fastemit-lambda -0.1", "fastemit_lambda: expected a finite number, 0 or more, got '-0.1'"},
           {"verify --fastemit-lambda nan", "got 'nan'"},
           {"verify -T 4 --op ctc --fastemit-lambda 1", "applies to rnnt"},
           {"verify --blank 9999999", " classes (in the suite ci)"},
           {"verify --dtype f64", "dtype: expected one of f32, f16, bf16"},
           {"verify --backend cuda-dens", "no backend matches 'cuda-dens'"},
           {"verify --suite nothing", "not a file, nor one of"},
           {"verify --lengths raged", "'raged' is not full, ragged"},
           {"verify -V 1 -U 2", "no class for a label"},
           {"verify --shard 0/2", "I from 1 to K"},
           {"verify --wat", "--wat"},
           {"bench --benchmark_wat=1", "unknown flag"},
           {"bench --benchmark_filter=[", "--benchmark_filter=["},
       }) {
    const Exit exit = rnntlab(arguments + " --out run.json");
    EXPECT_EQ(exit.status, 2) << arguments;
    EXPECT_TRUE(contains(exit.output, message));
    EXPECT_FALSE(std::filesystem::exists("run.json"));
  }
}

TEST_F(Sweeping, SkipsACaseTooBigForMemoryAndGoesOn) {
  const harness::Run run =
      sweep("verify -N 2 -T 2000000,200000000,3 -U 1000 -V 1000 --input logits --backend cpu-dense", 0);
  EXPECT_TRUE(contains(run.results.at(0).reason, "too big: needs 32.4 TB"));
  EXPECT_TRUE(contains(run.results.at(1).reason, "too big: needs 3.2 PB"));
  EXPECT_EQ(run.results.at(2).outcome, harness::Outcome::kPassed);
}

TEST_F(Sweeping, FailsWhenNothingRanOrARequiredGpuIsMissing) {
  EXPECT_EQ(rnntlab("verify -T 3 --input logits --backend cpu-gather").status, 1);
  const Exit exit = rnntlab("verify -T 3 --require-gpu", "CUDA_VISIBLE_DEVICES=");
  EXPECT_EQ(exit.status, 1);
  EXPECT_TRUE(contains(exit.output, "--require-gpu: "));
#ifndef RNNTLAB_HAS_CUDA
  EXPECT_TRUE(contains(exit.output, "RNNTLAB_CUDA=pip pip install"));
#endif
}

TEST_F(Sweeping, ShardsShareOutEveryCaseOnce) {
  std::multiset<std::int64_t> frames;
  for (const char* shard : {"1/3", "2/3", "3/3"}) {
    std::filesystem::remove("run.json");
    for (const auto& result :
         sweep(fmt::format("verify -T 1:7 --input logits --backend cpu-dense --shard {}", shard), 0).results) {
      frames.insert(result.spec.frames);
    }
  }
  EXPECT_EQ(frames, (std::multiset<std::int64_t>{1, 2, 3, 4, 5, 6, 7}));
}

TEST_F(Sweeping, ReadsASuiteFileBesideItsLengthsAndLetsFlagsOverrideIt) {
  harness::write_text("suites/real.csv", "frames,labels\n9,2\n4,3\n");
  harness::write_text("suites/mine.json", R"({"defaults": {"N": 2, "V": 9}, // A comment.
      "sweeps": [{"name": "real", "lengths": "real.csv"}, {"name": null, "op": "ctc", "T": [5, "6,7"]}]})");
  const harness::Run all = sweep("verify --suite suites/mine.json -V 4 --backend cpu-dense,cpu-ctc", 0);
  ASSERT_EQ(all.results.size(), 4U);
  EXPECT_EQ(case_title(all.results[0].spec), "2x9x4x4 logits f32 lengths=suites/real.csv");
  EXPECT_EQ(all.results[1].spec.name, "");
  EXPECT_EQ(sweep("verify --suite suites/mine.json --op ctc --backend cpu-dense,cpu-ctc", 0).results.size(), 3U);
}

TEST_F(Sweeping, ShardsShareOneJunitFile) {
  for (const char* shard : {"1/2", "2/2", "1/2"}) {
    EXPECT_EQ(rnntlab(std::string("verify -T 5,6 --input logits --backend cpu-dense --junit all.xml --shard ") + shard)
                  .status,
              0);
  }
  const std::string xml = harness::read_text("all.xml");
  for (const char* title : {"x5x", "x6x"}) {
    EXPECT_NE(xml.find(title), std::string::npos);
    EXPECT_EQ(xml.find(title), xml.rfind(title));
  }
}

TEST_F(Sweeping, ANamedBackendGetsCasesOfItsOwnOperationOrFailsTheRun) {
  EXPECT_EQ(sweep("verify -N 2 -T 5 --backend cpu-tdt", 0).results.at(0).spec.op->name(), "tdt");
  EXPECT_EQ(sweep("verify -N 2 -T 5 --input logits --backend cpu-dense,cpu-gather", 1).shortfalls,
            std::vector<std::string>{"Asked for, but ran no case: cpu-gather."});
}

TEST(Progress, IsALineNowAndThenWhereThereIsNoTerminal) {
  testing::internal::CaptureStderr();
  cli::Progress(std::chrono::seconds(0)).show(3, 8);
  cli::Progress(std::chrono::hours(1)).show(4, 8);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "rnntlab: 3 of 8 done\n");
}

TEST_F(Sweeping, ListShowsThePythonSignatures) {
  EXPECT_TRUE(
      contains(rnntlab("list").output, "scores, labels, frame_lengths, label_lengths, duration_scores=None, *, blank"));
}

TEST_F(Sweeping, EveryBuiltInSuiteExpands) {
  for (const std::string& name : harness::split(benchmarks::suite_names(), ',')) {
    EXPECT_FALSE(harness::expand(benchmarks::load_suite(name)).empty()) << name;
  }
}

TEST(Commands, KeepUsersTextAsOneWord) {
  EXPECT_EQ(harness::shell_quoted("a-b.so"), "a-b.so");
  EXPECT_EQ(harness::shell_quoted("it's $(x)"), R"('it'\''s $(x)')");
}

}  // namespace
}  // namespace rnntlab::tests
