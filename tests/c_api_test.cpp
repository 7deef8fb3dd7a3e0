#include "rnntlab/plugin.h"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

/// One frame, one label, two classes, all equally likely.
class CApi : public testing::Test {
 protected:
  void SetUp() override {
    problem.struct_size = sizeof(problem);
    problem.utterances = problem.frames = 1;
    problem.columns = problem.classes = 2;
    problem.scores = scores.data();
    problem.labels.data = problem.frame_lengths.data = problem.label_lengths.data = &one;
    problem.costs = &cost;
    ASSERT_EQ(rnntlab_workspace_bytes("cpu-dense", &problem, &problem.workspace_bytes), RNNTLAB_OK);
    workspace.resize(problem.workspace_bytes);
    problem.workspace = workspace.data();
  }

  const int one = 1;
  std::vector<float> scores = std::vector<float>(4);
  float cost = 0;
  std::vector<char> workspace;
  rnntlab_problem problem{};
};

TEST_F(CApi, RunsForwardAndBackwardApart) {
  const std::unique_ptr<rnntlab_tape, void (*)(rnntlab_tape*)> tape(rnntlab_tape_create(), rnntlab_tape_destroy);
  std::vector<float> gradients(4);
  const float weight = -2;
  EXPECT_EQ(rnntlab_backward(tape.get(), &weight, gradients.data(), nullptr), RNNTLAB_INVALID_ARGUMENT);
  ASSERT_EQ(rnntlab_forward("cpu-dense", &problem, tape.get()), RNNTLAB_OK);
  ASSERT_EQ(rnntlab_backward(tape.get(), &weight, gradients.data(), nullptr), RNNTLAB_OK);
  EXPECT_FLOAT_EQ(cost, 2 * std::log(2.0F));
  EXPECT_EQ(gradients, (std::vector{-1.0F, 1.0F, 1.0F, -1.0F}));
  EXPECT_STREQ(rnntlab_last_error(), "");
}

TEST_F(CApi, Aligns) {
  ASSERT_EQ(rnntlab_alignment_workspace_bytes("cpu-dense", &problem, &problem.workspace_bytes), RNNTLAB_OK);
  workspace.resize(problem.workspace_bytes);
  problem.workspace = workspace.data();
  problem.costs = nullptr;
  int frame = 9;
  ASSERT_EQ(rnntlab_align("cpu-dense", &problem, &frame, &cost), RNNTLAB_OK);
  EXPECT_EQ(frame, 0);
  EXPECT_FLOAT_EQ(cost, -2 * std::log(2.0F));
}

TEST_F(CApi, ExplainsEachRefusal) {
  EXPECT_EQ(rnntlab_run("cpu-dens", &problem), RNNTLAB_INVALID_ARGUMENT);
  EXPECT_STREQ(rnntlab_last_error(), "backend: none is called 'cpu-dens'");
  EXPECT_EQ(rnntlab_run("cpu-dense", nullptr), RNNTLAB_INVALID_ARGUMENT);
  EXPECT_STREQ(rnntlab_status_text(rnntlab_run("cpu-ctc", &problem)), "unsupported");
  problem.layout = 9;
  EXPECT_EQ(rnntlab_run("cpu-dense", &problem), RNNTLAB_INVALID_ARGUMENT);
  EXPECT_STREQ(rnntlab_last_error(), "layout: expected 0 to 3, got 9");
  problem.struct_size = 0;
  EXPECT_EQ(rnntlab_run("cpu-dense", &problem), RNNTLAB_INVALID_ARGUMENT);
  EXPECT_TRUE(contains(rnntlab_last_error(), "struct_size"));
}

TEST_F(CApi, TakesALaterReleasesLargerProblemIfItsNewFieldsAreZero) {
  struct {
    rnntlab_problem known;
    std::int64_t added;
  } larger{problem, 0};
  larger.known.struct_size = sizeof(larger);
  ASSERT_EQ(rnntlab_run("cpu-dense", &larger.known), RNNTLAB_OK);
  EXPECT_FLOAT_EQ(cost, 2 * std::log(2.0F));
  larger.added = 1;
  EXPECT_EQ(rnntlab_run("cpu-dense", &larger.known), RNNTLAB_INVALID_ARGUMENT);
  EXPECT_TRUE(contains(rnntlab_last_error(), "this release does not know it"));
}

TEST_F(CApi, RefusesPackedBoundsWhoseProductOverflows) {
  problem.layout = RNNTLAB_COMPACT;
  problem.packed_cells = 2;
  problem.frames = problem.columns = kMaxExtent;
  std::size_t bytes = 0;
  problem.utterances = 127;
  EXPECT_EQ(rnntlab_workspace_bytes("cpu-compact", &problem, &bytes), RNNTLAB_OK);
  problem.utterances = 128;
  EXPECT_EQ(rnntlab_workspace_bytes("cpu-compact", &problem, &bytes), RNNTLAB_INVALID_ARGUMENT);
}

TEST(CInterface, ListsTheRegistry) {
  EXPECT_EQ(rnntlab_backend_name(0), backends().front()->info().name);
  EXPECT_EQ(rnntlab_backend_name(backends().size()), nullptr);
}

// Programs and plugins built against a release depend on all of these.
TEST(CInterface, KeepsItsLayoutAndItsNumbers) {
  EXPECT_EQ(sizeof(rnntlab_problem), 232U);
  EXPECT_EQ(offsetof(rnntlab_problem, scores), 120U);
  EXPECT_EQ(sizeof(rnntlab_kernel), 72U);
  const std::vector<std::array<unsigned, 3>> features{
      {0, RNNTLAB_FAST_EMIT, kFastEmit},
      {1, RNNTLAB_WEIGHTS, kWeights},
      {2, RNNTLAB_CLAMP, kClamp},
      {3, RNNTLAB_ZERO_INFINITY, kZeroInfinity},
      {4, RNNTLAB_COSTS_ONLY, kCostsOnly},
      {6, RNNTLAB_IN_PLACE, kInPlace},
      {7, RNNTLAB_INT64_INDICES, kInt64Indices},
      {8, RNNTLAB_UNALIGNED_SCORES, kUnalignedScores},
      {9, RNNTLAB_CHECKS_INPUTS, kChecksInputs},
      {10, RNNTLAB_DETERMINISTIC, kDeterministic},
      {11, RNNTLAB_STREAM_ORDERED, kStreamOrdered},
      {12, RNNTLAB_GRAPH_SAFE, kGraphSafe},
      {13, RNNTLAB_FAST_EMIT_SCALES_COST, kFastEmitScalesCost},
      {14, RNNTLAB_STRIDES, kStrides},
      {15, RNNTLAB_NORM_BY_TIMES, kNormByTimes},
      {17, RNNTLAB_SURVIVES_HOSTILE_INPUT, kSurvivesHostileInput},
  };
  for (const auto& [bit, in_c, in_cpp] : features) {
    EXPECT_EQ(in_c, 1U << bit);
    EXPECT_EQ(in_cpp, 1U << bit);
  }
}

}  // namespace
}  // namespace rnntlab::tests
