#pragma once

#include <cstdint>
#include <vector>

#include "ops/joiner/problem.hpp"

// Inputs for the joiner's tests, and what the float64 reference makes of them.
namespace rnntlab::tests::joining {

struct Shape {
  int utterances;
  int frames;
  int columns;
  int hidden_size;
  int classes;
};

/// A batch on the host. Its values are rounded to their type when they are read, and its padding holds NaN.
struct Case {
  joiner::Problem problem;  ///< Without buffers.
  std::vector<float> encoder;
  std::vector<float> predictor;
  std::vector<float> weight;
  std::vector<float> bias;  ///< May be empty.
  std::vector<int> labels;
  std::vector<int> frame_lengths;
  std::vector<int> label_lengths;
  std::vector<float> weights;  ///< May be empty.
  std::uint64_t seed = 0x0123456789ABCDEF;

  float& encoder_at(int n, int t, int k) { return encoder[(n * problem.frames + t) * problem.hidden_size + k]; }
  float& predictor_at(int n, int u, int k) { return predictor[(n * problem.columns + u) * problem.hidden_size + k]; }
  float& weight_at(int v, int k) { return weight[v * problem.hidden_size + k]; }
  int& label_at(int n, int u) { return labels[n * (problem.columns - 1) + u]; }
};

// The harness's three models, under ReLU. The first utterance is of full length, the blank is the last class, and the
// decoys' third class is the one before it.
Case untrained(Shape shape, ElementType type = ElementType::kFloat32, unsigned seed = 1);
Case trained(Shape shape, ElementType type = ElementType::kFloat32, unsigned seed = 1);
Case with_decoys(Shape shape, unsigned seed);

/// Costs and gradients, widened. A gradient that was not asked for is empty.
struct Outputs {
  std::vector<double> costs;
  std::vector<double> encoder;
  std::vector<double> predictor;
  std::vector<double> weight;
  std::vector<double> bias;

  bool operator==(const Outputs&) const = default;
};

/// For a case whose lengths and labels are valid.
Outputs expected_outputs(const Case& input);

float rounded(float value, ElementType type);

}  // namespace rnntlab::tests::joining
