#include "tests/joiner_cases.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "api/elements.hpp"
#include "harness/ops/joiner/models.hpp"
#include "reference/joiner.hpp"

namespace rnntlab::tests::joining {
namespace {

using harness::ModelKind;

Case case_of(ModelKind kind, Shape shape, ElementType type, unsigned seed) {
  std::mt19937 random(seed);
  const auto between = [&](int lowest, int highest) {
    return lowest + static_cast<int>(random() % (highest - lowest + 1));
  };
  const harness::joining::Model model(
      {kind, shape.columns, shape.hidden_size, shape.classes, shape.classes - 1, reference::Activation::kRelu, seed});
  Case input;
  joiner::Problem& problem = input.problem;
  problem.utterances = shape.utterances;
  problem.frames = shape.frames;
  problem.columns = shape.columns;
  problem.hidden_size = shape.hidden_size;
  problem.classes = shape.classes;
  problem.element_type = type;
  problem.blank = shape.classes - 1;
  input.encoder.assign(problem.utterances * problem.frames * problem.hidden_size, NAN);
  input.predictor.assign(problem.utterances * problem.columns * problem.hidden_size, NAN);
  input.labels.assign(problem.utterances * (problem.columns - 1), -7);
  for (int n = 0; n < shape.utterances; ++n) {
    const int frames = n == 0 ? shape.frames : between((shape.frames + 1) / 2, shape.frames);
    const int labels = n == 0 ? shape.columns - 1 : between(0, shape.columns - 1);
    input.frame_lengths.push_back(frames);
    input.label_lengths.push_back(labels);
    for (int u = 0; u < labels; ++u)
      input.label_at(n, u) = kind == ModelKind::kUntrained ? between(0, shape.classes - 2) : model.label(u);
    for (int t = 0; t < frames; ++t) model.encoder_row(n, {frames, labels}, t, &input.encoder_at(n, t, 0));
    for (int u = 0; u <= labels; ++u) model.predictor_row(n, {frames, labels}, u, &input.predictor_at(n, u, 0));
  }
  input.weight.resize(problem.classes * problem.hidden_size);
  for (int v = 0; v < shape.classes; ++v) model.weight_row(v, &input.weight_at(v, 0));
  input.bias.resize(shape.classes);
  model.bias(input.bias.data());
  return input;
}

reference::Grid grid_of(const std::vector<float>& values, std::int64_t first, std::int64_t rows, std::int64_t width,
                        ElementType type) {
  reference::Grid grid(rows, width);
  for (std::int64_t i = 0; i < rows * width; ++i) grid.data()[i] = rounded(values[first + i], type);
  return grid;
}

void add_scaled(const double* values, std::int64_t count, double factor, double* sums) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += factor * values[i];
}

}  // namespace

float rounded(float value, ElementType type) {
  return cpu::with_element(type,
                           [&]<class Element>(Element) { return static_cast<float>(static_cast<Element>(value)); });
}

Case untrained(Shape shape, ElementType type, unsigned seed) {
  return case_of(ModelKind::kUntrained, shape, type, seed);
}

Case trained(Shape shape, ElementType type, unsigned seed) { return case_of(ModelKind::kTrained, shape, type, seed); }

Case with_decoys(Shape shape, unsigned seed) { return case_of(ModelKind::kDecoys, shape, ElementType::kFloat32, seed); }

Outputs expected_outputs(const Case& input) {
  const joiner::Problem& problem = input.problem;
  const std::int64_t width = problem.hidden_size;
  const ElementType type = problem.element_type;
  reference::Joiner joiner{grid_of(input.weight, 0, problem.classes, width, type),
                           reference::Row::Zero(problem.classes),
                           static_cast<int>(problem.blank),
                           static_cast<reference::Activation>(problem.activation),
                           problem.dropout,
                           input.seed,
                           problem.fastemit_lambda,
                           problem.clamp};
  for (int v = 0; v < std::ssize(input.bias); ++v) joiner.bias[v] = rounded(input.bias[v], problem.parameter_type());
  Outputs expected{{},
                   std::vector<double>(input.encoder.size()),
                   std::vector<double>(input.predictor.size()),
                   std::vector<double>(input.weight.size()),
                   std::vector<double>(problem.classes)};
  for (int n = 0; n < problem.utterances; ++n) {
    const std::int64_t first_frame = n * problem.frames * width;
    const std::int64_t first_column = n * problem.columns * width;
    const auto labels = input.labels.begin() + n * (problem.columns - 1);
    const reference::JoinerSolution solution =
        solve_joiner(joiner, {n, grid_of(input.encoder, first_frame, input.frame_lengths[n], width, type),
                              grid_of(input.predictor, first_column, input.label_lengths[n] + 1, width, type),
                              std::vector<int>(labels, labels + input.label_lengths[n])});
    expected.costs.push_back(problem.zero_infinity && std::isinf(solution.cost) ? 0 : solution.cost);
    const double factor = input.weights.empty() ? 1 : input.weights[n];
    add_scaled(solution.encoder_gradient.data(), solution.encoder_gradient.size(), factor,
               &expected.encoder[first_frame]);
    add_scaled(solution.predictor_gradient.data(), solution.predictor_gradient.size(), factor,
               &expected.predictor[first_column]);
    add_scaled(solution.weight_gradient.data(), solution.weight_gradient.size(), factor, expected.weight.data());
    add_scaled(solution.bias_gradient.data(), solution.bias_gradient.size(), factor, expected.bias.data());
  }
  return expected;
}

}  // namespace rnntlab::tests::joining
