// The joiner's costs and gradients against the float64 reference.
#include <cmath>

#include "tests/joiner_placement.hpp"

namespace rnntlab::tests::joining {
namespace {

using JoinerAccuracy = OnEachTarget;

constexpr ElementType kJoinerTypes[] = {ElementType::kFloat32, ElementType::kFloat16, ElementType::kBFloat16};

TEST_P(JoinerAccuracy, EveryActivationInEveryType) {
  for (const ElementType type : kJoinerTypes) {
    for (int activation = 0; activation <= static_cast<int>(joiner::Activation::kIdentity); ++activation) {
      SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(type) << ", activation " << activation);
      Case input = untrained({3, 9, 5, 24, 13}, type);
      input.problem.activation = static_cast<joiner::Activation>(activation);
      input.problem.dropout = activation % 2 == 0 ? 0.0F : 0.3F;
      expect_matches_reference(input);
    }
  }
}

TEST_P(JoinerAccuracy, AnyWidthsAndAnyBlank) {
  for (const Shape shape : {Shape{2, 1, 1, 5, 2}, Shape{2, 7, 1, 8, 3}, Shape{2, 1, 6, 13, 129},
                            Shape{2, 5, 4, 65, 127}, Shape{1, 4, 3, 200, 257}, Shape{1, 3, 3, 705, 130}}) {
    for (const ElementType type : kJoinerTypes) {
      SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(type) << ", H " << shape.hidden_size);
      Case input = untrained(shape, type);
      input.problem.blank = shape.classes / 3;
      for (int& label : input.labels) label += label >= input.problem.blank ? 1 : 0;
      expect_matches_reference(input);
    }
  }
}

TEST_P(JoinerAccuracy, BuffersNeedOnlyTheAlignmentOfTheirElements) {
  for (const ElementType type : kJoinerTypes) {
    const Case input = untrained({2, 6, 4, 16, 11}, type);
    expect_close(input, Placement(input, GetParam(), 1).run().outputs(), expected_outputs(input));
  }
}

TEST_P(JoinerAccuracy, ChunksMayEndInsideFramesAndColumns) {
  // A frame of the second shape is longer than two chunks.
  for (const Shape shape : {Shape{4, 30, 14, 12, 9}, Shape{2, 3, 300, 12, 9}}) {
    for (const float tolerance : {0.0F, 0x1p-24F}) {
      Case input = untrained(shape);
      input.problem.max_chunk_rows = 100;
      input.problem.tolerance = tolerance;
      expect_matches_reference(input);
    }
  }
}

TEST_P(JoinerAccuracy, ChunksOfAFewWideFrames) {
  // A GPU cuts such frames into segments. The chunks end inside frames, and some span two utterances.
  for (const ElementType type : kJoinerTypes) {
    for (const float tolerance : {0.0F, 0x1p-24F}) {
      SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(type) << ", tolerance " << tolerance);
      Case input = untrained({2, 21, 150, 264, 9}, type);
      input.problem.activation = tolerance == 0 ? joiner::Activation::kRelu : joiner::Activation::kGelu;
      input.problem.max_chunk_rows = 1000;
      input.problem.tolerance = tolerance;
      input.problem.dropout = 0.25F;
      expect_matches_reference(input);
    }
  }
}

TEST_P(JoinerAccuracy, ManyChunksAndBlocksOfClasses) {
  for (const ElementType type : kJoinerTypes) {
    Case input = untrained({3, 21, 12, 136, 600}, type);
    input.problem.max_chunk_rows = 128;
    input.problem.max_block_tiles = 3;
    input.problem.dropout = 0.5F;
    expect_matches_reference(input);
  }
}

TEST_P(JoinerAccuracy, FastEmitThenTheClampThenTheWeights) {
  for (const ElementType type : kJoinerTypes) {
    Case input = untrained({4, 8, 5, 16, 10}, type);
    input.problem.fastemit_lambda = 0.5F;
    input.weights = {0.25F, -3, 0, 1};
    expect_matches_reference(input);
    input.problem.clamp = 0.05F;
    expect_matches_reference(input);
  }
}

TEST_P(JoinerAccuracy, TheBiasIsOptionalAndMayMaskClasses) {
  Case input = untrained({2, 6, 4, 16, 300});
  for (int& label : input.labels) label %= 100;
  // The masks cover a whole tile of classes, and parts of the tiles on both sides.
  for (const float mask : {-INFINITY, -1e30F, -1e4F}) {
    std::fill(input.bias.begin() + 100, input.bias.end() - 1, mask);
    expect_matches_reference(input);
  }
  input.bias.clear();
  expect_matches_reference(input);
}

TEST_P(JoinerAccuracy, Float32ParametersGetFloat32Gradients) {
  Case input = untrained({2, 12, 6, 32, 20}, ElementType::kBFloat16);
  input.problem.float_parameters = true;
  const Outputs actual = outputs_of(input, GetParam());
  const Outputs expected = expected_outputs(input);
  expect_close(input, actual, expected);
  // Rounding the bias's gradient to bfloat16 would by itself leave about 2^-9.
  EXPECT_LT(relative_error(actual.bias, expected.bias), 0x1p-11);
}

TEST_P(JoinerAccuracy, Float16NeitherOverflowsNorFlushesUnderALossScale) {
  Case input = untrained({2, 4, 3, 16, 40}, ElementType::kFloat16);
  input.problem.float_parameters = true;
  // The logits' gradients then pass the largest float16, while the encoder's and the predictor's stay below it.
  for (float& value : input.weight) value /= 8;
  input.weights = {65536, 65536};
  expect_matches_reference(input);
  // Here the logits' gradients are far below the smallest float16, and only the float32 gradients can hold the result.
  input.weights = {1e-12F, 1e-12F};
  EXPECT_LT(relative_error(outputs_of(input, GetParam()).weight, expected_outputs(input).weight), 0x1p-10);
}

TEST_P(JoinerAccuracy, Tf32IsAsGoodAsFloat16) {
  Case input = untrained({2, 10, 5, 72, 140});
  input.problem.allow_tf32 = true;
  expect_matches_reference(input);
}

TEST_P(JoinerAccuracy, MoreTilesThanTheGpuHasBlocks) {
  if (GetParam() == Target::kCpu) GTEST_SKIP() << "the CPU has no persistent blocks";
  // These have one step for each tile, the most steps that stay in shared memory, and one more than that.
  for (const Shape shape : {Shape{6, 200, 60, 40, 100}, Shape{3, 100, 40, 640, 700}, Shape{2, 100, 40, 650, 1100}}) {
    for (const ElementType type : {ElementType::kFloat16, ElementType::kBFloat16}) {
      SCOPED_TRACE(testing::Message() << "type " << static_cast<int>(type) << ", H " << shape.hidden_size);
      Case input = untrained(shape, type);
      input.problem.tolerance = 0;
      expect_matches_reference(input);
    }
  }
}

RUN_ON_EACH_TARGET(JoinerAccuracy);

}  // namespace
}  // namespace rnntlab::tests::joining
