// Slips in the calls that only a built-in backend offers, each wrapped round cpu-dense.
#include <set>

#include "harness/cases/case_call.hpp"
#include "harness/checks/verifier.hpp"
#include "harness/run/trial.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

enum BackendSlip : unsigned {
  kStatusAlwaysOk = 1U << 0U,
  kBackwardIgnoresWeights = 1U << 1U,
  kBackwardUsesLastForward = 1U << 2U,
  kEmitsAllAtFrameZero = 1U << 3U,
  kCostsAloneAreOff = 1U << 4U,
  kAltersScoresForCostsAlone = 1U << 5U,
};

class SlippedBackend final : public WrappedKernel {
 public:
  explicit SlippedBackend(unsigned slips) : WrappedKernel(*api::find_kernel("cpu-dense")), slips_(slips) {}

  void execute(const api::Call& call, api::Pass pass) const override {
    using enum api::Pass;
    api::Call own = call;
    if (pass == kForward) last_workspace_ = call.workspace;
    if (pass == kBackward && makes(kBackwardUsesLastForward)) own.workspace = last_workspace_;
    if (pass == kBackward && makes(kBackwardIgnoresWeights)) own.tensor("weights").data = nullptr;
    inner().execute(own, pass);
    const auto zero = [&](const char* name) {
      std::fill_n(static_cast<int*>(call.tensor(name).data), harness::elements_of(call, name), 0);
    };
    if (pass == kAlign && makes(kEmitsAllAtFrameZero)) zero("frames");
    if (pass != kAlign && makes(kStatusAlwaysOk)) zero("statuses");
    if (pass == kCosts && makes(kCostsAloneAreOff)) static_cast<float*>(call.tensor("costs").data)[1] += 1;
    if (pass == kCosts && makes(kAltersScoresForCostsAlone)) static_cast<float*>(call.tensor("scores").data)[0] -= 1;
  }

 private:
  bool makes(BackendSlip slip) const { return (slips_ & slip) != 0; }

  unsigned slips_;
  mutable void* last_workspace_ = nullptr;
};

using CheckNames = std::set<std::string>;

CheckNames failed_checks(unsigned slips, const std::string& settings) {
  const harness::Result result = verdict_of(SlippedBackend(slips), batch_of("N=4 T=9 U=4 V=5 " + settings));
  CheckNames checks;
  for (const harness::Failure& failure : result.failures) checks.insert(failure.check);
  return checks;
}

TEST(WrongBackend, PassesWithoutASlip) { EXPECT_EQ(failed_checks(0, "weights=uneven"), CheckNames{}); }

TEST(WrongBackend, IsCaughtByTheCheckOfItsSlip) {
  EXPECT_TRUE(failed_checks(kStatusAlwaysOk, "scores=no-path").contains("status"));
  EXPECT_TRUE(failed_checks(kBackwardIgnoresWeights, "weights=uneven").contains("forward-backward"));
  EXPECT_EQ(failed_checks(kBackwardUsesLastForward, "weights=ones"), CheckNames{"two-forwards"});
  EXPECT_EQ(failed_checks(kEmitsAllAtFrameZero, "scores=peaked"), CheckNames{"alignment"});
  EXPECT_EQ(failed_checks(kCostsAloneAreOff, "scores=random"), CheckNames{"costs-only"});
  EXPECT_TRUE(failed_checks(kAltersScoresForCostsAlone, "scores=random").contains("inputs-altered"));
}

TEST(WrongBackend, IsCaughtForEachOfSeveralSlipsInOneCase) {
  EXPECT_EQ(failed_checks(kEmitsAllAtFrameZero | kBackwardUsesLastForward | kCostsAloneAreOff, "scores=peaked"),
            (CheckNames{"alignment", "costs-only", "two-forwards"}));
}

}  // namespace
}  // namespace rnntlab::tests
