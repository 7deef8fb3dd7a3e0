// A CTC utterance may have no frames. The harness meets such utterances only in a user's lengths file or case folder.
#include "harness/cases/case_folder.hpp"
#include "harness/cases/crop.hpp"
#include "harness/checks/oracle.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

class NoFrames : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    harness::write_text("lengths.csv", "frames,labels\n0,0\n7,3\n0,2\n1,0\n0,0\n");
  }

  static harness::Batch batch(const std::string& more = "V=5") {
    return batch_of("op=ctc N=5 lengths=lengths.csv " + more);
  }
};

TEST_F(NoFrames, TheReferenceHasOnlyTheEmptyPath) {
  const harness::Oracle oracle(batch());
  EXPECT_EQ(oracle.cost(0), 0);
  EXPECT_EQ(oracle.answers().best_path(0, nullptr), 0);
  EXPECT_EQ(oracle.status(2), UtteranceStatus::kNoPath);
  EXPECT_EQ(oracle.answers().best_path(2, nullptr), -INFINITY);
}

TEST_F(NoFrames, OurBackendsPassWithEveryPatternOfScores) {
  for (const std::string_view scores : kNames<harness::ScorePattern>) {
    for (const char* options : {"input=logits norm_by_times=true", "input=log-probs zero_infinity=true"}) {
      for (const char* name : {"cpu-ctc", "cuda-ctc"}) {
        const api::Kernel& backend = *api::find_kernel(name);
        if (!backend.availability().ok()) continue;
        const harness::Result result = verdict_of(backend, batch(fmt::format("V=5 scores={} {}", scores, options)));
        EXPECT_EQ(result.outcome, harness::Outcome::kPassed)
            << name << " " << scores << " " << options << harness::Json(result.failures);
      }
    }
  }
}

TEST_F(NoFrames, AWrongKernelIsFoundAndItsCaseIsShrunk) {
  const std::string verify =
      "verify --shrink-seconds 1e6 --op ctc -N 5 -V 5 --lengths lengths.csv" + load("wrong") + "--backend ";
  EXPECT_TRUE(sweep(verify + "wrong-correct-ctc", 0).findings.empty());
  const harness::Run run = sweep(verify + "wrong-ctc-no-path-costs-zero", 1);
  ASSERT_FALSE(run.findings.empty());
  EXPECT_EQ(run.findings.front().failure.kind, harness::CaseKind::kCorner);
  EXPECT_TRUE(contains(run.findings.front().failure.message, "an utterance has no frames"));
  EXPECT_TRUE(contains(run.findings.front().shape, "N=1 T=1 U=2"));
}

TEST_F(NoFrames, ACropGivesThemNone) {
  const harness::Batch part = cropped(batch(), {0, 3, 2, 5, 0, 4, 5});
  EXPECT_EQ(part.lengths[0].frames, 0);
  EXPECT_EQ(part.lengths[1].frames, 3);
  EXPECT_EQ(part.lengths[2].frames, 0);
}

TEST_F(NoFrames, AFolderGivesCostsAndTheSameAlignmentInChunks) {
  harness::write_case_folder(batch(), "case");
  ASSERT_EQ(rnntlab("loss --case case --out whole").status, 0);
  const harness::NpyArray costs("whole/costs.npy");
  EXPECT_EQ(costs[0], 0);
  EXPECT_EQ(costs[2], INFINITY);

  EXPECT_TRUE(contains(rnntlab("align --case case --out whole").output, "no path, or a score that is not finite: 1)"));
  expect_same_alignment_in_chunks(2);
}

TEST_F(NoFrames, AWholeBatchOfThemCanBeTimed) {
  const harness::Run run = sweep("bench --op ctc -N 1 --lengths lengths.csv --backend cpu-ctc", 0);
  EXPECT_EQ(run.results.at(0).timing.diagonals, 1);
}

TEST_F(NoFrames, ATransducerNeedsAFrame) {
  batch();  // What was read for CTC must not be reused.
  EXPECT_TRUE(contains(usage_error_of([] { batch_of("op=rnnt N=5 lengths=lengths.csv"); }),
                       "line 2: frames: expected a whole number from 1"));
  harness::write_case_folder(batch_of("N=2 T=3 U=2"), "case");
  save("case/frame_lengths.npy", {2}, std::vector{3, 0});
  EXPECT_TRUE(contains(rnntlab("loss --case case --out out").output, "has length 0; the scores allow 1 to 3"));
}

}  // namespace
}  // namespace rnntlab::tests
