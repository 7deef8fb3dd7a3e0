#include "ops/linear_ctc/cpu/plan.hpp"

namespace rnntlab::linear_ctc::cpu {
namespace {

void compute_logit_gradients(const Plan& plan, const Chunk& chunk) {
  const auto rule = core::GradientRule::of(plan.problem);
  if (chunk.kept == nullptr) compute_products(plan, chunk, plan.logits);
  for_each_frame(chunk, plan.classes, [&](std::int64_t row, std::int64_t n, int t) {
    const FrameGradient frame = plan.lattice.frame_gradient(rule, n, t, 1);
    Row gradients(plan.logits + row * plan.classes, plan.classes);
    if (frame.weight == 0) return static_cast<void>(gradients.setZero());
    if (chunk.kept == nullptr) {
      add_bias(plan, gradients);
      exponentiate(gradients, frame.maximum);
    }
    const float* exponentials = chunk.kept == nullptr ? gradients.data() : chunk.kept + row * plan.classes;
    gradients = Eigen::ArrayXf::Map(exponentials, plan.classes) * frame.softmax_scale;
    for_each_own_class(plan.lattice, n, t, [&](int v, std::int64_t place) {
      gradients[v] = plan.lattice.own_gradient(place) * frame.weight;
    });
  });
}

void add_chunk(const Plan& plan, const Chunk& chunk) {
  const Problem& problem = plan.problem;
  load_hidden(plan, chunk);
  compute_logit_gradients(plan, chunk);
  const gemm::CpuMatrix logit_gradients = row_major(plan.logits, chunk.rows, plan.classes);
  const gemm::CpuMatrix hidden = row_major(plan.hidden, chunk.rows, plan.hidden_size);
  head::add_to_parameters(logit_gradients, hidden, problem.weight_gradient == nullptr ? nullptr : plan.weight_sums,
                          problem.bias_gradient == nullptr ? nullptr : plan.bias_sums);
  if (problem.hidden_gradient == nullptr) return;
  multiply(hidden, logit_gradients, row_major(plan.weight, plan.classes, plan.hidden_size));
  for_each_frame(chunk, plan.hidden_size, [&](std::int64_t row, std::int64_t n, int t) {
    head::narrow(plan.hidden + row * plan.hidden_size, plan.hidden_size, problem.element_type, problem.hidden_gradient,
                 problem.rows.start(n, t));
  });
}

void clear_padding(const Plan& plan) {
  const Problem& problem = plan.problem;
  const auto element = static_cast<std::int64_t>(size_of(problem.element_type));
  for (std::int64_t n = 0; n < problem.utterances; ++n) {
    for (int t = plan.lattice.live_frames[n]; t < problem.frames; ++t)
      std::fill_n(static_cast<std::byte*>(problem.hidden_gradient) + problem.rows.start(n, t) * element,
                  plan.hidden_size * element, std::byte{});
  }
}

}  // namespace

void backward(const Plan& plan) {
  const Problem& problem = plan.problem;
  const auto for_each_weight_row = [&](const auto& visit) {
    if (problem.weight_gradient == nullptr) return;
    rnntlab::cpu::for_each_row(plan.classes, plan.hidden_size, [&](std::int64_t v) { visit(v * plan.hidden_size); });
  };
  for_each_weight_row([&](std::int64_t first) { std::fill_n(plan.weight_sums + first, plan.hidden_size, 0.0F); });
  std::fill_n(plan.bias_sums, plan.classes, 0.0F);
  if (problem.hidden_gradient != nullptr) clear_padding(plan);
  for_each_chunk(plan, [&](const Chunk& chunk) { add_chunk(plan, chunk); });
  if (problem.element_type != ElementType::kFloat32) {
    for_each_weight_row([&](std::int64_t first) {
      head::narrow(plan.weight_sums + first, plan.hidden_size, problem.parameter_type(), problem.weight_gradient,
                   first);
    });
  }
  if (problem.bias_gradient != nullptr)
    head::narrow(plan.bias_sums, plan.classes, problem.parameter_type(), problem.bias_gradient, 0);
}

}  // namespace rnntlab::linear_ctc::cpu
