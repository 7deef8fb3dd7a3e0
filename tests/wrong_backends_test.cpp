// Slips in the calls that only a built-in backend offers, each wrapped round cpu-dense.
#include <set>

#include "api/v1/backend_as_kernel.hpp"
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
};

class SlippedBackend final : public Backend {
 public:
  explicit SlippedBackend(unsigned slips) : Backend(inner().info()), slips_(slips) {}

  std::size_t workspace_bytes(const Problem& problem) const override { return inner().workspace_bytes(problem); }
  std::size_t alignment_workspace_bytes(const Problem& problem) const override {
    return inner().alignment_workspace_bytes(problem);
  }

 private:
  static const Backend& inner() { return *find_backend("cpu-dense"); }
  bool makes(BackendSlip slip) const { return (slips_ & slip) != 0; }

  void execute(const Problem& problem, Pass pass) const override {
    if (pass == Pass::kBackward) {
      Tape tape(inner(), makes(kBackwardUsesLastForward) ? last_forward_ : problem);
      const float* weights = makes(kBackwardIgnoresWeights) ? nullptr : problem.weights;
      return harness::require(inner().backward(tape, weights, problem.gradients, nullptr));
    }
    Tape tape;
    harness::require(pass == Pass::kForward ? inner().forward(last_forward_ = problem, tape) : inner().run(problem));
    if (makes(kStatusAlwaysOk)) std::fill_n(problem.statuses, problem.utterances, UtteranceStatus::kOk);
    if (makes(kCostsAloneAreOff) && pass == Pass::kCosts) problem.costs[1] += 1;
  }

  void execute_alignment(const Problem& problem, const Alignment& alignment) const override {
    harness::require(inner().align(problem, alignment));
    if (makes(kEmitsAllAtFrameZero)) std::fill_n(alignment.frames, problem.utterances * (problem.columns - 1), 0);
  }

  unsigned slips_;
  mutable Problem last_forward_;
};

using CheckNames = std::set<std::string>;

CheckNames failed_checks(unsigned slips, const std::string& settings) {
  const harness::Result result =
      verdict_of(v1::BackendAsKernel(std::make_unique<SlippedBackend>(slips)), batch_of("N=4 T=9 U=4 V=5 " + settings));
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
}

TEST(WrongBackend, IsCaughtForEachOfSeveralSlipsInOneCase) {
  EXPECT_EQ(failed_checks(kEmitsAllAtFrameZero | kBackwardUsesLastForward | kCostsAloneAreOff, "scores=peaked"),
            (CheckNames{"alignment", "costs-only", "two-forwards"}));
}

}  // namespace
}  // namespace rnntlab::tests
