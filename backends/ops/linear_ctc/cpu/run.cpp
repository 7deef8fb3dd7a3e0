// The CTC head on the CPU. It takes the live frames in chunks, and keeps the first chunks' exponentials.
#include <Eigen/Core>
#include <algorithm>
#include <span>
#include <utility>

#include "gpu/grid.hpp"
#include "gpu/steps/on_cpu.hpp"
#include "head/on_cpu.hpp"
#include "ops/linear_ctc/lattice.hpp"

namespace rnntlab::linear_ctc::cpu {
namespace {

using gemm::row_major;
using rnntlab::cpu::OnCpu;
using rnntlab::cuda::ceil_div;

/// Some frames of one utterance.
struct Strip {
  std::int64_t n;
  int first_frame;
  int frames;
  int first_row;  ///< In its chunk.
};

struct Chunk {
  std::span<const Strip> strips;
  int rows;
  float* kept;  ///< Its exponentials, or null if there was no room for them.
};

struct Plan {
  Plan(const Problem& checked, core::Arena& arena)
      : problem(checked),
        classes(static_cast<int>(problem.classes)),
        hidden_size(static_cast<int>(problem.hidden_size)),
        lattice(problem, rnntlab::cuda::rounded_up(classes, kWordClasses), DeviceKind::kCpu, arena) {
    const core::Count frames = problem.counts().frames;
    const std::int64_t row_bytes = problem.classes * std::int64_t{sizeof(float)};
    const std::int64_t chunk_bytes = std::min(kCpuChunkBytes, problem.logit_bytes.value_or(kCpuChunkBytes) / 2);
    const std::int64_t most =
        std::max<std::int64_t>(chunk_bytes / (row_bytes + hidden_size * std::int64_t{sizeof(float)}), kStripFrames);
    const core::Count rows = core::Count::at_most(std::min(most, frames.value()), most);
    const std::int64_t copied = problem.element_type == ElementType::kFloat32 ? 0 : problem.classes * hidden_size;
    capacity = static_cast<int>(rows.value());
    weight = arena.take<float>(copied);
    weight_sums = arena.take<float>(copied);
    base2_bias = arena.take<float>(classes);
    bias_sums = arena.take<float>(classes);
    strips = arena.take<Strip>(rows);
    hidden = arena.take<float>(rows * hidden_size);
    logits = arena.take<float>(rows * classes);
    const std::int64_t room = problem.logit_bytes ? *problem.logit_bytes - capacity * row_bytes
                                                  : problem.workspace_budget() - arena.size().value();
    kept_rows = std::clamp<std::int64_t>(room / row_bytes, 0, frames.value());
    kept = reinterpret_cast<float*>(
        arena.take<std::byte>(problem.bounded_logits(kept_rows * row_bytes, frames * row_bytes)));
    if (copied > 0) return;
    weight = static_cast<float*>(const_cast<void*>(problem.weight));
    weight_sums = static_cast<float*>(problem.weight_gradient);
  }

  const Problem& problem;
  int classes;
  int hidden_size;
  Lattice lattice;
  int capacity;  ///< The rows of a chunk.
  std::int64_t kept_rows;

  float* weight;  ///< (V, H) For float32 this and the next are the caller's own buffers.
  float* weight_sums;
  float* base2_bias;
  float* bias_sums;
  float* kept;  ///< (kept rows, V)

  // A chunk's arrays.
  Strip* strips;
  float* hidden;  ///< (rows, H) The backward overwrites it with its gradient.
  float* logits;  ///< (rows, V) Likewise.
};

template <class Work>
void for_each_chunk(const Plan& plan, const Work& work) {
  std::int64_t first_row = 0;
  std::size_t strips = 0;
  int rows = 0;
  const auto finish = [&] {
    work(Chunk{{plan.strips, strips},
               rows,
               first_row + rows <= plan.kept_rows ? plan.kept + first_row * plan.classes : nullptr});
    first_row += std::exchange(rows, 0);
    strips = 0;
  };
  for (std::int64_t n = 0; n < plan.problem.utterances; ++n) {
    for (int t = 0; t < plan.lattice.live_frames[n]; t += kStripFrames) {
      const int frames = std::min(kStripFrames, plan.lattice.live_frames[n] - t);
      if (rows + frames > plan.capacity) finish();
      plan.strips[strips++] = {n, t, frames, rows};
      rows += frames;
    }
  }
  if (rows > 0) finish();
}

/// Calls `visit(row, n, t)`.
template <class Visit>
void for_each_frame(const Chunk& chunk, std::int64_t width, const Visit& visit) {
  rnntlab::cpu::for_each_row(chunk.rows, width, [&](std::int64_t row) {
    const Strip& strip = *(std::ranges::upper_bound(chunk.strips, row, {}, &Strip::first_row) - 1);
    visit(row, strip.n, strip.first_frame + static_cast<int>(row - strip.first_row));
  });
}

/// Calls `visit(v, place)`, with the class's place in the arrays of columns.
template <class Visit>
void for_each_own_class(const Lattice& lattice, std::int64_t n, int t, const Visit& visit) {
  for (int first = 0; first < lattice.word_count * kWordClasses; first += kWordClasses) {
    const ClassWord word = lattice.word_of(n, first);
    for (std::uint32_t bits = word.bits; bits != 0; bits &= bits - 1) {
      const int v = first + std::countr_zero(bits);
      visit(v, lattice.frame_index(n, t) * lattice.width + lattice.column_of(word, v));
    }
  }
}

void load_hidden(const Plan& plan, const Chunk& chunk) {
  const Problem& problem = plan.problem;
  for_each_frame(chunk, plan.hidden_size, [&](std::int64_t row, std::int64_t n, int t) {
    head::widen(problem.hidden, problem.element_type, problem.rows.start(n, t), plan.hidden_size,
                plan.hidden + row * plan.hidden_size);
  });
}

/// Eigen's order of additions depends on a product's shape. So each strip has products of its own, and one utterance
/// cannot change the bits of another's cost. They leave out the bias.
void compute_products(const Plan& plan, const Chunk& chunk, float* products) {
  const std::int64_t across = ceil_div(plan.classes, kStripClasses);
  const std::int64_t tasks = std::ssize(chunk.strips) * across;
#pragma omp parallel for schedule(dynamic) if (tasks > 1)
  for (std::int64_t task = 0; task < tasks; ++task) {
    const Strip& strip = chunk.strips[task / across];
    const std::int64_t first_row = strip.first_row;
    const std::int64_t first_class = task % across * kStripClasses;
    const std::int64_t classes = std::min<std::int64_t>(kStripClasses, plan.classes - first_class);
    gemm::multiply_alone(
        {products + first_row * plan.classes + first_class, strip.frames, classes, plan.classes},
        row_major(plan.hidden + first_row * plan.hidden_size, strip.frames, plan.hidden_size),
        transposed(row_major(plan.weight + first_class * plan.hidden_size, classes, plan.hidden_size)));
  }
}

using Row = Eigen::Map<Eigen::ArrayXf>;

void add_bias(const Plan& plan, Row row) {
  for (int v = 0; v < plan.classes; ++v) row[v] = head::base2_logit(row[v], plan.base2_bias[v]);
}

void exponentiate(Row logits, float maximum) {
  logits -= maximum;
  gemm::vector_code().exp2(logits.data(), logits.size());
}

void sum_chunk(const Plan& plan, const Chunk& chunk, float* logits) {
  const Lattice& lattice = plan.lattice;
  load_hidden(plan, chunk);
  compute_products(plan, chunk, logits);
  for_each_frame(chunk, plan.classes, [&](std::int64_t row, std::int64_t n, int t) {
    float* values = logits + row * plan.classes;
    const Row own(values, plan.classes);
    add_bias(plan, own);
    for_each_own_class(lattice, n, t, [&](int v, std::int64_t place) { lattice.log_probs[place] = values[v]; });
    const float maximum = std::max(own.maxCoeff(), core::kLowestMaximum);
    exponentiate(own, maximum);
    double rest = std::isfinite(maximum) ? -1 : NAN;
#pragma omp simd reduction(+ : rest)
    for (int v = 0; v < plan.classes; ++v) rest += values[v];
    lattice.totals[lattice.frame_index(n, t)] = {maximum, static_cast<float>(rest)};
  });
}

void forward(const Plan& plan, bool prepares_backward) {
  const Problem& problem = plan.problem;
  core::in_phase(problem, "prepare", [&] {
    OnCpu{}.for_each_utterance(problem.utterances, plan.lattice.word_count, ListOwnClasses(plan.lattice, problem));
    if (problem.element_type != ElementType::kFloat32) {
      rnntlab::cpu::for_each_row(plan.classes, plan.hidden_size, [&](std::int64_t v) {
        head::widen(problem.weight, problem.parameter_type(), v * plan.hidden_size, plan.hidden_size,
                    plan.weight + v * plan.hidden_size);
        head::round_to(problem.element_type, plan.weight + v * plan.hidden_size, plan.hidden_size);
      });
    }
    std::fill_n(plan.base2_bias, plan.classes, 0.0F);
    if (problem.bias != nullptr) head::widen(problem.bias, problem.parameter_type(), 0, plan.classes, plan.base2_bias);
    Row(plan.base2_bias, plan.classes) *= core::kLog2E;
  });
  core::in_phase(problem, "logits", [&] {
    for_each_chunk(plan, [&](const Chunk& chunk) {
      sum_chunk(plan, chunk, prepares_backward && chunk.kept != nullptr ? chunk.kept : plan.logits);
    });
    OnCpu{}.for_each_row(problem.utterances * problem.frames, plan.lattice.width, ToLogProbs{plan.lattice});
  });
  plan.lattice.solve(problem, DeviceKind::kCpu, prepares_backward);
}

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
  if (problem.bias_gradient != nullptr) head::add_column_sums(logit_gradients, plan.bias_sums);
  if (problem.weight_gradient != nullptr)
    multiply(row_major(plan.weight_sums, plan.classes, plan.hidden_size), transposed(logit_gradients), hidden, true);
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

}  // namespace

void place(const Problem& problem, core::Arena& arena) { static_cast<void>(Plan(problem, arena)); }

void run(const Problem& problem, api::Pass pass) {
  core::Arena arena(problem.workspace);
  const Plan plan(problem, arena);
  if (pass != api::Pass::kBackward) forward(plan, pass != api::Pass::kCosts);
  if (pass == api::Pass::kBackward || pass == api::Pass::kBoth)
    core::in_phase(problem, "gradients", [&] { backward(plan); });
}

}  // namespace rnntlab::linear_ctc::cpu
