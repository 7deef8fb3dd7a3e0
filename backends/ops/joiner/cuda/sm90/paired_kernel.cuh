#pragma once

#include "ops/joiner/cuda/sm90/pipeline.cuh"

// Any product on wgmma. The two consumers work at the same time on a pair of tiles, one above the other, which share
// their right operand. A stage holds one step of the pair: two left slots and a right one. The tensor cores idle while
// the tiles are finished, so this kernel suits long sums that are cheap to finish.
namespace rnntlab::joiner::cuda {

constexpr int kPairedStageSlots = kConsumers + 1;
constexpr int kPairedStages = kSharedSlots / kPairedStageSlots;

template <class Product>
__device__ __forceinline__ void load_pair(const Product& product, const Tile& top, StageBarriers* stages,
                                          RingPosition& ring) {
  // An odd last tile is computed twice, so that both consumers keep step with the ring.
  const int bottom_row = min(top.row + 1, product.tiling().rows - 1);
  for (int step = top.first_step; step < top.end_step; ++step, ring.advance(kPairedStages)) {
    StageBarriers& stage = stages[ring.stage];
    const int slot = ring.stage * kPairedStageSlots;
    stage.acquire(ring.parity, kPairedStageSlots);
    stage.load(slot, product.left(), top.row, step);
    stage.load(slot + 1, product.left(), bottom_row, step);
    stage.load(slot + kConsumers, product.right(), top.column, step);
  }
}

template <class Element, class Product>
__device__ __forceinline__ void compute_half_of_pair(const Product& product, Tile tile, int consumer,
                                                     StageBarriers* stages, RingPosition& ring) {
  Accumulators results;
  pin(results);
  int previous = 0;
  // CUDA 12.0 runs each wgmma by itself if this loop may be skipped or is unrolled.
  __builtin_assume(tile.first_step < tile.end_step);
#pragma unroll 1
  for (int step = tile.first_step; step < tile.end_step; ++step, ring.advance(kPairedStages)) {
    const int slot = ring.stage * kPairedStageSlots;
    stages[ring.stage].await_full(ring.parity);
    start_step<Element, Product::kTransposed>(results, slot_address(slot + consumer), slot_address(slot + kConsumers));
    await_steps<1>();
    if (step > tile.first_step) stages[previous].release();
    previous = ring.stage;
  }
  await_steps<0>();
  pin(results);
  stages[previous].release();
  tile.row += consumer;
  if (tile.row < product.tiling().rows) product.finish(tile, product.prefetch(tile), results);
}

template <class Element, class First, class Second = NoProduct>
__global__ void __launch_bounds__(kPipelineThreads, 1) paired_kernel(const __grid_constant__ Plan plan, Chunk chunk) {
  __shared__ StageBarriers stages[kPairedStages];
  if (threadIdx.x < kPairedStages) stages[threadIdx.x].initialise(kConsumers * kTileWarps);
  __syncthreads();
  follow_previous_kernel();
  const int rows = chunk.rows();
  if (rows == 0) return;
  const int consumer = consumer_index();
  RingPosition ring;
  if (consumer < 0) {
    become_producer();
    if (threadIdx.x != 0) return;
    for_each_item<kConsumers, First, Second>(
        plan, rows, [&](const auto& product, const Tile& top) { load_pair(product, top, stages, ring); });
  } else {
    become_consumer();
    for_each_item<kConsumers, First, Second>(plan, rows, [&](const auto& product, const Tile& top) {
      compute_half_of_pair<Element>(product, top, consumer, stages, ring);
    });
  }
}

}  // namespace rnntlab::joiner::cuda
