#include "harness/checks/path_audit.hpp"
#include "harness/run/aligning.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

harness::Paths aligned(const api::Kernel& backend, const harness::Batch& batch) {
  harness::Placement placement(backend, batch, harness::Room::kInputsAlone);
  placement.upload(batch, harness::Padding::kNan);
  return align_placed(backend, batch, placement, {});
}

class Aligner : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_UNLESS_AVAILABLE(GetParam()); }
  static const api::Kernel& backend() { return *api::find_kernel(GetParam()); }
  static const std::string& op() { return backend().info().operation->name; }
  static harness::Batch batch_with(const char* settings) {
    return batch_of(fmt::format("op={} input=log-probs {}", op(), settings));
  }
};

TEST_P(Aligner, EmitsAsEarlyAsItCanWhenAllPathsTie) {
  harness::Batch batch = batch_with("N=1 T=50 U=5 V=8 scores=flat");
  batch.labels = {{1, 2, 2, 1}};
  // TDT's best paths have the fewest arcs. Those take four frames each, but for two frames in all.
  const std::vector<int> earliest = op() == "ctc"   ? std::vector{0, 1, 3, 4}
                                    : op() == "tdt" ? std::vector{0, 2, 6, 10}
                                                    : std::vector{0, 0, 0, 0};
  EXPECT_EQ(aligned(backend(), batch).frames.front(), earliest);
}

TEST_P(Aligner, BreaksTiesAsEveryOtherBackendDoes) {
  // Whole-number scores, so that very many paths tie exactly.
  harness::Batch batch = batch_with("N=5 T=120 U=45 V=8 lengths=ragged");
  batch.inputs[0].source = [source = batch.inputs[0].source](std::int64_t n, int t, int u, float* row) {
    source(n, t, u, row);
    std::transform(row, row + 8, row, [](float score) { return std::round(score); });
  };
  const harness::Paths own = aligned(backend(), batch);
  EXPECT_FALSE(audit_paths(harness::Oracle(batch), own));
  const std::string other_name = op() == "rnnt" ? "cpu-dense" : "cpu-" + op();
  if (other_name == GetParam()) return;
  const harness::Paths other = aligned(*api::find_kernel(other_name), batch);
  EXPECT_EQ(own.frames, other.frames);
  EXPECT_EQ(own.scores, other.scores);
}

INSTANTIATE_TEST_SUITE_P(, Aligner,
                         testing::ValuesIn(backend_names([](const api::KernelInfo& own) { return own.has(kAligns); })),
                         test_name);

TEST(PathAudit, RejectsAWorsePathAnImpossibleOneAndAWrongScore) {
  for (const char* op : {"rnnt", "ctc"}) {
    const harness::Oracle oracle(batch_of(fmt::format("op={} N=1 T=30 U=3 scores=peaked", op)));
    const harness::Paths best =
        aligned(*api::find_kernel(op == std::string("ctc") ? "cpu-ctc" : "cpu-dense"), oracle.batch());
    ASSERT_FALSE(audit_paths(oracle, best));
    const auto complaint = [&](const harness::Paths& paths) {
      return audit_paths(oracle, paths).value_or(harness::Failure{}).message;
    };
    EXPECT_TRUE(contains(complaint({{{0, 29}}, best.scores, {}}), "its frames score"));
    EXPECT_TRUE(contains(complaint({{{9, 2}}, best.scores, {}}), "no path emits"));
    EXPECT_TRUE(contains(complaint({best.frames, {best.scores[0] - 0.01F}, {}}), "path score"));
  }
}

}  // namespace
}  // namespace rnntlab::tests
