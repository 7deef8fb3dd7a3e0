#include <array>
#include <climits>
#include <cstdio>
#include <initializer_list>
#include <stdexcept>
#include <utility>

#include "api/refusals.hpp"
#include "compat/core.h"
#include "compat/kernels.hpp"
#include "compat/scratch.hpp"
#include "ops/rnnt/cuda/phases.hpp"

namespace rnntlab::compat {
namespace {

Status check_non_negative(std::string_view argument, float value) {
  return std::isfinite(value) && value >= 0 ? Status{} : core::invalid(argument, "a finite number, 0 or more", value);
}

/// The cells of a padded batch of lattices, or the most that a packed one could have, must be countable.
Status check_countable(std::int64_t utterances, std::int64_t frames, std::int64_t columns) {
  const double cells = static_cast<double>(utterances) * static_cast<double>(frames) * static_cast<double>(columns);
  return cells < 0x1p63 ? Status{} : core::invalid("utterances * frames * columns", "less than 2^63", cells);
}

thread_local std::array<char, 512> last_error{};

template <class Call>
rnntStatus_t report(const Call& call) noexcept {
  last_error.front() = '\0';
  try {
    call();
    return RNNT_STATUS_SUCCESS;
  } catch (const std::exception& error) {
    std::snprintf(last_error.data(), last_error.size(), "%s", error.what());
    return RNNT_STATUS_WARP_FAILED;
  }
}

/// The compact functions return nothing, and warp-rnnt's PyTorch binding asks for no error. So a failed call must leave
/// NaN in its output. If the GPU cannot do even that, the caller's next use of it fails too.
void fill_with_nan(float* output, std::size_t count, cudaStream_t stream) noexcept {
  if (output != nullptr && cudaMemsetAsync(output, 0xFF, count * sizeof(float), stream) != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
  }
}

template <class Call>
rnntStatus_t report_in(float* costs, std::int64_t utterances, cudaStream_t stream, const Call& call) noexcept {
  const rnntStatus_t status = report(call);
  if (status != RNNT_STATUS_SUCCESS && utterances > 0 && utterances <= kMaxExtent) {
    fill_with_nan(costs, utterances, stream);
  }
  return status;
}

/// The buffer that this thread's last gather failed to fill. Its size is not known here, so it is the loss that is
/// computed from it which gets the NaN.
thread_local const float* unfilled_scores = nullptr;

void require(const Status& status) {
  if (!status.ok()) throw std::invalid_argument(status.message);
}

void require_buffers(std::initializer_list<std::pair<const char*, const void*>> buffers) {
  for (const auto& [name, pointer] : buffers) {
    if (pointer == nullptr) throw std::invalid_argument(std::string(name) + ": expected a buffer, got null");
  }
}

core::LatticeProblem describe(Layout layout, std::int64_t utterances, std::int64_t frames, std::int64_t columns,
                              std::int64_t classes = 2, std::int64_t blank = 0) {
  require(core::first_failure(
      {core::check_range("utterances", utterances, 1, kMaxExtent), core::check_range("frames", frames, 1, kMaxExtent),
       core::check_range("columns", columns, 1, kMaxExtent), core::check_range("classes", classes, 1, kMaxExtent),
       core::check_range("blank", blank, 0, classes - 1), check_countable(utterances, frames, columns)}));
  core::LatticeProblem problem;
  problem.layout = layout;
  problem.input = InputKind::kLogProbs;
  problem.utterances = utterances;
  problem.frames = frames;
  problem.columns = columns;
  problem.classes = classes;
  problem.blank = blank;
  // The compact functions are not told how many cells there are, so they plan for the most there could be.
  problem.packed_cells = utterances * frames * columns;
  problem.packed_labels = utterances * (columns - 1);
  require(core::check_range("utterances * frames * columns", problem.packed_cells, 1, core::kMaxElements / classes));
  return problem;
}

struct Tensors {
  float* alphas;
  float* betas;
  const float* log_probs;
  float* grads;
  float* costs;
  const void* frame_lengths;
  const void* label_lengths;
  const unsigned* first_cells = nullptr;
};

void run(core::LatticeProblem problem, const Tensors& tensors, float fastemit_lambda, cudaStream_t stream) {
  const auto is_own = [&](const float* buffer) { return buffer != nullptr && buffer != tensors.betas; };
  const bool backward = is_own(tensors.alphas) && is_own(tensors.grads);
  problem.fastemit_lambda = fastemit_lambda;
  problem.scores = tensors.log_probs;
  problem.gradients = backward ? tensors.grads : nullptr;
  problem.costs = tensors.costs;
  problem.frame_lengths.data = tensors.frame_lengths;
  problem.label_lengths.data = tensors.label_lengths;
  problem.stream = stream;
  require(check_non_negative("fastemit_lambda", fastemit_lambda));
  require_buffers({{"log_probs", tensors.log_probs}, {"xn", tensors.frame_lengths}, {"yn", tensors.label_lengths}});
  if (!is_gathered(problem.layout) && problem.columns > 1) require_buffers({{"labels", problem.labels.data}});
  require_buffers({{"betas", tensors.betas}, {"costs", tensors.costs}});

  // The recursions to the cut share one set of halos between strips, and each whole recursion has its own.
  auto needs = core::WorkspaceNeeds::of(problem, api::Pass::kBoth, DeviceKind::kCuda);
  needs.halo_sets = 3;
  const Scratch scratch(core::Workspace::size(problem, needs).value(), stream);
  problem.workspace = scratch.data();
  const core::Plan plan(problem, needs);
  const bool has_rows = !is_gathered(problem.layout);
  if (is_packed(problem.layout)) copy_offsets(plan, tensors.first_cells);
  if (has_rows) cuda::gather_log_probs(plan);
  recurse_with_logs(plan, backward ? tensors.alphas : nullptr, tensors.betas);
  if (!backward) return cuda::write_costs(plan);
  cuda::flow(plan, core::CostWriter::of(problem), /*clear_padding=*/!is_packed(problem.layout));
  if (has_rows) scatter_posteriors(plan);
}

}  // namespace
}  // namespace rnntlab::compat

using rnntlab::Layout;
using rnntlab::core::LatticeProblem;
namespace compat = rnntlab::compat;

rnntStatus_t run_warp_rnnt(cudaStream_t stream, unsigned int* /*counts*/, float* alphas, float* betas,
                           const int* labels, const float* log_probs, float* grads, float* costs, const int* xn,
                           const int* yn, int N, int T, int U, int V, int blank, float fastemit_lambda) {
  return compat::report_in(costs, N, stream, [&] {
    LatticeProblem problem = compat::describe(Layout::kDense, N, T, U, V, blank);
    problem.labels.data = labels;
    compat::run(problem, {alphas, betas, log_probs, grads, costs, xn, yn}, fastemit_lambda, stream);
  });
}

rnntStatus_t run_warp_rnnt_gather(cudaStream_t stream, unsigned int* /*counts*/, float* alphas, float* betas,
                                  const float* log_probs, float* grads, float* costs, const int* xn, const int* yn,
                                  int N, int T, int U, float fastemit_lambda) {
  return compat::report_in(costs, N, stream, [&] {
    compat::run(compat::describe(Layout::kGather, N, T, U), {alphas, betas, log_probs, grads, costs, xn, yn},
                fastemit_lambda, stream);
  });
}

void run_gather_for_compact(const float* xs, const int* ys, const unsigned int* xn, const unsigned int* yn,
                            float* gather_xs, long* loc, const unsigned int* memPref, const unsigned int* labelPref,
                            unsigned int N, unsigned int T, unsigned int U, unsigned int V, unsigned int blank) {
  compat::unfilled_scores = gather_xs;
  compat::report([&] {
    compat::describe(Layout::kCompact, N, T, U, V, blank);
    compat::require_buffers({{"xs", xs}, {"xn", xn}, {"yn", yn}, {"gather_xs", gather_xs}, {"loc", loc}});
    compat::require_buffers({{"memPref", memPref}, {"labelPref", labelPref}});
    if (U > 1) compat::require_buffers({{"ys", ys}});
    compat::gather_packed({xn, yn, memPref, labelPref, V, blank}, N, std::int64_t{T} * U, xs, ys, gather_xs, loc);
    compat::unfilled_scores = nullptr;
  });
}

void run_warp_rnnt_compact(unsigned int* /*counts*/, float* alphas, float* betas, const float* log_probs, float* grads,
                           float* costs, const unsigned int* xn, const unsigned int* yn, const unsigned int* memPref,
                           const unsigned int* /*labelPref*/, unsigned int N, unsigned int T, unsigned int U,
                           float fastemit_lambda, bool required_grad) {
  compat::report_in(costs, N, cudaStreamLegacy, [&] {
    const float* unfilled = std::exchange(compat::unfilled_scores, nullptr);
    if (log_probs != nullptr && log_probs == unfilled) {
      throw std::invalid_argument("log_probs: run_gather_for_compact failed to fill it");
    }
    compat::require_buffers({{"memPref", memPref}});
    compat::run(compat::describe(Layout::kPackedGather, N, T, U),
                {alphas, betas, log_probs, required_grad ? grads : nullptr, costs, xn, yn, memPref}, fastemit_lambda,
                cudaStreamLegacy);
  });
}

void run_scatter_grad_for_compact(const float* grad_cost, const float* gather_grad, const long* loc,
                                  const int* cum_lens, float* scatter_grad, unsigned int STU, unsigned int N,
                                  unsigned int V, unsigned int blank) {
  const rnntStatus_t status = compat::report([&] {
    compat::describe(Layout::kCompact, N, 1, 1, V, blank);
    compat::require(rnntlab::core::check_range("STU", STU, 1, UINT_MAX));
    compat::require_buffers({{"grad_cost", grad_cost}, {"gather_grad", gather_grad}, {"loc", loc}});
    compat::require_buffers({{"cum_lens", cum_lens}, {"scatter_grad", scatter_grad}});
    compat::scatter_packed({grad_cost, gather_grad, loc, cum_lens, scatter_grad, STU, N, V, blank});
  });
  if (status != RNNT_STATUS_SUCCESS) compat::fill_with_nan(scatter_grad, std::size_t{STU} * V, cudaStreamLegacy);
}

const char* warp_rnnt_last_error() { return compat::last_error.front() == '\0' ? nullptr : compat::last_error.data(); }
