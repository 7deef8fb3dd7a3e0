#include <cfloat>
#include <numeric>

#include "lattice/arcs.hpp"
#include "ops/rnnt/cuda/view.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using core::Scaled;

TEST(Scaled, ConvertsWithAnErrorThatDoesNotGrowWithTheLog) {
  for (const float x : {0.0F, -1e-7F, -0.3F, -17.25F, -87.4F, -1234.567F, -99999.9F, -1e6F, 55.5F, 1e6F}) {
    EXPECT_NEAR(core::to_log(core::from_log(x)), x, 1.5e-7) << x;
  }
}

TEST(Scaled, TakesMasksForImpossibleAndOverflowForNan) {
  for (const float x : {-1.1e6F, -1e9F, -FLT_MAX, -INFINITY}) EXPECT_TRUE(core::is_zero(core::from_log(x))) << x;
  for (const float x : {1.1e6F, INFINITY, NAN}) EXPECT_TRUE(core::is_nan(core::from_log(x))) << x;
}

TEST(Scaled, KeepsItsExponentFromWrapping) {
  Scaled falling = core::one();
  Scaled rising = core::one();
  for (int step = 0; step < 10'000; ++step) {
    falling = core::renormalised(falling * core::from_log(-1e6F));
    rising = core::renormalised(rising * core::from_log(1e6F));
  }
  EXPECT_TRUE(core::is_zero(falling));
  EXPECT_TRUE(core::is_nan(rising));
}

TEST(Scaled, KeepsNanThroughZero) {
  EXPECT_TRUE(core::is_nan(core::renormalised(core::not_a_number() * core::zero() + core::one())));
}

TEST(Scaled, SharesKeepATinyArcAndGiveAForbiddenOneNothing) {
  const auto [blank, label] = core::split(1, core::merge(core::one(), core::from_log(-40)).share);
  EXPECT_EQ(blank, 1);
  EXPECT_NEAR(label / std::exp(-40.0), 1, 1e-6);
  EXPECT_EQ(core::split(1, core::merge(core::zero(), core::from_log(-9e5F)).share).blank, 0);
  EXPECT_EQ(core::split(0, core::merge(core::zero(), core::zero()).share).label, 0);
}

TEST(Scaled, LosesNothingBetweenLogitsFarApart) {
  constexpr float kLogit = -99.123456F;
  constexpr float kMaximum = 98.7654321F;
  EXPECT_NEAR(core::to_log(core::FromLogit{{kMaximum, 1}}(kLogit)), double{kLogit} - kMaximum, 2e-7);
}

TEST(View, IndexesRowMajorAtEachRank) {
  std::vector<int> numbers(120);
  std::iota(numbers.begin(), numbers.end(), 0);
  EXPECT_EQ((View<int, 1>(numbers.data(), 120)(7)), 7);
  EXPECT_EQ((View<int, 2>(numbers.data(), 10, 12)(3, 4)), 40);
  EXPECT_EQ((View<int, 3>(numbers.data(), 4, 5, 6)(1, 2, 3)), 45);
  const View<const int, 4> view(numbers.data(), 2, 3, 4, 5);
  EXPECT_EQ(view(1, 2, 3, 4), 119);
  EXPECT_EQ(view.size(), 120);
  EXPECT_EQ(view.extent(2), 4);
}

}  // namespace
}  // namespace rnntlab::tests
