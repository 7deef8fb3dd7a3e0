// The kernels before and after the job.
#include "gpu/device.hpp"
#include "gpu/steps/on_gpu.cuh"
#include "head/gradient_scale.cuh"
#include "head/parameter.cuh"
#include "ops/linear_ctc/cuda/plan.hpp"

namespace rnntlab::linear_ctc::cuda {
namespace {

using head::Parameter;

/// For one block. Even a batch with no live frame has a tile of rows, so that the job writes the parameters' gradients.
struct NumberRows {
  Plan plan;
  State state;

  __device__ void operator()(std::int64_t /*block*/, const BlockLanes& lanes) const {
    int rows = 0;
    for (std::int64_t first = 0; first < plan.lattice.utterances; first += BlockLanes::kCount) {
      const std::int64_t n = first + lanes.index;
      const int own = n < plan.lattice.utterances ? plan.lattice.live_frames[n] : 0;
      const int before = rows + lanes.scan(own, core::Plus{}) - own;
      if (n < plan.lattice.utterances) plan.first_rows[n] = before;
      rows += lanes.reduce(own, core::Plus{});
    }
    if (lanes.index != 0) return;
    *plan.state = state;
    plan.state->rows = rows;
  }
};

/// The items are the frames of the padded batch, and then the rows that might fill up the last tile. Returns the row
/// of an item, or -1 if it has none.
__device__ __forceinline__ int row_of_item(const Plan& plan, std::int64_t item, Frame& frame) {
  const std::int64_t n = item / plan.lattice.frames;
  if (n < plan.lattice.utterances) {
    frame = {static_cast<int>(n), static_cast<int>(item - n * plan.lattice.frames)};
    return frame.t < plan.lattice.live_frames[n] ? plan.first_rows[n] + frame.t : -1;
  }
  frame = {-1, 0};
  const int row = plan.state->rows + static_cast<int>(item - plan.lattice.utterances * plan.lattice.frames);
  return row < rounded_up(max(plan.state->rows, 1), kTileSide) ? row : -1;
}

std::int64_t items_of(const Problem& problem) { return problem.utterances * problem.frames + kTileSide; }

template <class Element>
struct PackHidden {
  Plan plan;
  const void* hidden;

  __device__ void operator()(std::int64_t item, const WarpLanes& lanes) const {
    Frame frame;
    const int row = row_of_item(plan, item, frame);
    if (row < 0) return;
    if (lanes.index == 0) plan.frames[row] = frame;
    const Parameter<Element> source{const_cast<void*>(hidden), false};
    for (int k = lanes.index * kPieceSize; k < plan.padded_hidden_size; k += kWarpSize * kPieceSize) {
      const Piece piece =
          frame.n < 0 ? Piece{} : source.load(plan.hidden_rows.start(frame.n, frame.t) + k, plan.hidden_size - k);
      gemm::store_parts(plan.hidden, plan.hidden.at(row, k), Stored<Element>::rounded(piece),
                        plan.state->float32_parts);
    }
  }
};

template <class Element>
struct PackParameters {
  Plan plan;
  Parameter<Element> weight;
  Parameter<Element> bias;
  int parts;

  __device__ void operator()(std::int64_t item) const {
    const auto [v, k, piece] = pack_weight_piece(weight, plan.classes, plan.hidden_size, plan.weight, parts, item);
    if (k == 0)
      plan.base2_bias[v] = v >= plan.classes ? -INFINITY : bias.data == nullptr ? 0.0F : bias.load(v) * core::kLog2E;
  }
};

template <class Element>
struct ChooseScale {
  Plan plan;
  core::GradientRule rule;

  __device__ void operator()(std::int64_t /*row*/, const WarpLanes& lanes) const {
    const float scale = head::gradient_scale<Element>(rule, plan.lattice.utterances);
    if (lanes.index != 0) return;
    plan.state->gradient_scale = scale;
    plan.state->reuses_forward = plan.state->holds_forward;
    plan.state->holds_forward = false;
  }
};

/// It also writes the gradient of the frames that have no row.
template <class Element>
struct WeighRows {
  Plan plan;
  core::GradientRule rule;

  __device__ void operator()(std::int64_t item, const WarpLanes& lanes) const {
    Frame frame;
    if (const int row = row_of_item(plan, item, frame); row >= 0) return weigh(row, frame, lanes);
    if (frame.n < 0 || plan.hidden_gradient == nullptr) return;
    const Parameter<Element> target{plan.hidden_gradient, false};
    for (int k = lanes.index * kPieceSize; k < plan.hidden_size; k += kWarpSize * kPieceSize)
      target.store(plan.hidden_rows.start(frame.n, frame.t) + k, Piece{}, plan.hidden_size - k);
  }

 private:
  __device__ void weigh(int row, Frame frame, const WarpLanes& lanes) const {
    const Lattice& lattice = plan.lattice;
    const FrameGradient gradient =
        frame.n < 0 ? FrameGradient{} : lattice.frame_gradient(rule, frame.n, frame.t, plan.state->gradient_scale);
    if (lanes.index == 0) plan.frame_gradients[row] = gradient;
    if (gradient.weight == 0) return;
    const int blank_rank = lattice.word_of(frame.n, lattice.blank).rank_of(lattice.blank);
    const std::int64_t first = lattice.frame_index(frame.n, frame.t) * lattice.width;
    for (int rank = lanes.index; rank < lattice.own_count(frame.n); rank += kWarpSize)
      plan.own_gradients[std::int64_t{row} * lattice.width + rank] =
          lattice.own_gradient(first + Lattice::column_of(rank, rank - blank_rank)) * gradient.weight;
  }
};

}  // namespace

void begin_forward(const Problem& problem, const Plan& plan, bool prepares_backward) {
  const OnGpu device{stream_of(problem)};
  const int parts = problem.allow_tf32 ? gemm::kTf32Parts : gemm::kFloat32Parts;
  device.for_each_utterance(problem.utterances, problem.columns, ListOwnClasses(plan.lattice, problem));
  device.for_each_utterance(1, problem.utterances,
                            NumberRows{plan, {.float32_parts = parts, .holds_forward = prepares_backward}});
  with_element(problem.element_type, [&]<class Element>(Element) {
    device.for_each_row(items_of(problem), problem.hidden_size, PackHidden<Element>{plan, problem.hidden});
    device.for_each(plan.weight.part_stride / kPieceSize,
                    PackParameters<Element>{plan,
                                            {const_cast<void*>(problem.weight), problem.float_parameters},
                                            {const_cast<void*>(problem.bias), problem.float_parameters},
                                            parts});
  });
}

void find_log_probs(const Problem& problem, const Plan& plan) {
  OnGpu{stream_of(problem)}.for_each_row(problem.utterances * problem.frames, plan.lattice.width,
                                         ToLogProbs{plan.lattice});
}

void begin_backward(const Problem& problem, const Plan& plan) {
  const OnGpu device{stream_of(problem)};
  const auto rule = core::GradientRule::of(problem);
  with_element(problem.element_type, [&]<class Element>(Element) {
    device.for_each_row(1, problem.utterances, ChooseScale<Element>{plan, rule});
    device.for_each_row(items_of(problem), problem.hidden_size, WeighRows<Element>{plan, rule});
  });
}

}  // namespace rnntlab::linear_ctc::cuda
