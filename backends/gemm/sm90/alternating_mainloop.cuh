#pragma once

#include "gemm/sm90/pipeline.cuh"

// A product on wgmma, when 128 whole rows of its left operand fit in shared memory.
//
// An epilogue that takes an exponential of each result lasts about half as long as the tile's steps. So the two
// consumers take turns at the tensor cores, and each finishes its tile while the other multiplies:
//
//     consumer 0:   multiply 0 | finish 0   | multiply 2 | finish 2   |
//     consumer 1:              | multiply 1 | finish 1   | multiply 3 | ...
//
// The tiles, in row-major order, are cut into one equal run for each block. That fills the GPU whether there are many
// rows or only many columns. The rows stay in shared memory while the run moves along them, one slot for each step, and
// the right operand streams through a ring of the slots that are left. The last two tiles to use some rows release them
// step by step, so the next rows arrive while those tiles are still being multiplied.
namespace rnntlab::gemm {

__device__ __forceinline__ bool rows_fit(const Tiling& tiling) {
  return tiling.steps <= kSharedSlots - kMinStreamingSlots;
}

/// A block's tiles, numbered in row-major order.
struct TileRun {
  int begin;
  int end;
  int columns;
  int steps;

  __device__ explicit TileRun(const Tiling& tiling)
      : begin(cuda::uniform(static_cast<int>(std::int64_t{tiling.items<1>()} * blockIdx.x / gridDim.x))),
        end(cuda::uniform(static_cast<int>(std::int64_t{tiling.items<1>()} * (blockIdx.x + 1) / gridDim.x))),
        columns(cuda::uniform(tiling.columns)),
        steps(cuda::uniform(tiling.steps)) {}

  __device__ bool starts_row(int tile) const { return tile == begin || tile % columns == 0; }
  __device__ int ring_stages() const { return kSharedSlots - steps; }
  __device__ int row_parity(int tile) const { return (tile / columns - begin / columns) % 2; }

  /// How many consumers' worth of releases this tile gives its rows. They need two, which a lone tile gives by itself.
  __device__ int row_releases(int tile) const {
    const int last = min(end, tile - tile % columns + columns) - 1;
    return tile == last && starts_row(tile) ? 2 : tile >= last - 1 ? 1 : 0;
  }
};

template <class Product>
__device__ __forceinline__ void produce_alternate_tiles(const Product& product, const Stages& stages) {
  const TileRun run(product.tiling());
  if (run.begin == run.end) return;
  const std::int64_t half_tile = std::int64_t{product.left().width} * kPanelSide;
  const auto load = [&](int slot, int parity, const std::uint16_t* tile, int step) {
    stages.fill(slot, parity, 1, [&](auto copy) { copy(slot, tile + step * kPanelElements, half_tile); });
  };
  // Once a ring slot is free, the step that used it is over, and so is that step's use of the rows. New rows are loaded
  // as far ahead of the ring as that allows, and the wait for them then never holds the ring up.
  const int lead = max(run.steps - run.ring_stages(), 0);
  const std::uint16_t* rows = product.left().data + run.begin / run.columns * 2 * half_tile;
  int row_parity = 0;
  for (int step = 0; step < lead; ++step) load(step, row_parity, rows, step);
  RingPosition ring;
  for (int tile = run.begin, column = run.begin % run.columns; tile < run.end; ++tile) {
    const std::uint16_t* right = product.right().data + column * 2 * half_tile;
    const bool starts_row = tile == run.begin || column == 0;
    const bool precedes_row = ++column == run.columns && tile + 1 < run.end;
#pragma unroll 1
    for (int step = 0; step < run.steps; ++step, ring.advance(run.ring_stages())) {
      load(run.steps + ring.stage, ring.parity, right, step);
      if (const int ahead = step + lead; ahead < run.steps) {
        if (starts_row) load(ahead, row_parity, rows, ahead);
      } else if (precedes_row) {
        load(ahead - run.steps, row_parity ^ 1, rows + 2 * half_tile, ahead - run.steps);
      }
    }
    if (!precedes_row) continue;
    column = 0;
    rows += 2 * half_tile;
    row_parity ^= 1;
  }
  rewind_ring(stages, ring, run.steps, run.ring_stages());
  rewind_ring(stages, {0, row_parity ^ 1}, 0, run.steps);
}

// Taking turns also keeps a consumer from waiting for a stage more than one use ahead.
__device__ __forceinline__ void await_turn(int consumer) {
  cuda::await_numbered<kConsumers * kTileThreads>(1 + consumer);
}
__device__ __forceinline__ void pass_turn(int consumer) {
  cuda::arrive_at_numbered<kConsumers * kTileThreads>(2 - consumer);
}

/// Waits for the turn, and passes it on.
template <class Element>
__device__ __forceinline__ void multiply_in_turn(const TileRun& run, int tile, int consumer, const Stages& stages,
                                                 Accumulators& results) {
  const int row_parity = cuda::uniform(run.row_parity(tile));
  const bool has_new_rows =
      cuda::uniform(static_cast<int>(tile < run.begin + kConsumers || tile % run.columns < kConsumers)) != 0;
  int row_releases = lane() == 0 ? run.row_releases(tile) : 0;
  int ring_releases = lane() == 0 ? kConsumers : 0;
  cuda::pin(row_releases);
  cuda::pin(ring_releases);
  RingPosition ring = RingPosition::after((tile - run.begin) * run.steps, run.ring_stages());
  ring = {cuda::uniform(ring.stage), cuda::uniform(ring.parity)};
  int previous = 0;
  const auto release = [&](int step) {
    stages.release(previous, ring_releases);
    stages.release(step, row_releases);
  };
  // Passing the turn a step early lets the other consumer queue its first step before this one runs out.
  const int passing_step = tile + 1 < run.end ? run.steps - 1 : -1;
  const auto start = [&](int step) {
    const int slot = run.steps + ring.stage;
    if (has_new_rows) stages.await_full(step, row_parity);
    stages.await_full(slot, ring.parity);
    if (step == passing_step) pass_turn(consumer);
    start_step<Element, false>(results, stages, step, slot);
    ring.advance(run.ring_stages());
    return slot;
  };
  if (tile > run.begin) await_turn(consumer);
  previous = start(0);
#pragma unroll 1
  for (int step = 1; step < run.steps; ++step) {
    const int slot = start(step);
    cuda::await_wgmma_groups<1>();
    release(step - 1);
    previous = slot;
  }
  cuda::await_wgmma_groups<0>();
  pin(results);
  release(run.steps - 1);
}

template <class Element, class Product>
__device__ __forceinline__ void consume_alternate_tiles(const Product& product, int consumer, const Stages& stages) {
  const TileRun run(product.tiling());
  for (int ordinal = run.begin + consumer; ordinal < run.end; ordinal += kConsumers) {
    const Tile tile{ordinal / run.columns, ordinal % run.columns, 0, 0, run.steps};
    Accumulators results;
    pin(results);
    const auto prefetched = product.prefetch(tile);
    multiply_in_turn<Element>(run, ordinal, consumer, stages, results);
    product.finish(tile, prefetched, results);
  }
}

}  // namespace rnntlab::gemm
