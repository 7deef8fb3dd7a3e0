// The library runs only the best copy of the vector code that the processor has. These tests run the others too.
#include "gemm/cpu/vector_code.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace rnntlab::gemm {
namespace {

std::vector<const VectorCode*> runnable_copies() {
  std::vector<const VectorCode*> copies{&kBaselineCode};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) copies.push_back(&kAvx2Code);
  if (__builtin_cpu_supports("avx512dq")) copies.push_back(&kAvx512Code);
#endif
  return copies;
}

/// Enough for a long vector, a short one and some single values.
constexpr int kValuesOfEveryLoop = 27;

TEST(VectorCode, KeepsSpecialValuesInEveryLane) {
  for (const VectorCode* code : runnable_copies()) {
    const auto each_of = [](auto function, float value) {
      std::vector<float> values(kValuesOfEveryLoop, value);
      function(values.data(), kValuesOfEveryLoop);
      return values;
    };
    for (const float result : each_of(code->exp2, NAN)) EXPECT_TRUE(std::isnan(result));
    for (const float result : each_of(code->tanh, NAN)) EXPECT_TRUE(std::isnan(result));
    for (const float result : each_of(code->exp2, -INFINITY)) EXPECT_EQ(result, 0);
    for (const float result : each_of(code->exp2, 0)) EXPECT_EQ(result, 1);
    for (const float result : each_of(code->exp2, INFINITY)) EXPECT_GT(result, 1e38F);
    for (const float result : each_of(code->tanh, -INFINITY)) EXPECT_NEAR(result, -1, 3e-7);
  }
}

TEST(VectorCode, FunctionsAreAccurate) {
  std::vector<float> inputs;
  for (int i = -2001; i <= 2001; ++i) inputs.push_back(static_cast<float>(i) / 200);
  for (const VectorCode* code : runnable_copies()) {
    std::vector<float> powers = inputs;
    std::vector<float> tangents = inputs;
    code->exp2(powers.data(), std::ssize(inputs));
    code->tanh(tangents.data(), std::ssize(inputs));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_NEAR(powers[i] / std::exp2(double{inputs[i]}), 1, 6e-7) << inputs[i];
      ASSERT_NEAR(tangents[i], std::tanh(double{inputs[i]}), 5e-7) << inputs[i];
    }
  }
}

TEST(VectorCode, AddsProductsOfEitherOrder) {
  constexpr std::int64_t kSide = 37;
  // Small whole numbers make every sum exact.
  std::vector<float> values(kSide * kSide);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 11) - 5;
  const auto at = [&](bool is_transposed, std::int64_t row, std::int64_t column) {
    return values[is_transposed ? column * kSide + row : row * kSide + column];
  };
  for (const VectorCode* code : runnable_copies()) {
    for (const auto& [left, right] : {std::pair{false, false}, {true, false}, {false, true}}) {
      std::vector<float> result(values.size(), 1);
      std::vector<float> wanted = result;
      for (std::int64_t i = 0; i < kSide * kSide; ++i) {
        for (std::int64_t k = 0; k < kSide; ++k) wanted[i] += at(left, i / kSide, k) * at(right, k, i % kSide);
      }
      code->add_product({result.data(), kSide, kSide, kSide}, {values.data(), kSide, kSide, kSide, left},
                        {values.data(), kSide, kSide, kSide, right});
      EXPECT_EQ(result, wanted);
    }
  }
}

}  // namespace
}  // namespace rnntlab::gemm
