#include "ops/joiner/cuda/plan.hpp"

#include <algorithm>

namespace rnntlab::joiner::cuda {
namespace {

int tiles_of_block(const Problem& problem, int class_tiles) {
  if (class_tiles <= problem.max_block_tiles) return class_tiles;
  // The products take tiles in pairs.
  return rounded_up(ceil_div(class_tiles, ceil_div(2 * class_tiles, problem.max_block_tiles)), 2);
}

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
      block_tiles(tiles_of_block(problem, class_tiles())),
      class_blocks(ceil_div(class_tiles(), block_tiles)),
      encoder(problem.encoder),
      predictor(problem.predictor),
      encoder_gradient(problem.encoder_gradient),
      predictor_gradient(problem.predictor_gradient),
      has_vector_rows(hidden_size % kPieceSize == 0 && is_vector_aligned(encoder) && is_vector_aligned(predictor) &&
                      is_vector_aligned(encoder_gradient) && is_vector_aligned(predictor_gradient)),
      wants_weight_gradient(problem.weight_gradient != nullptr),
      wants_bias_gradient(problem.bias_gradient != nullptr) {
  const std::int64_t weight_elements = std::int64_t{padded_classes} * padded_hidden_size;
  weight = gemm::take_matrix(problem.element_type, padded_classes, padded_hidden_size, arena);
  base2_bias = arena.take<float>(padded_classes);
  float32_parts = arena.take<int>(1);
  list_lengths = arena.take<ListLengths>(1);
  const core::BatchCounts batch = problem.counts();
  const core::Count samples = batch.utterances * kSampleCells;
  list = arena.take<std::int64_t>(
      core::Count::at_most(std::max(lattice.cells(), samples.value()), problem.rows() + samples));
  totals = arena.take<Totals>(batch.utterances * (kBandTally + 1));
  bands = arena.take<Band>(batch.frames);
  spans = arena.take<FrameSpan>(batch.columns);

  // Each split sums into a copy of the whole weight, so only a small weight is split.
  const std::int64_t pairs = std::int64_t{ceil_div(class_tiles(), 2)} * (padded_hidden_size / kTileSide);
  const std::int64_t most_splits = std::max<std::int64_t>(kWeightGradientPairs / pairs, 1);
  weight_splits = static_cast<int>(std::min(most_splits, ceil_div(lattice.cells(), kPanelSide)));
  bias_splits = std::clamp(kBiasGradientChores / block_tiles, 1, kMaxBiasGradientSplits);
  transposed_weight = gemm::take_matrix(problem.element_type, padded_hidden_size, block_tiles * kTileSide, arena);
  claimed_strips = arena.take<Counter>(1);
  gradient_scale = arena.take<float>(1);
  weight_sums = arena.take<float>(core::Count::at_most(weight_splits, most_splits) * weight_elements);
  bias_sums = arena.take<float>(std::int64_t{bias_splits} * padded_classes);
  carried_sums = arena.take<float>((batch.columns_of_one + 1) * 2 * padded_hidden_size);
  place_chunks(problem, arena);
}

void Plan::place_chunks(const Problem& problem, core::Arena& arena) {
  // Each of these places a pass's arrays, for chunks of `capacity` rows. `buffered` is the rows of two chunks.
  const auto take_hidden = [&](int capacity, std::int64_t buffered, bool has_gates, core::Arena& own) {
    return HiddenRows{capacity, static_cast<int>(buffered),
                      gemm::take_matrix(problem.element_type, buffered, padded_hidden_size, own),
                      own.take<int>(buffered),
                      own.take<Gates>(has_gates ? buffered * padded_hidden_size / kPieceSize : 0)};
  };
  const auto place_forward = [&](int capacity, std::int64_t buffered, core::Arena& own) {
    forward = {take_hidden(capacity, buffered, false, own), own.take<RowSum>(buffered * class_tiles()),
               own.take<Arcs>(buffered)};
  };
  const auto place_backward = [&](int capacity, std::int64_t buffered, core::Arena& own) {
    const std::int64_t values = std::int64_t{capacity} * padded_hidden_size;
    backward = {take_hidden(capacity, buffered, true, own),
                own.take<RowGradient>(buffered),
                own.take<float>(buffered * lattice.durations),
                gemm::take_matrix(problem.element_type, capacity, block_tiles * kTileSide, own),
                own.take<float>(std::int64_t{capacity / kWarpSize} * block_tiles * kTileSide),
                own.take<std::byte>(values * (problem.element_type == ElementType::kBFloat16 ? 2 : 4)),
                own.take<float>(class_blocks > 1 ? values : 0),
                own.take<float>(values),
                own.take<float>(values / kLeastSegmentColumns)};
  };

  const std::int64_t budget = std::max(kWorkspaceBudget - static_cast<std::int64_t>(arena.bytes()), kMinChunkBytes);
  // Chunks are larger than this only while the whole workspace is within the kernel's budget.
  std::int64_t bound = kMinChunkBytes;
  std::int64_t bytes = 0;
  const auto fit = [&](const auto& place, std::int64_t longest_list) {
    core::Arena of_one_tile(nullptr);
    place(kTileSide, 2 * kTileSide, of_one_tile);
    const std::int64_t tile_bytes = of_one_tile.size().value();
    const std::int64_t most = rounded_up(longest_list, kTileSide);
    const std::int64_t tiles =
        std::max<std::int64_t>(std::min(budget / tile_bytes, ceil_div(problem.max_chunk_rows, kTileSide)), 1);
    const std::int64_t capacity = std::min(tiles * kTileSide, most);
    core::Arena own(arena.take<std::byte>(0));
    place(static_cast<int>(capacity), std::min(2 * capacity, most), own);
    bound = std::max(bound, tile_bytes);
    bytes = std::max(bytes, own.size().value());
  };
  fit(place_forward, std::max(lattice.cells(), selection.uses_bound() ? lattice.utterances * kSampleCells : 0));
  fit(place_backward, lattice.cells());
  arena.take<std::byte>(core::Count::at_most(bytes, bound + kBudgetMargin));
}

}  // namespace rnntlab::joiner::cuda
