#pragma once

#include "gemm/sm90/pipeline.cuh"

// Any product on wgmma. The two consumers work at the same time on a pair of tiles, one above the other, which share
// their right operand. A stage holds one step of the pair: two left slots and a right one. The tensor cores idle while
// the tiles are finished, so this mainloop suits long sums that are cheap to finish.
namespace rnntlab::gemm {

constexpr int kPairedStageSlots = kConsumers + 1;
constexpr int kPairedStages = kSharedSlots / kPairedStageSlots;

template <class Product>
__device__ __forceinline__ void produce_pair(const Product& product, const Tile& top, const Stages& stages,
                                             RingPosition& ring) {
  const Tiling tiling = product.tiling();
  const Matrix left = product.left();
  const Matrix right = product.right();
  const int tiles = min(tiling.rows - top.row, kConsumers);
  Step step(top, tiling.parts);
  const auto load = [&](auto copy, int slot, const Matrix& operand, int side, int part) {
    const auto panel = [&](int half) { return panel_of<Product::kTransposed>(operand, side, half, step.index, part); };
    copy(slot, panel(0), panel(1) - panel(0));
  };
#pragma unroll 1
  for (int i = cuda::uniform(Step::count(top, tiling.parts)); i > 0;
       --i, step.advance(top), ring.advance(kPairedStages)) {
    const int slot = ring.stage * kPairedStageSlots;
    stages.fill(ring.stage, ring.parity, tiles + 1, [&](auto copy) {
      load(copy, slot + kConsumers, right, top.column, step.right_part);
      load(copy, slot, left, top.row, step.left_part);
      if (tiles > 1) load(copy, slot + 1, left, top.row + 1, step.left_part);
    });
  }
}

template <class Element, class Product>
__device__ __forceinline__ void consume_half_of_pair(const Product& product, Tile tile, int consumer,
                                                     const Stages& stages, RingPosition& ring) {
  const int steps = cuda::uniform(Step::count(tile, product.tiling().parts));
  int releases = lane() == 0 ? 1 : 0;
  cuda::pin(releases);
  ring = {cuda::uniform(ring.stage), cuda::uniform(ring.parity)};
  tile.row += consumer;
  if (tile.row >= product.tiling().rows) {
    // An odd last tile has no partner, but both consumers must keep step with the ring.
#pragma unroll 1
    for (int i = 0; i < steps; ++i, ring.advance(kPairedStages)) {
      stages.await_full(ring.stage, ring.parity);
      __syncwarp();
      stages.release(ring.stage, releases);
    }
    return;
  }
  Accumulators results;
  pin(results);
  const auto prefetched = product.prefetch(tile);
  int previous = 0;
  // CUDA 12.0 runs each wgmma by itself if this loop may be skipped or is unrolled.
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int i = 0; i < steps; ++i, ring.advance(kPairedStages)) {
    const int slot = ring.stage * kPairedStageSlots;
    stages.await_full(ring.stage, ring.parity);
    start_step<Element, Product::kTransposed>(results, stages, slot + consumer, slot + kConsumers);
    cuda::await_wgmma_groups<1>();
    if (i > 0) stages.release(previous, releases);
    previous = ring.stage;
  }
  cuda::await_wgmma_groups<0>();
  pin(results);
  stages.release(previous, releases);
  product.finish(tile, prefetched, results);
}

}  // namespace rnntlab::gemm
