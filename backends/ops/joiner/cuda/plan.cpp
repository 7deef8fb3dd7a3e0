#include "ops/joiner/cuda/plan.hpp"

#include <algorithm>

namespace rnntlab::joiner::cuda {
namespace {

template <class Element>
constexpr std::int64_t kBytes = sizeof(Element);

bool is_vector_aligned(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer) % 16 == 0; }

}  // namespace

Plan::Plan(const Problem& problem, core::Arena& arena)
    : lattice(problem, DeviceKind::kCuda, arena),
      selection(problem),
      rule(GradientRule::of(problem)),
      dropout(problem.dropout),
      activation(problem.activation),
      blank(static_cast<int>(problem.blank)),
      hidden_size(static_cast<int>(problem.hidden_size)),
      classes(static_cast<int>(problem.classes)),
      tokens(static_cast<int>(problem.tokens())),
      padded_hidden_size(rounded_up(hidden_size, kTileSide)),
      padded_classes(rounded_up(classes, kTileSide)),
      encoder(problem.encoder),
      predictor(problem.predictor),
      encoder_gradient(problem.encoder_gradient),
      predictor_gradient(problem.predictor_gradient),
      has_vector_rows(hidden_size % kPieceSize == 0 && is_vector_aligned(encoder) && is_vector_aligned(predictor) &&
                      is_vector_aligned(encoder_gradient) && is_vector_aligned(predictor_gradient)),
      is_plain_relu(has_vector_rows && activation == Activation::kRelu && problem.dropout == 0),
      is_plain_tanh(has_vector_rows && activation == Activation::kTanh && problem.dropout == 0 &&
                    problem.element_type == ElementType::kBFloat16),
      is_relu_with_dropout(has_vector_rows && activation == Activation::kRelu && problem.dropout > 0),
      wants_weight_gradient(problem.weight_gradient != nullptr),
      wants_bias_gradient(problem.bias_gradient != nullptr) {
  const std::int64_t weight_elements = std::int64_t{padded_classes} * padded_hidden_size;
  const std::int64_t weight_bytes = weight_elements * static_cast<std::int64_t>(size_of(problem.element_type));
  weight = arena.take<std::byte>(weight_bytes);
  base2_bias = arena.take<float>(padded_classes);
  allows_tf32 = arena.take<bool>(1);
  list_lengths = arena.take<ListLengths>(1);
  const core::BatchCounts batch = problem.counts();
  const core::Count samples = batch.utterances * kSampleCells;
  list =
      arena.take<std::int64_t>(core::Count::at_most(std::max(lattice.cells(), samples.value()), batch.cells + samples));
  totals = arena.take<Totals>(batch.utterances * (kBandTally + 1));
  bands = arena.take<Band>(batch.frames);
  spans = arena.take<FrameSpan>(batch.columns);

  const std::int64_t pairs = std::int64_t{ceil_div(classes, 2 * kTileSide)} * (padded_hidden_size / kTileSide);
  const std::int64_t most_splits = std::max<std::int64_t>(kWeightGradientPairs / pairs, 1);
  weight_splits = static_cast<int>(std::min(most_splits, ceil_div(lattice.reachable_cells(), kPanelSide)));
  transposed_weight = arena.take<std::byte>(weight_bytes);
  gradient_scale = arena.take<float>(1);
  weight_sums = arena.take<float>(core::Count::at_most(weight_splits, most_splits) * weight_elements);
  bias_sums = arena.take<float>(std::int64_t{kBiasGradientSplits} * padded_classes);
  carried_sums = arena.take<float>((batch.columns_of_one + 1) * 2 * padded_hidden_size);
  place_chunks(problem, arena);
}

void Plan::place_chunks(const Problem& problem, core::Arena& arena) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(problem.element_type));
  const std::int64_t hidden_bytes = padded_hidden_size * element_bytes;
  const std::int64_t logit_bytes = padded_classes * element_bytes;
  const std::int64_t hidden_gradient_bytes =
      problem.element_type == ElementType::kBFloat16 ? hidden_bytes : padded_hidden_size * kBytes<float>;
  const std::int64_t class_tiles = padded_classes / kTileSide;

  const std::int64_t budget = std::max(kWorkspaceBudget - static_cast<std::int64_t>(arena.bytes()), kMinChunkBytes);
  const auto capacity_for = [&](std::int64_t row_bytes) {
    const std::int64_t rows =
        std::min({budget / row_bytes / kTileSide * kTileSide, problem.max_chunk_rows, lattice.reachable_cells()});
    return std::max(rounded_up(static_cast<int>(rows), kTileSide), kTileSide);
  };
  const std::int64_t forward_row_bytes = hidden_bytes + kBytes<int> + class_tiles * kBytes<RowSum> + kBytes<Arcs>;
  const std::int64_t backward_row_bytes = hidden_bytes + kBytes<int> + kBytes<RowGradient> + logit_bytes +
                                          hidden_gradient_bytes + padded_classes * kBytes<float> / kWarpSize;
  forward.capacity = capacity_for(forward_row_bytes);
  backward.capacity = capacity_for(backward_row_bytes);

  // Both passes start with the hidden rows, and each places its own arrays after as many of those as it uses.
  core::Arena forward_arena(arena.take<std::byte>(0));
  row_labels = forward_arena.take<int>(std::max(forward.capacity, backward.capacity));
  core::Arena backward_arena = forward_arena;
  hidden = forward_arena.take<std::byte>(forward.capacity * hidden_bytes);
  forward.row_sums = forward_arena.take<RowSum>(forward.capacity * class_tiles);
  forward.arc_logits = forward_arena.take<Arcs>(forward.capacity);

  backward_arena.take<std::byte>(backward.capacity * hidden_bytes);
  backward.rows = backward_arena.take<RowGradient>(backward.capacity);
  backward.logit_gradients = backward_arena.take<std::byte>(backward.capacity * logit_bytes);
  backward.hidden_gradients = backward_arena.take<std::byte>(backward.capacity * hidden_gradient_bytes);
  backward.warp_bias_sums = backward_arena.take<float>(std::int64_t{backward.capacity / kWarpSize} * padded_classes);
  chunk_bytes_ = static_cast<std::int64_t>(std::max(forward_arena.bytes(), backward_arena.bytes()));
  // Chunks are larger than this only while the whole workspace is within the kernel's budget.
  const std::int64_t least_budget = std::max(kMinChunkBytes, kTileSide * backward_row_bytes) + kBudgetMargin;
  arena.take<std::byte>(core::Count::at_most(chunk_bytes_, least_budget));
}

void Plan::use_rings(const Problem& problem, int blocks) {
  constexpr std::int64_t kBytesLostToAlignment = 8 * core::Arena::kAlignment;
  const std::int64_t ring_bytes = std::int64_t{blocks} * kRingTiles * kTileSide * padded_hidden_size *
                                  static_cast<std::int64_t>(size_of(problem.element_type));
  const std::int64_t class_tiles = padded_classes / kTileSide;
  const std::int64_t affordable =
      (chunk_bytes_ - ring_bytes - kBytesLostToAlignment) / (kBytes<int> + class_tiles * kBytes<RowSum> + kBytes<Arcs>);
  const std::int64_t rows = std::min(affordable, problem.max_chunk_rows) / kTileSide * kTileSide;
  if (rows <= forward.capacity || forward.capacity >= lattice.reachable_cells()) return;
  core::Arena arena(row_labels);
  row_labels = arena.take<int>(rows);
  hidden = arena.take<std::byte>(ring_bytes);
  forward = {static_cast<int>(rows), arena.take<RowSum>(rows * class_tiles), arena.take<Arcs>(rows), true};
}

}  // namespace rnntlab::joiner::cuda
