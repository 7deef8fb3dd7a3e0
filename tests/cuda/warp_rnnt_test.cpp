// What libwarp_rnnt.so promises beyond the costs and gradients that verify checks.
#include "compat/core.h"
#include "harness/cases/random.hpp"
#include "harness/run/buffer.hpp"
#include "reference/log_math.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

class WarpRnnt : public testing::Test {
 protected:
  static constexpr float kUntouched = 7;

  void SetUp() override { SKIP_UNLESS_AVAILABLE("cuda-dense"); }

  template <class Element>
  Element* on_gpu(const std::vector<Element>& values) {
    const harness::Buffer& buffer =
        buffers_.emplace_back(harness::cuda_device(), "buffer", values.size() * sizeof(Element), true);
    buffer.write(values);
    return reinterpret_cast<Element*>(buffer.data());
  }

  float* untouched(std::size_t count) { return on_gpu(std::vector(count, kUntouched)); }

  std::vector<float> read(const float* values, std::size_t count) const {
    std::vector<float> copy(count);
    harness::cuda_device().copy(copy.data(), values, count * sizeof(float));
    for (const harness::Buffer& buffer : buffers_) EXPECT_FALSE(buffer.broken_guard());
    return copy;
  }

 private:
  std::list<harness::Buffer> buffers_;
};

TEST_F(WarpRnnt, ReturnsAlphasAndBetasAsLogs) {
  for (const auto& [frames, columns] : {std::pair{1, 1}, {37, 45}, {11, 700}}) {
    // One frame of padding, which must be left alone.
    const std::size_t cells = std::size_t{1} * (frames + 1) * columns;
    std::vector<float> scores(2 * cells);
    harness::fill_normal(harness::Random(1), scores.data(), std::ssize(scores));
    float* alphas = untouched(cells);
    float* betas = untouched(cells);
    ASSERT_EQ(
        run_warp_rnnt_gather(nullptr, nullptr, alphas, betas, on_gpu(scores), untouched(2 * cells), untouched(1),
                             on_gpu(std::vector{frames}), on_gpu(std::vector{columns - 1}), 1, frames + 1, columns, 0),
        RNNT_STATUS_SUCCESS);
    const std::vector<float> alpha = read(alphas, cells);
    const std::vector<float> beta = read(betas, cells);
    const int last = frames * columns - 1;
    for (int cell = 0; cell <= last; ++cell) {
      const auto arc = [&](int from, int which) { return double{scores[2 * from + which]}; };
      const double in = reference::log_add(cell >= columns ? alpha[cell - columns] + arc(cell - columns, 0) : -HUGE_VAL,
                                           cell % columns > 0 ? alpha[cell - 1] + arc(cell - 1, 1) : -HUGE_VAL);
      const double out = reference::log_add(cell + columns <= last ? beta[cell + columns] + arc(cell, 0) : -HUGE_VAL,
                                            (cell + 1) % columns > 0 ? beta[cell + 1] + arc(cell, 1) : -HUGE_VAL);
      ASSERT_NEAR(alpha[cell], cell == 0 ? 0 : in, 1e-4) << cell;
      ASSERT_NEAR(beta[cell], cell == last ? arc(cell, 0) : out, 1e-4) << cell;
    }
    EXPECT_EQ(alpha.back(), kUntouched);
    EXPECT_EQ(beta.back(), kUntouched);
  }
}

TEST_F(WarpRnnt, ComputesBetasAloneWhenNoGradientIsWanted) {
  const float* scores = on_gpu(std::vector<float>{-1, -2, -4, -8});
  const unsigned* zero = on_gpu(std::vector{0U});
  const unsigned* one = on_gpu(std::vector{1U});
  float* own_alphas = untouched(2);
  float* own_grads = untouched(4);
  for (const int way : {0, 1, 2, 3}) {
    float* betas = untouched(2);
    float* cost = untouched(1);
    const std::array<float*, 4> alphas{own_alphas, betas, nullptr, own_alphas};
    const std::array<float*, 4> grads{own_grads, betas, own_grads, nullptr};
    run_warp_rnnt_compact(nullptr, alphas[way], betas, scores, grads[way], cost, one, one, zero, zero, 1, 1, 2, 0,
                          way != 0);
    ASSERT_EQ(warp_rnnt_last_error(), nullptr);
    EXPECT_NEAR(read(cost, 1)[0], 6, 1e-5);
    EXPECT_NEAR(read(betas, 2)[0], -6, 1e-5);
    EXPECT_NEAR(read(betas, 2)[1], -4, 1e-5);
    EXPECT_EQ(read(own_alphas, 2), std::vector(2, kUntouched));
    EXPECT_EQ(read(own_grads, 4), std::vector(4, kUntouched));
  }
}

TEST_F(WarpRnnt, LeavesNanWhenACompactCallFails) {
  float* scores = on_gpu(std::vector<float>{-1, -2, -4, -8});
  const unsigned* zero = on_gpu(std::vector{0U});
  const unsigned* one = on_gpu(std::vector{1U});
  const auto cost_with = [&](float fastemit_lambda) {
    float* cost = untouched(1);
    run_warp_rnnt_compact(nullptr, nullptr, untouched(2), scores, nullptr, cost, one, one, zero, zero, 1, 1, 2,
                          fastemit_lambda, false);
    return read(cost, 1)[0];
  };
  EXPECT_TRUE(std::isnan(cost_with(-1)));
  run_gather_for_compact(scores, nullptr, one, one, scores, nullptr, zero, zero, 1, 1, 2, 2, /*blank=*/5);
  EXPECT_TRUE(std::isnan(cost_with(0)));
  EXPECT_NEAR(cost_with(0), 6, 1e-5);
  float* gradients = untouched(4);
  run_scatter_grad_for_compact(nullptr, nullptr, nullptr, nullptr, gradients, 2, 1, 2, 0);
  EXPECT_TRUE(std::isnan(read(gradients, 4).back()));
}

TEST(WarpRnntAnywhere, RefusesBoundsWhoseProductOverflows) {
  const unsigned first = 0;
  run_warp_rnnt_compact(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, &first, nullptr, 128,
                        kMaxExtent, kMaxExtent, 0, true);
  EXPECT_TRUE(contains(warp_rnnt_last_error(), "less than 2^63"));
}

TEST(WarpRnntAnywhere, ReportsAnErrorAndDoesNotExit) {
  run_warp_rnnt_compact(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, 1, 1,
                        1, 0, true);
  EXPECT_STREQ(warp_rnnt_last_error(), "memPref: expected a buffer, got null");
  EXPECT_EQ(
      run_warp_rnnt_gather(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, 0, 1, 1, 0),
      RNNT_STATUS_WARP_FAILED);
  EXPECT_TRUE(contains(warp_rnnt_last_error(), "utterances"));
}

}  // namespace
}  // namespace rnntlab::tests
