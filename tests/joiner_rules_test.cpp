// The rules that every backend keeps, as they apply to the joiner.
#include <algorithm>
#include <climits>
#include <cmath>

#include "harness/run/placement.hpp"
#include "tests/joiner_placement.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests::joining {
namespace {

using api::Pass;
using JoinerRules = OnEachTarget;

constexpr Shape kRulesShape{3, 40, 10, 16, 14};

/// Utterance n's part of a gradient of the encoder or the predictor.
std::vector<double> part_of(const std::vector<double>& gradient, int n) {
  const std::ptrdiff_t size = std::ssize(gradient) / kRulesShape.utterances;
  return {gradient.begin() + n * size, gradient.begin() + (n + 1) * size};
}

bool is_zero(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double value) { return value == 0; });
}

bool has_nan(const std::vector<double>& values) {
  return std::any_of(values.begin(), values.end(), [](double value) { return std::isnan(value); });
}

TEST_P(JoinerRules, SeparateAndRepeatedPassesGiveTheSameBits) {
  for (Case input : {untrained(kRulesShape, ElementType::kBFloat16), trained(kRulesShape, ElementType::kFloat16)}) {
    input.problem.dropout = 0.1F;
    input.problem.max_chunk_rows = 128;
    input.weights = {1, 2, 3};
    const Outputs together = outputs_of(input, GetParam());
    Placement placement(input, GetParam());
    EXPECT_EQ(placement.run(Pass::kCosts).outputs().costs, together.costs);
    EXPECT_TRUE(has_nan(placement.outputs().weight)) << "costs alone must leave the gradients unwritten";
    const float* weights = std::exchange(placement.problem.weights, nullptr);
    placement.run(Pass::kForward).set_seed(input.seed + 1);
    EXPECT_FALSE(placement.run(Pass::kBackward).outputs() == together);
    placement.problem.weights = weights;
    EXPECT_TRUE(placement.run(Pass::kBackward).outputs() == together);
    EXPECT_NE(placement.run(Pass::kCosts).outputs().costs, together.costs) << "a new seed must draw a new mask";
  }
}

TEST_P(JoinerRules, OneUtteranceNeverChangesAnothersCost) {
  Case input = trained(kRulesShape, ElementType::kBFloat16);
  const std::vector<double> before = outputs_of(input, GetParam()).costs;
  input.frame_lengths[0] -= 7;
  const std::vector<double> after = outputs_of(input, GetParam()).costs;
  EXPECT_NE(after[0], before[0]);
  EXPECT_EQ(after[1], before[1]);
  EXPECT_EQ(after[2], before[2]);
}

TEST_P(JoinerRules, EachGradientCanBeHadAlone) {
  const Case input = untrained(kRulesShape, ElementType::kBFloat16);
  const Outputs all = outputs_of(input, GetParam());
  using joiner::Problem;
  const std::pair<void * Problem::*, std::vector<double> Outputs::*> gradients[] = {
      {&Problem::encoder_gradient, &Outputs::encoder},
      {&Problem::predictor_gradient, &Outputs::predictor},
      {&Problem::weight_gradient, &Outputs::weight},
      {&Problem::bias_gradient, &Outputs::bias}};
  for (const auto& wanted : gradients) {
    Placement placement(input, GetParam());
    for (const auto& other : gradients) {
      if (&other != &wanted) placement.problem.*other.first = nullptr;
    }
    EXPECT_EQ(placement.run().outputs().*wanted.second, all.*wanted.second);
  }
}

TEST_P(JoinerRules, BadLengthsAndLabelsSpoilOnlyTheirUtterance) {
  Case good = trained(kRulesShape);
  good.weights = {0, 1, 1};
  const Outputs without = outputs_of(good, GetParam());
  good.weights[0] = 1;
  const auto expect_refused = [&](UtteranceStatus status, const auto& spoil) {
    Case input = good;
    spoil(input);
    Placement placement(input, GetParam());
    const Outputs actual = placement.run().outputs();
    EXPECT_EQ(placement.statuses(), (std::vector{status, UtteranceStatus::kOk, UtteranceStatus::kOk}));
    EXPECT_TRUE(std::isnan(actual.costs[0]));
    EXPECT_EQ(actual.costs[1], without.costs[1]);
    EXPECT_TRUE(is_zero(part_of(actual.encoder, 0)) && is_zero(part_of(actual.predictor, 0)));
    EXPECT_LT(relative_error(actual.weight, without.weight), 1e-5);
  };
  for (const int length : {-1, kRulesShape.frames + 1, INT_MAX, INT_MIN}) {
    expect_refused(UtteranceStatus::kBadLength, [&](Case& input) { input.frame_lengths[0] = length; });
    expect_refused(UtteranceStatus::kBadLength, [&](Case& input) { input.label_lengths[0] = length; });
  }
  for (const int label : {-1, kRulesShape.classes - 1, kRulesShape.classes, INT_MAX}) {
    expect_refused(UtteranceStatus::kBadLabel, [&](Case& input) { input.label_at(0, 3) = label; });
  }
}

TEST_P(JoinerRules, ABatchWithNoValidUtteranceHasZeroGradients) {
  Case input = untrained(kRulesShape, ElementType::kBFloat16);
  input.frame_lengths = {0, -1, 1000};
  const Outputs actual = outputs_of(input, GetParam());
  EXPECT_TRUE(is_zero(actual.encoder) && is_zero(actual.predictor) && is_zero(actual.weight) && is_zero(actual.bias));
}

TEST_P(JoinerRules, NanInAUsedInputReachesTheCostAndTheGradients) {
  for (Case good : {untrained(kRulesShape, ElementType::kFloat16), trained(kRulesShape, ElementType::kBFloat16)}) {
    good.problem.dropout = 0.1F;
    const auto expect_nan = [&](bool spoils_others, const auto& place_of) {
      Case input = good;
      place_of(input) = NAN;
      Placement placement(input, GetParam());
      const Outputs actual = placement.run().outputs();
      EXPECT_TRUE(std::isnan(actual.costs[0]));
      EXPECT_EQ(placement.statuses()[0], UtteranceStatus::kBadScore);
      EXPECT_TRUE(has_nan(part_of(actual.encoder, 0)) && has_nan(part_of(actual.predictor, 0)));
      EXPECT_TRUE(has_nan(actual.weight) && has_nan(actual.bias));
      EXPECT_EQ(std::isnan(actual.costs[1]), spoils_others);
      EXPECT_EQ(has_nan(part_of(actual.encoder, 1)), spoils_others);
    };
    expect_nan(false, [](Case& input) -> float& { return input.encoder_at(0, 0, 15); });
    expect_nan(false, [](Case& input) -> float& { return input.predictor_at(0, 9, 2); });
    expect_nan(true, [](Case& input) -> float& { return input.weight_at(12, 5); });
    expect_nan(true, [](Case& input) -> float& { return input.bias[12]; });
  }
}

TEST_P(JoinerRules, AnUtteranceWithNoPathCostsInfinityOrZero) {
  for (Case input : {untrained(kRulesShape), trained(kRulesShape)}) {
    const int masked = kRulesShape.classes - 2;
    std::replace(input.labels.begin(), input.labels.end(), masked, 0);
    input.label_at(0, 4) = masked;
    input.bias[masked] = -INFINITY;
    for (const bool zero_infinity : {false, true}) {
      input.problem.zero_infinity = zero_infinity;
      Placement placement(input, GetParam());
      const Outputs actual = placement.run().outputs();
      EXPECT_EQ(placement.statuses()[0], UtteranceStatus::kNoPath);
      EXPECT_EQ(actual.costs[0], zero_infinity ? 0 : INFINITY);
      expect_close(input, actual, expected_outputs(input));
    }
  }
}

TEST(JoinerCall, ARefusalNamesTheArgument) {
  const api::Kernel& backend = *api::find_kernel("cpu-joiner");
  const harness::Placement placement(backend, batch_of("op=joiner N=1 T=2 U=2 H=4 V=3 dropout=0.5"),
                                     harness::Room::kExact);
  const auto expect_refused = [&](const std::string& argument, const auto& spoil) {
    api::Call call = placement.call();
    spoil(call);
    const Status status = backend.run(call);
    EXPECT_EQ(status.code, StatusCode::kInvalidArgument) << argument;
    EXPECT_TRUE(status.message.starts_with(argument + ":")) << status.message;
  };
  for (const auto& option : {std::pair{"H", 0}, {"blank", 3}, {"dropout", 1}, {"tolerance", 1}})
    expect_refused(option.first, [&](api::Call& call) { call.set_option(option.first, option.second); });
  expect_refused("seed", [](api::Call& call) { call.tensor("seed").data = nullptr; });
}

RUN_ON_EACH_TARGET(JoinerRules);

}  // namespace
}  // namespace rnntlab::tests::joining
