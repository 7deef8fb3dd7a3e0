#include "tests/joiner_placement.hpp"

#include <algorithm>
#include <cmath>

#include "api/elements.hpp"
#include "api/registry.hpp"

namespace rnntlab::tests::joining {
namespace {

constexpr std::size_t kGuardBytes = 256;
/// NaN in every element type. The guards hold it too, unlike the harness's, so that a stray read shows in the results.
constexpr std::uint8_t kPoison = 0xFF;

}  // namespace

Placement::Placement(const Case& input, Target target, int shift)
    : problem(input.problem), target_(target), shift_(shift) {
  const ElementType type = problem.element_type;
  const auto place_integers = [&](const std::vector<int>& values) {
    return IndexArray{allocate(values.size() * sizeof(int), sizeof(int), values.data())};
  };
  const auto output = [&](std::size_t count, ElementType of) { return allocate(count * size_of(of), size_of(of)); };
  problem.allow_wgmma = target != Target::kPortable;
  problem.encoder = place(input.encoder, type);
  problem.predictor = place(input.predictor, type);
  problem.weight = place(input.weight, problem.parameter_type());
  problem.bias = place(input.bias, problem.parameter_type());
  problem.weights = static_cast<float*>(place(input.weights, ElementType::kFloat32));
  problem.labels = place_integers(input.labels);
  problem.frame_lengths = place_integers(input.frame_lengths);
  problem.label_lengths = place_integers(input.label_lengths);
  problem.seed = static_cast<std::uint64_t*>(allocate(sizeof(input.seed), sizeof(input.seed), &input.seed));
  problem.costs = static_cast<float*>(output(problem.utterances, ElementType::kFloat32));
  problem.statuses =
      static_cast<UtteranceStatus*>(allocate(problem.utterances * sizeof(UtteranceStatus), sizeof(UtteranceStatus)));
  problem.cell_counts =
      static_cast<joiner::CellCounts*>(allocate(sizeof(joiner::CellCounts), alignof(joiner::CellCounts)));
  problem.encoder_gradient = output(input.encoder.size(), type);
  problem.predictor_gradient = output(input.predictor.size(), type);
  problem.weight_gradient = output(input.weight.size(), problem.parameter_type());
  problem.bias_gradient = output(problem.classes, problem.parameter_type());
  problem.workspace = allocate(joiner::workspace_size(device(), problem, api::Pass::kBoth).value(), 1);
}

Placement::~Placement() {
  const std::vector<std::uint8_t> intact(kGuardBytes, kPoison);
  try {
    for (const Buffer& buffer : buffers_) {
      std::vector<std::uint8_t> guard(kGuardBytes);
      for (const std::size_t offset : {buffer.offset - kGuardBytes, buffer.offset + buffer.bytes}) {
        copy(guard.data(), buffer.memory.get() + offset, kGuardBytes);
        EXPECT_TRUE(guard == intact) << "a write outside a buffer of " << buffer.bytes << " bytes";
      }
    }
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

void* Placement::allocate(std::size_t bytes, std::size_t alignment, const void* contents) {
  if (bytes == 0) return nullptr;
  const std::size_t offset = kGuardBytes + shift_ * alignment;
  const std::size_t total = offset + bytes + kGuardBytes;
  harness::Device& owner = harness::device_for(device());
  buffers_.push_back({owner.allocate(total), offset, bytes});
  std::byte* start = buffers_.back().memory.get();
  owner.fill(start, kPoison, total, nullptr);
  if (contents != nullptr) copy(start + offset, contents, bytes);
  return start + offset;
}

void* Placement::place(const std::vector<float>& values, ElementType type) {
  return cpu::with_element(type, [&]<class Element>(Element) {
    const std::vector<Element> elements(values.begin(), values.end());
    return allocate(elements.size() * sizeof(Element), sizeof(Element), elements.data());
  });
}

void Placement::copy(void* target, const void* source, std::size_t bytes) const {
  // A test may run the joiner on a stream that the copy is not ordered with.
  harness::Device& owner = harness::device_for(device());
  owner.synchronise();
  owner.copy(target, source, bytes);
  owner.synchronise();
}

std::vector<double> Placement::read(const void* tensor, std::int64_t count, ElementType type) const {
  std::vector<double> values;
  if (tensor == nullptr) return values;
  cpu::with_element(type, [&]<class Element>(Element) {
    std::vector<Element> elements(count);
    copy(elements.data(), tensor, count * sizeof(Element));
    for (const Element element : elements) values.push_back(static_cast<float>(element));
  });
  return values;
}

Placement& Placement::run(api::Pass pass) {
  joiner::run_on(device(), problem, pass);
  return *this;
}

Outputs Placement::outputs() const {
  const std::int64_t width = problem.hidden_size;
  return {read(problem.costs, problem.utterances, ElementType::kFloat32),
          read(problem.encoder_gradient, problem.utterances * problem.frames * width, problem.element_type),
          read(problem.predictor_gradient, problem.utterances * problem.columns * width, problem.element_type),
          read(problem.weight_gradient, problem.classes * width, problem.parameter_type()),
          read(problem.bias_gradient, problem.classes, problem.parameter_type())};
}

std::vector<UtteranceStatus> Placement::statuses() const {
  std::vector<UtteranceStatus> result(problem.utterances);
  copy(result.data(), problem.statuses, result.size() * sizeof(UtteranceStatus));
  return result;
}

joiner::CellCounts Placement::counts() const {
  joiner::CellCounts result{};
  copy(&result, problem.cell_counts, sizeof(result));
  return result;
}

void Placement::set_seed(std::uint64_t seed) const {
  copy(const_cast<std::uint64_t*>(problem.seed), &seed, sizeof(seed));
}

Outputs outputs_of(const Case& input, Target target) { return Placement(input, target).run().outputs(); }

double relative_error(const std::vector<double>& actual, const std::vector<double>& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

double operand_roundoff(const joiner::Problem& problem) {
  if (problem.element_type == ElementType::kBFloat16) return 0x1p-8;
  return problem.element_type == ElementType::kFloat16 || problem.allow_tf32 ? 0x1p-11 : 0x1p-24;
}

void expect_close(const Case& input, const Outputs& actual, const Outputs& expected) {
  const joiner::Problem& problem = input.problem;
  const double roundoff = operand_roundoff(problem);
  // Float32 sums of hundreds of terms, and logits of up to about 32, leave this much whatever the operands are.
  constexpr double kFloatError = 0x1p-16;
  for (int n = 0; n < problem.utterances; ++n) {
    // Each arc of a path is off by about one rounding of a logit of order 1, in a direction of its own.
    const double allowed = (2 * roundoff + kFloatError) * std::sqrt(input.frame_lengths[n] + input.label_lengths[n]) +
                           0x1p-21 * std::abs(expected.costs[n]);
    if (actual.costs[n] != expected.costs[n]) {
      EXPECT_NEAR(actual.costs[n], expected.costs[n], allowed) << "utterance " << n;
    }
  }
  // A gradient passes through four roundings: of hidden, of the logits' gradient, of hidden's, and its own.
  const double allowed = 2 * roundoff + kFloatError;
  EXPECT_LE(relative_error(actual.encoder, expected.encoder), allowed);
  EXPECT_LE(relative_error(actual.predictor, expected.predictor), allowed);
  EXPECT_LE(relative_error(actual.weight, expected.weight), allowed);
  EXPECT_LE(relative_error(actual.bias, expected.bias), allowed);
  const auto written_padding = [](const std::vector<float>& inputs, const std::vector<double>& gradients) {
    int count = 0;
    for (std::size_t i = 0; i < gradients.size(); ++i) count += std::isnan(inputs[i]) && gradients[i] != 0 ? 1 : 0;
    return count;
  };
  EXPECT_EQ(written_padding(input.encoder, actual.encoder), 0);
  EXPECT_EQ(written_padding(input.predictor, actual.predictor), 0);
}

void OnEachTarget::SetUp() {
  const Status status = api::find_kernel(GetParam() == Target::kCpu ? "cpu-gather" : "cuda-gather")->availability();
  if (!status.ok()) GTEST_SKIP() << status.message;
}

std::string target_name(const testing::TestParamInfo<Target>& info) {
  return info.param == Target::kCpu ? "cpu" : info.param == Target::kCuda ? "cuda" : "cuda_portable";
}

}  // namespace rnntlab::tests::joining
