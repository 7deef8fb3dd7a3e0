#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

class SecondPluginVersion : public InFolder {};

TEST_F(SecondPluginVersion, ServesEachOperationAndLayout) {
  const harness::Run run =
      sweep("verify --op rnnt,ctc -T 9 -U 4 --lengths ragged --weights uneven --blank last --clamp 0.3 --batch-major" +
                load("second") + "--backend second-dense,second-compact,second-ctc",
            0);
  ASSERT_EQ(run.results.size(), 6U);
  for (const harness::Result& result : run.results) {
    EXPECT_EQ(result.outcome, harness::Outcome::kPassed) << result.backend;
    EXPECT_EQ(std::ranges::count(result.checks, "forward-backward"), 1) << result.backend;
  }
}

TEST_F(SecondPluginVersion, SkipsWhatAKernelDoesNotTake) {
  const harness::Run run =
      sweep("verify -T 6,7 --input logits --fastemit-lambda 0,1" + load("second") + "--backend second-dense", 0);
  EXPECT_EQ(run.results.at(1).reason, "does not take fastemit_lambda");
  EXPECT_EQ(run.results.at(2).reason, "dislikes seven frames");
}

TEST_F(SecondPluginVersion, CatchesABackwardThatUsesAnotherBatchsForward) {
  const harness::Run run = sweep("verify -T 9 --shrink-seconds 0" + load("second") + "--backend second-stale", 1);
  ASSERT_EQ(run.findings.size(), 1U);
  EXPECT_EQ(run.findings[0].failure.check, "two-forwards");
}

TEST_F(SecondPluginVersion, NamesTheFieldThatIsWrong) {
  for (const auto& [flaw, message] : std::vector<std::pair<std::string, std::string>>{
           {"size", "struct_size: expected"},
           {"new-field", "struct_size: a field past the first"},
           {"operation", "has no valid 'operation'"},
           {"layout", "has no valid 'layout'"},
           {"backward", "has no valid 'backward'"},
           {"options", "has no valid 'options': rnnt has no 'input=words'"},
           {"features", "has no valid 'features': an option, such as 'clamp', goes in 'options'"}}) {
    const Exit exit = rnntlab("list" + load("second"), "FLAW=" + flaw);
    EXPECT_EQ(exit.status, 2) << flaw;
    EXPECT_TRUE(contains(exit.output, "kernel 1 " + message));
  }
}

}  // namespace
}  // namespace rnntlab::tests
