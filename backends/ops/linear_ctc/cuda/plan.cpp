#include <algorithm>
#include <cmath>

#include "ops/linear_ctc/cuda/plan.hpp"

namespace rnntlab::linear_ctc::cuda {
namespace {

constexpr std::int64_t kTileElements = std::int64_t{kTileSide} * kTileSide;

std::int64_t bytes_of_tile(const Problem& problem) {
  return kTileElements * 2 * gemm::most_parts(problem.element_type) + std::int64_t{sizeof(TileNotes)};
}

/// The products take tiles in pairs, so a block has an even number of them unless it is the only one.
int widest_block(const Plan& plan) {
  const std::int64_t tiles = kBlockWeightElements / kTileSide / plan.padded_hidden_size;
  return static_cast<int>(
      std::min<std::int64_t>(std::max<std::int64_t>(tiles / 2 * 2, 2), rounded_up(plan.class_tiles(), 2)));
}

/// For slots that have about `room` tiles in all.
Cuts cut(const Plan& plan, std::int64_t rows, std::int64_t room) {
  const std::int64_t row_tiles = ceil_div(rows, kTileSide);
  const auto tallest = static_cast<std::int64_t>(kChunkAspect * std::sqrt(room / 2));
  const std::int64_t chunks =
      ceil_div(row_tiles, std::clamp<std::int64_t>(std::min(tallest, room / 4), 1, kMaxChunkTiles));
  const std::int64_t chunk_tiles = ceil_div(row_tiles, chunks);

  std::int64_t widest = widest_block(plan);
  if (chunks * chunk_tiles * plan.class_tiles() > room) {
    const std::int64_t slots = std::max<std::int64_t>(ceil_div(room, chunk_tiles * widest), 2);
    widest = std::clamp<std::int64_t>(room / slots / chunk_tiles / 2 * 2, 2, widest);
  }
  const auto blocks = static_cast<int>(ceil_div<std::int64_t>(plan.class_tiles(), widest));
  const int block_tiles = blocks == 1 ? plan.class_tiles() : rounded_up(ceil_div(plan.class_tiles(), blocks), 2);
  const std::int64_t slots = std::min(std::max<std::int64_t>(room / (chunk_tiles * block_tiles), 2), chunks * blocks);

  const std::int64_t pairs = std::int64_t{ceil_div(block_tiles, 2)} * (plan.padded_hidden_size / kTileSide);
  const std::int64_t splits = std::min(ceil_div<std::int64_t>(kWeightGradientPairs, pairs), chunk_tiles);
  return {static_cast<int>(chunk_tiles), block_tiles, blocks, static_cast<int>(slots), static_cast<int>(splits),
          chunks > 1 || splits > 1};
}

/// With the rows that fill up the last tile.
core::Count padded_rows(const Problem& problem) {
  const core::Count frames = problem.counts().frames;
  return core::Count::at_most(rounded_up(frames.value(), kTileSide), frames + kTileSide);
}

}  // namespace

Plan::Plan(const Problem& problem, core::Arena& arena)
    : hidden_size(static_cast<int>(problem.hidden_size)),
      classes(static_cast<int>(problem.classes)),
      padded_hidden_size(rounded_up(hidden_size, kTileSide)),
      padded_classes(rounded_up(classes, kTileSide)),
      lattice(problem, padded_classes, DeviceKind::kCuda, arena),
      hidden_rows(problem.rows),
      float_parameters(problem.float_parameters),
      hidden_gradient(problem.hidden_gradient),
      weight_gradient(problem.weight_gradient),
      bias_gradient(problem.bias_gradient) {
  const core::Count rows = padded_rows(problem);
  state = arena.take<State>(1);
  first_rows = arena.take<int>(problem.counts().utterances);
  frames = arena.take<Frame>(rows);
  hidden = gemm::take_matrix(problem.element_type, rows, padded_hidden_size, arena);
  weight = gemm::take_matrix(problem.element_type, padded_classes, padded_hidden_size, arena);
  base2_bias = arena.take<float>(padded_classes);
  frame_gradients = arena.take<FrameGradient>(rows);
  own_gradients = arena.take<float>(
      core::Count::at_most(problem.utterances * problem.frames * lattice.width, problem.counts().cells));
  bias_sums = arena.take<float>(padded_classes);

  // The arrays beside the slots depend on the cuts, so each try makes room for what the last one found.
  const std::int64_t tile_bytes = bytes_of_tile(problem);
  const std::int64_t left = problem.workspace_budget() - arena.size().value();
  for (std::int64_t room = problem.logit_bytes.value_or(std::max(left, kMinSlabBytes));;) {
    cuts = cut(*this, rows.value(), room / tile_bytes);
    core::Arena tried(nullptr);
    place_slabs(problem, tried);
    const std::int64_t excess = tried.size().value() - left;
    if (problem.logit_bytes || excess <= 0 || room == kMinSlabBytes) break;
    const std::int64_t slot_bytes = std::int64_t{cuts.slots} * cuts.chunk_tiles * cuts.block_tiles * tile_bytes;
    room = std::max(std::min(room, slot_bytes) - excess, kMinSlabBytes);
  }
  place_slabs(problem, arena);
}

void Plan::place_slabs(const Problem& problem, core::Arena& arena) {
  using core::Count;
  const Count rows = padded_rows(problem);
  const std::int64_t buffers = std::min(cuts.blocks, 2);
  const std::int64_t most_elements = std::int64_t{widest_block(*this)} * kTileSide * padded_hidden_size;
  const Count all_sums = rows * padded_hidden_size * (class_tiles() > 2 ? 1 : 0);
  hidden_sums = arena.take<float>(Count::at_most(cuts.blocks > 1 ? all_sums.value() : 0, all_sums));
  const std::int64_t transposed = buffers * block_elements();
  transposed_weight = {
      arena.take<std::uint16_t>(Count::at_most(transposed, 2 * most_elements) * gemm::most_parts(problem.element_type)),
      transposed, block_classes()};
  weight_sums =
      arena.take<float>(Count::at_most(cuts.sums_weight_gradient ? cuts.weight_splits * transposed : 0,
                                       2 * (std::int64_t{kWeightGradientPairs} * 2 * kTileElements + most_elements)));

  const std::int64_t tiles = std::int64_t{cuts.slots} * cuts.chunk_tiles * cuts.block_tiles;
  const std::int64_t tile_bytes = bytes_of_tile(problem);
  // Making the chunks equal adds less than a sixteenth to the rows, and making the blocks equal at most doubles them.
  const int most_class_tiles = class_tiles() * (class_tiles() > widest_block(*this) ? 2 : 1);
  const Count bound = problem.has_few_logits()
                          ? (rows + rows / 16) * (tile_bytes * most_class_tiles) / kTileSide
                          : std::max(problem.logit_bytes.value_or(problem.workspace_budget()), 4 * tile_bytes);
  core::Arena own(arena.take<std::byte>(Count::at_most(tiles * tile_bytes, bound)));
  slabs = gemm::take_matrix(problem.element_type, tiles / cuts.block_tiles * kTileSide, block_classes(), own);
  notes = own.take<TileNotes>(tiles);
}

}  // namespace rnntlab::linear_ctc::cuda
