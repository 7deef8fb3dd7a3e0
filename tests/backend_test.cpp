// What the backend interface promises beyond the values that verify checks.
#include "harness/cases/case_call.hpp"
#include "harness/checks/judge.hpp"
#include "harness/run/trial.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using harness::Padding;
using harness::Placement;
using harness::Room;

const harness::Buffer& gradients_of(const Placement& placement) { return *placement.inputs()[0].gradient; }

api::Call shape_of(const std::string& settings, const char* layout) {
  return harness::describe_call(spec_of(settings), layout);
}

class TunedBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_UNLESS_AVAILABLE(GetParam()); }

  static const api::Kernel& backend() { return *api::find_kernel(GetParam()); }

  static harness::Batch small_batch() {
    const api::OperationInfo& operation = *backend().info().operation;
    const bool has_input = api::index_named(operation.options, "input") >= 0;
    return batch_of(
        fmt::format("op={} N=3 T=12 U=5 V=8 lengths=ragged{}", operation.name, has_input ? " input=log-probs" : ""));
  }

  static testing::AssertionResult is_right(const harness::Batch& batch, const Placement& placement) {
    const harness::Judgement judgement = judge(harness::Oracle(batch), backend().info(), placement);
    return judgement.passed() ? testing::AssertionSuccess()
                              : testing::AssertionFailure() << judgement.failures.front().message;
  }
};

TEST_P(TunedBackend, NamesTheArgumentThatItRefuses) {
  const harness::Batch batch = small_batch();
  const Placement placement(backend(), batch, Room::kGuarded);
  const api::Call& valid = placement.call();
  const auto refusal = [&](const std::function<void(api::Call&)>& spoil) {
    api::Call call = valid;
    spoil(call);
    const Status status = backend().run(call);
    return status.code == StatusCode::kInvalidArgument ? status.message : "not refused";
  };
  for (const std::string size : {"N", "T"}) {
    EXPECT_EQ(refusal([&](api::Call& call) { call.set_size(size, 0); }), size + ": expected 1 to 268435456, got 0");
  }
  for (const api::TensorInfo& tensor : valid.operation().tensors) {
    const bool is_needed = tensor.role == api::Role::kInput || tensor.role == api::Role::kCosts;
    if (!is_needed || harness::elements_of(valid, tensor.name) == 0) continue;
    EXPECT_EQ(refusal([&](api::Call& call) { call.tensor(tensor.name).data = nullptr; }),
              tensor.name + ": expected a buffer, got null");
  }
  EXPECT_EQ(refusal([](api::Call& call) { call.workspace_bytes = 5; }),
            fmt::format("workspace_bytes: expected at least {}, got 5", valid.workspace_bytes));
  if (harness::elements_of(valid, "labels") == 0) return;
  EXPECT_TRUE(contains(refusal([](api::Call& call) { call.set_option("blank", 8); }), "blank: expected 0 to"));
}

TEST_P(TunedBackend, TakesAWorkspaceAtAnyAddress) {
  const harness::Batch batch = small_batch();
  Placement placement(backend(), batch, Room::kGuarded);
  placement.upload(batch, Padding::kNan);
  api::Call call = placement.call();
  const harness::Buffer workspace(placement.device(), "workspace", call.workspace_bytes, true, 1);
  call.workspace = workspace.data();
  ASSERT_TRUE(backend().run(call).ok());
  EXPECT_TRUE(is_right(batch, placement));
  EXPECT_FALSE(workspace.broken_guard());
}

INSTANTIATE_TEST_SUITE_P(, TunedBackend, testing::ValuesIn(backend_names([](const api::KernelInfo& own) {
                           return own.grade == Grade::kStrict;
                         })),
                         test_name);

/// A backend under another of its layouts, since the harness uses each one's first.
class Relaid final : public WrappedKernel {
 public:
  Relaid(const api::Kernel& inner, const char* layout) : WrappedKernel(inner, with_layout(inner.info(), layout)) {}

  void execute(const api::Call& call, api::Pass pass) const override { harness::require(inner().run(call, pass)); }

 private:
  static api::KernelInfo with_layout(api::KernelInfo info, const char* layout) {
    info.layouts = {layout};
    return info;
  }
};

class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_UNLESS_AVAILABLE(GetParam() + "-dense"); }
  static const api::Kernel& backend(const char* kind) { return *api::find_kernel(GetParam() + "-" + kind); }
};

TEST_P(OnDevice, GatherAlsoTakesPackedCells) {
  const Relaid packed(backend("gather"), "packed-gather");
  for (const char* extra : {"U=5", "U=70 dtype=f16", "U=9 damage=lengths"}) {
    const harness::Oracle oracle(batch_of(fmt::format("N=9 T=21 lengths=ragged input=log-probs {}", extra)));
    Placement placement(packed, oracle.batch(), Room::kGuarded);
    placement.upload(oracle.batch(), Padding::kNan);
    placement.poison_outputs();
    ASSERT_TRUE(packed.run(placement.call()).ok());
    EXPECT_TRUE(judge(oracle, packed.info(), placement).passed()) << extra;
    EXPECT_FALSE(placement.broken_guard());
  }
}

TEST_P(OnDevice, AnUtteranceHasTheSameBitsInABatchOfAnySize) {
  // Alone, it is spread over several SMs; among a hundred, it is not.
  for (const char* kind : {"gather", "dense", "ctc"}) {
    const auto first_utterance = [&](int utterances) {
      const bool is_ctc = backend(kind).info().operation->name == "ctc";
      const harness::Batch batch = batch_of(fmt::format("N={} T=170 U=70 V=5 input=log-probs {}", utterances,
                                                        is_ctc ? "op=ctc batch_major=true" : "op=rnnt"));
      Placement placement(backend(kind), batch, Room::kGuarded);
      placement.upload(batch, Padding::kNan);
      harness::require(backend(kind).run(placement.call()));
      std::vector<float> outputs = gradients_of(placement).read<float>();
      outputs.resize(outputs.size() / utterances);
      outputs.push_back(placement.read_costs()[0]);
      return outputs;
    };
    const std::vector<float> alone = first_utterance(1);
    EXPECT_TRUE(std::isfinite(alone.back())) << kind;
    EXPECT_TRUE(alone == first_utterance(100)) << kind;
  }
}

TEST_P(OnDevice, GivesTheKnownFastEmitGradient) {
  const harness::Batch batch = batch_with_rows("T=1 fastemit_lambda=0.5", {1}, {{0, 0}, {0, 0}});
  Placement placement(backend("dense"), batch, Room::kGuarded);
  placement.upload(batch, Padding::kNan);
  ASSERT_TRUE(backend("dense").run(placement.call()).ok());
  EXPECT_EQ(gradients_of(placement).read<float>(), (std::vector{0.75F, -0.75F, -0.5F, 0.5F}));
  EXPECT_FLOAT_EQ(placement.read_costs()[0], 2 * std::log(2.0F));
}

TEST_P(OnDevice, CtcKeepsAProbabilityBelowTheLeastFloat) {
  const harness::Batch batch = batch_with_rows("op=ctc T=1", {1}, {{0, -200}});
  Placement placement(backend("ctc"), batch, Room::kGuarded);
  placement.upload(batch, Padding::kNan);
  ASSERT_TRUE(backend("ctc").run(placement.call()).ok());
  EXPECT_FLOAT_EQ(placement.read_costs()[0], 200);
}

TEST_P(OnDevice, CtcLeavesTheGapsBetweenStridedRowsAlone) {
  // The same tensor, read as 3 classes in rows of 5.
  const harness::Batch wide = batch_of("op=ctc N=2 T=9 U=2 V=5 input=log-probs");
  harness::Batch batch = wide;
  batch.labels = {{1}, {2}};
  Placement placement(backend("ctc"), batch, Room::kGuarded);
  placement.upload(batch, Padding::kNan);
  ASSERT_TRUE(backend("ctc").run(placement.call()).ok());
  std::vector<float> wanted = gradients_of(placement).read<float>();
  for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i] = i % 5 < 3 ? wanted[i] : std::bit_cast<float>(0x41414141);

  api::Call call = placement.call();
  call.set_size("V", 3);
  call.tensor("scores").strides = {10, 5, 1};
  gradients_of(placement).fill(0x41);
  ASSERT_TRUE(backend("ctc").run(call).ok());
  EXPECT_EQ(gradients_of(placement).read<float>(), wanted);
  call.tensor("scores").strides = {7, 5, 1};
  EXPECT_TRUE(contains(backend("ctc").run(call).message, "strides: expected steps that keep rows of 3 apart"));
}

INSTANTIATE_TEST_SUITE_P(, OnDevice, testing::Values("cpu", "cuda"), test_name);

TEST(Registry, ListsTheCudaBackendsEvenWhereTheyCannotRun) {
  for (const char* name : {"cuda-dense", "cuda-gather", "cuda-compact", "cuda-ctc", "cuda-baseline"}) {
    ASSERT_NE(api::find_kernel(name), nullptr);
    const Status status = api::find_kernel(name)->availability();
    EXPECT_EQ(status.ok(), status.message.empty());
  }
  EXPECT_EQ(api::find_kernel("nothing"), nullptr);
}

TEST(Registry, SaysWhyAProblemIsNotSupported) {
  const api::Call logits = shape_of("N=1", "gather");
  EXPECT_EQ(api::find_kernel("cpu-gather")->supports(logits).message, "does not take logits input");
  EXPECT_EQ(api::find_kernel("cpu-dense")->supports(logits).code, StatusCode::kUnsupported);
}

TEST(Workspace, GrowsWithCellsAndNotWithClasses) {
  const auto bytes = [](const char* settings) {
    return api::find_kernel("cpu-dense")->workspace_bytes(shape_of(settings, "dense"), api::Pass::kBoth);
  };
  EXPECT_EQ(bytes("T=100 U=20 V=2"), bytes("T=100 U=20 V=100000"));
  EXPECT_LE(bytes("T=1000 U=200"), 100 * bytes("T=100 U=20"));
}

}  // namespace
}  // namespace rnntlab::tests
