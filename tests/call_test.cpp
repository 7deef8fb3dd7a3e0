// The general call, through its C++ builder and so through the C interface beneath it.
#include "rnntlab/call.hpp"

#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

/// One frame, one label, two classes, all equally likely.
class GeneralCall : public testing::Test {
 protected:
  void give_the_rest(Call& call) {
    call.tensor("frame_lengths", RNNTLAB_TYPE_I32, &one, {1})
        .tensor("label_lengths", RNNTLAB_TYPE_I32, &one, {1})
        .tensor("costs", RNNTLAB_TYPE_F32, &cost, {1})
        .workspace(workspace.data(), workspace.size());
  }

  void give_dense(Call& call) {
    call.tensor("scores", RNNTLAB_TYPE_F32, scores.data(), {1, 1, 2, 2})
        .tensor("labels", RNNTLAB_TYPE_I32, &one, {1, 1});
    give_the_rest(call);
  }

  const int one = 1;
  const std::vector<float> scores = std::vector<float>(4);
  std::vector<float> gradients = std::vector<float>(4);
  float cost = 0;
  std::vector<char> workspace = std::vector<char>(1 << 14);
};

TEST_F(GeneralCall, TakesOptionsByName) {
  Call call("cpu-dense");
  give_dense(call);
  ASSERT_EQ(call.option("fastemit_lambda", 0.5).gradient("scores", gradients.data()).run().message, "");
  EXPECT_FLOAT_EQ(cost, 2 * std::log(2.0F));
  EXPECT_EQ(gradients, (std::vector{0.75F, -0.75F, -0.5F, 0.5F}));
  ASSERT_EQ(call.choice("input", "log-probs").run().message, "");
  EXPECT_EQ(gradients, (std::vector{0.0F, -1.5F, -1.0F, 0.0F}));
}

TEST_F(GeneralCall, TakesAListAndAnOptionalTensor) {
  const std::vector<float> duration_scores(4);
  Call call("cpu-tdt");
  give_dense(call);
  EXPECT_TRUE(contains(call.run().message, "durations: expected a list"));
  EXPECT_TRUE(contains(call.list("durations", {1, -2}).run().message, "durations: expected 0 to"));
  EXPECT_TRUE(contains(call.list("durations", {1, 0}).run().message, "V: expected more than the 2 durations"));
  EXPECT_TRUE(contains(call.tensor("duration_scores", RNNTLAB_TYPE_F32, nullptr, {1, 1, 2, 2}).run().message,
                       "duration_scores: expected a buffer"));
  ASSERT_EQ(call.tensor("duration_scores", RNNTLAB_TYPE_F32, duration_scores.data(), {1, 1, 2, 2}).run().message, "");
  // The label takes no frames, and the blank one. Each chooses among two tokens and two durations.
  EXPECT_FLOAT_EQ(cost, 4 * std::log(2.0F));
  EXPECT_TRUE(contains(call.list("sigma", {1}).run().message, "sigma: expected one value, got a list"));
}

TEST_F(GeneralCall, RunsForwardAndBackwardApartInTheWorkspaceThatItAsksFor) {
  Call call("cpu-compact");
  call.tensor("scores", RNNTLAB_TYPE_F32, scores.data(), {2, 2}).tensor("labels", RNNTLAB_TYPE_I32, &one, {1});
  give_the_rest(call);
  std::size_t bytes = 0;
  ASSERT_EQ(call.workspace_bytes(bytes).message, "");
  EXPECT_TRUE(
      contains(call.workspace(workspace.data(), bytes - 1).run().message, "workspace_bytes: expected at least"));
  ASSERT_EQ(call.workspace(workspace.data(), bytes).run(RNNTLAB_PASS_FORWARD).message, "");
  EXPECT_TRUE(contains(call.run(RNNTLAB_PASS_BACKWARD).message, "gradient: expected a buffer"));
  const float weight = -2;
  call.tensor("weights", RNNTLAB_TYPE_F32, &weight, {1}).gradient("scores", gradients.data());
  ASSERT_EQ(call.run(RNNTLAB_PASS_BACKWARD).message, "");
  EXPECT_EQ(gradients, (std::vector{-1.0F, 1.0F, 1.0F, -1.0F}));
}

TEST_F(GeneralCall, TakesPackedBoundsWhoseProductOverflows) {
  constexpr std::int64_t kUtterances = 128;
  const std::vector<float> log_probs(2 * kUtterances, -1);
  const std::vector<int> frame_lengths(kUtterances, 1);
  const std::vector<int> label_lengths(kUtterances, 0);
  std::vector<float> costs(kUtterances);
  Call call("cpu-gather", "packed-gather");
  call.tensor("scores", RNNTLAB_TYPE_F32, log_probs.data(), {kUtterances, 2})
      .tensor("frame_lengths", RNNTLAB_TYPE_I32, frame_lengths.data(), {kUtterances})
      .tensor("label_lengths", RNNTLAB_TYPE_I32, label_lengths.data(), {kUtterances})
      .tensor("costs", RNNTLAB_TYPE_F32, costs.data(), {kUtterances})
      .choice("input", "log-probs")
      .option("T", kMaxExtent)
      .option("U", kMaxExtent);
  workspace.resize(1 << 17);
  ASSERT_EQ(call.workspace(workspace.data(), workspace.size()).run().message, "");
  for (const float own : costs) EXPECT_FLOAT_EQ(own, 1);
}

TEST_F(GeneralCall, PackedGatherNeedsTheUsualWorkspaceOnceItKnowsItsLabels) {
  constexpr std::int64_t kCells = 3'200'000;
  Call call("cpu-gather", "packed-gather");
  call.tensor("scores", RNNTLAB_TYPE_F32, nullptr, {kCells, 2})
      .tensor("frame_lengths", RNNTLAB_TYPE_I32, nullptr, {32})
      .tensor("label_lengths", RNNTLAB_TYPE_I32, nullptr, {32})
      .choice("input", "log-probs");
  std::size_t bytes = 0;
  ASSERT_EQ(call.option("packed_labels", 32 * 99).workspace_bytes(bytes).message, "");
  EXPECT_EQ(bytes / kCells, 28U);
}

TEST_F(GeneralCall, AlignsAndTakesStrides) {
  const std::vector<float> padded{0, -9, NAN, -9, 0};
  int frame = 9;
  Call call("cpu-ctc");
  give_the_rest(call);
  const int two = 2;
  call.tensor("scores", RNNTLAB_TYPE_F32, padded.data(), {2, 1, 2}, {3, 2, 1})
      .tensor("labels", RNNTLAB_TYPE_I32, &one, {1, 1})
      .tensor("frame_lengths", RNNTLAB_TYPE_I32, &two, {1})
      .tensor("frames", RNNTLAB_TYPE_I32, &frame, {1, 1})
      .tensor("path_scores", RNNTLAB_TYPE_F32, &cost, {1});
  ASSERT_EQ(call.choice("input", "log-probs").run(RNNTLAB_PASS_ALIGN).message, "");
  EXPECT_EQ(std::pair(frame, cost), std::pair(1, 0.0F));
}

TEST_F(GeneralCall, NamesTheArgumentThatDoesNotFit) {
  const auto refusal = [&](const std::function<void(Call&)>& change, const char* backend = "cpu-dense") {
    Call call(backend);
    give_dense(call);
    change(call);
    return call.run().message;
  };
  const std::pair<std::function<void(Call&)>, const char*> faults[] = {
      {[](Call& call) { call.option("fast_emit", 1); }, "fast_emit: rnnt has no option of that name; it has input,"},
      {[](Call& call) { call.option("blank", 2); }, "blank: expected 0 to 1, got 2"},
      {[](Call& call) { call.option("blank", 0.5); }, "blank: expected a whole number"},
      {[](Call& call) { call.option("clamp", NAN); }, "clamp: expected a finite number"},
      {[](Call& call) { call.option("input", 1); }, "input: expected the name of a choice"},
      {[](Call& call) { call.choice("input", "probs"); }, "input: expected logits or log-probs, got 'probs'"},
      {[&](Call& call) { call.tensor("label", RNNTLAB_TYPE_I32, &one, {1}); }, "label: rnnt has no tensor"},
      {[&](Call& call) {
         call.tensor("labels", RNNTLAB_TYPE_I32, &one, {1, 2});
       },
       "labels: expected shape (N,U-1) with N = 1, U = 2, got (1,2)"},
      {[&](Call& call) {
         call.tensor("labels", RNNTLAB_TYPE_F32, &one, {1, 1});
       },
       "labels: expected int32 or int64, got f32"},
      {[&](Call& call) {
         call.tensor("labels", 77, &one, {1, 1});
       },
       "labels: expected int32 or int64, got unknown"},
      {[](Call& call) {
         call.tensor("labels", RNNTLAB_TYPE_I32, nullptr, {1, 1});
       },
       "labels: expected a buffer, got null"},
      {[&](Call& call) { call.gradient("labels", gradients.data()); }, "labels: expected no gradient"},
      {[&](Call& call) {
         call.tensor("scores", RNNTLAB_TYPE_F32, scores.data(), {1, 0, 2, 2});
       },
       "T: expected 1 to"},
      {[&](Call& call) {
         call.tensor("scores", RNNTLAB_TYPE_F32, scores.data(), {1, 1, 2, 2}, {4, 4, 1, 2});
       },
       "does not take scores with other strides"},
  };
  for (const auto& [change, message] : faults) EXPECT_TRUE(contains(refusal(change), message));
  EXPECT_TRUE(contains(refusal([](Call&) {}, "cpu-ctc"), "scores: expected shape (T,N,V), got (1,1,2,2)"));
  EXPECT_EQ(refusal([](Call&) {}, "cpu"), "backend: none is called 'cpu'");
  EXPECT_EQ(Call("cpu-dense").run().message, "scores: expected a tensor, got none");
  EXPECT_EQ(Call("cpu-dense", "compact").run(7).message, "pass: expected 0 to 3, got 7");
}

TEST_F(GeneralCall, RefusesAStructOfAnUnknownSizeOrWithAnUnknownField) {
  struct {
    rnntlab_call known;
    std::int64_t added;
  } larger{};
  const auto refusal = [&](const rnntlab_call* call) {
    EXPECT_STREQ(rnntlab_status_text(rnntlab_call_run("cpu-dense", call, RNNTLAB_PASS_WHOLE)), "invalid argument");
    return std::string(rnntlab_last_error());
  };
  EXPECT_EQ(refusal(nullptr), "call: expected a pointer, got null");
  EXPECT_TRUE(contains(refusal(&larger.known), "struct_size: expected"));
  larger.known.struct_size = sizeof(larger);
  EXPECT_EQ(refusal(&larger.known), "scores: expected a tensor, got none");
  larger.added = 1;
  EXPECT_TRUE(contains(refusal(&larger.known), "this release does not know it"));
}

TEST(CInterface, ListsEveryBackend) {
  EXPECT_EQ(rnntlab_backend_name(api::kernels().size() - 1), api::kernels().back()->info().name);
  EXPECT_EQ(rnntlab_backend_name(api::kernels().size()), nullptr);
}

// Programs and plugins that were built against a release depend on all of these.
TEST(CInterface, KeepsItsLayoutAndItsNumbers) {
  EXPECT_EQ((std::array{offsetof(rnntlab_tensor, gradient), offsetof(rnntlab_option, list_size),
                        offsetof(rnntlab_call, stream), offsetof(rnntlab_kernel_v2, backward)}),
            (std::array<std::size_t, 4>{128, 40, 72, 88}));
  const std::pair<int, int> bits[] = {{RNNTLAB_WEIGHTS, 1},
                                      {RNNTLAB_COSTS_ONLY, 4},
                                      {RNNTLAB_IN_PLACE, 6},
                                      {RNNTLAB_INT64_INDICES, 7},
                                      {RNNTLAB_UNALIGNED_SCORES, 8},
                                      {RNNTLAB_CHECKS_INPUTS, 9},
                                      {RNNTLAB_DETERMINISTIC, 10},
                                      {RNNTLAB_STREAM_ORDERED, 11},
                                      {RNNTLAB_GRAPH_SAFE, 12},
                                      {RNNTLAB_FAST_EMIT_SCALES_COST, 13},
                                      {RNNTLAB_STRIDES, 14},
                                      {RNNTLAB_SURVIVES_HOSTILE_INPUT, 17},
                                      {RNNTLAB_FLOAT32_PARAMETERS, 18}};
  for (const auto& [feature, bit] : bits) EXPECT_EQ(feature, 1 << bit);
}

TEST_F(GeneralCall, StepsThroughArraysOfALaterReleasesLargerStructs) {
  struct Larger {
    rnntlab_option known;
    std::int64_t added;
  };
  const Larger options[] = {{{sizeof(Larger), "clamp", 1, nullptr, nullptr, 0}, 0},
                            {{sizeof(Larger), "blank", 0.5, nullptr, nullptr, 0}, 0}};
  rnntlab_call call{};
  call.struct_size = sizeof(call);
  call.options = &options[0].known;
  call.option_count = 2;
  EXPECT_EQ(rnntlab_find_option(&call, "blank"), &options[1].known);
  EXPECT_EQ(rnntlab_call_run("cpu-dense", &call, RNNTLAB_PASS_WHOLE), RNNTLAB_INVALID_ARGUMENT);
  EXPECT_STREQ(rnntlab_last_error(), "blank: expected a whole number, got 0.5");
}

}  // namespace
}  // namespace rnntlab::tests
