#pragma once

#include "ops/joiner/cuda/hidden.cuh"
#include "ops/joiner/cuda/logit_products.cuh"
#include "ops/joiner/cuda/sm90/pipeline.cuh"
#include "ops/joiner/cuda/sm90/tile_run.cuh"

// The logits on wgmma, when 128 whole hidden rows fit in shared memory.
//
// Finishing a tile of logits takes an exponential for each result, and lasts about half as long as computing it. So the
// two consumers take turns at the tensor cores, and each finishes its tile while the other multiplies:
//
//     consumer 0:   multiply 0 | finish 0   | multiply 2 | finish 2   |
//     consumer 1:              | multiply 1 | finish 1   | multiply 3 | ...
//
// The tiles, in row-major order, are cut into one equal run for each block. That fills the GPU whether there are many
// rows or only many classes. The hidden rows stay in shared memory while the run moves along them, one slot for each
// step, and the weight streams through a ring of the slots that are left. The last two tiles to use some rows release
// them step by step, so the next rows arrive while those tiles are still being multiplied.
//
// A consumer has time to spare before each turn. In the forward, that is enough to build the run's next hidden rows if
// their activation is plain. All other rows are built by a kernel of their own, since the backward's tiles take longer
// to finish. The rows go through global memory, because shared memory is full, but they are read back while the L2
// cache still holds them. The releases that make room for the next rows also tell their producer warp that they have
// been built. Where two runs meet, both blocks build the same rows, and anything that both write is the same bytes.
namespace rnntlab::joiner::cuda {

/// Where the hidden rows' tile number `row` lies. In a ring of three, building tile r overwrites tile r - 3. A consumer
/// builds tile r only after a turn in tile r - 3 or a later one, so that tile has already been loaded.
__device__ __forceinline__ int stored_tile(const Plan& plan, int row) {
  return plan.forward.has_rings ? static_cast<int>(blockIdx.x) * kRingTiles + row % kRingTiles : row;
}

template <class Element>
__device__ __forceinline__ void load_rows(const Plan& plan, const Operand<Element>& hidden, const TileRun& run,
                                          StageBarriers* stages) {
  for (int row = run.begin / run.columns; row <= (run.end - 1) / run.columns; ++row) {
    for (int step = 0; step < run.steps; ++step) {
      // Even the first rows wait for releases, so the stage is always one use further on than they are.
      stages[step].acquire(run.row_parity(row) ^ 1, 1);
      stages[step].load(step, hidden, stored_tile(plan, row), step);
    }
  }
}

template <class Element>
__device__ __forceinline__ void stream_weight(const Operand<Element>& weight, const TileRun& run,
                                              StageBarriers* stages) {
  RingPosition ring;
  for (int tile = run.begin; tile < run.end; ++tile) {
    for (int step = 0; step < run.steps; ++step, ring.advance(run.ring_stages())) {
      const int slot = run.steps + ring.stage;
      stages[slot].acquire(ring.parity, 1);
      stages[slot].load(slot, weight, tile % run.columns, step);
    }
  }
}

// Taking turns also keeps a consumer from waiting for a stage more than one use ahead. Barrier 0 is __syncthreads's.
__device__ __forceinline__ void await_turn(int consumer) {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + consumer), "n"(kConsumers * kTileThreads) : "memory");
}
__device__ __forceinline__ void pass_turn(int consumer) {
  asm volatile("bar.arrive %0, %1;" ::"r"(2 - consumer), "n"(kConsumers * kTileThreads) : "memory");
}

template <class Element>
__device__ __forceinline__ void build_slices(const Plan& plan, const std::int64_t* cells, int rows, Slices slices) {
#pragma unroll 1
  for (int slice = slices.begin; slice < slices.end; ++slice) {
    const int row = slice * kSliceRows + threadIdx.x % kTileThreads / kRowLanes;
    if (row + kTileSide < rows) prefetch_to_l2(cells + row + kTileSide);
    const int stored_row = stored_tile(plan, row / kTileSide) * kTileSide + row % kTileSide;
    build_row<Element>(plan, cells, rows, row, stored_row, false, [&](const RowPart<Element>& part) {
      if (kIsBFloat16<Element> && plan.is_plain_tanh)
        return part.template build_plain<Activation::kTanh, kConsumerTanhPiecesInFlight>();
      part.template build_plain<Activation::kRelu, kConsumerReluPiecesInFlight>();
    });
  }
}

/// Bulk copies do not see ordinary stores until the threads that made them have passed this fence.
__device__ __forceinline__ void publish_rows() {
  asm volatile("fence.proxy.async.global;" ::: "memory");
  __syncwarp();
}

/// For the consumer that has the turn, which it passes on.
template <class Element>
__device__ __forceinline__ void multiply_in_turn(const TileRun& run, int tile, int consumer, StageBarriers* stages,
                                                 Accumulators& results) {
  const int row_parity = run.row_parity(tile / run.columns);
  const int row_releases = run.row_releases(tile);
  RingPosition ring = RingPosition::after((tile - run.begin) * run.steps, run.ring_stages());
  int previous = 0;
  const auto release = [&](int step) {
    stages[previous].release();
    stages[step].release(row_releases);
  };
  for (int step = 0; step < run.steps; ++step, ring.advance(run.ring_stages())) {
    const int slot = run.steps + ring.stage;
    stages[step].await_full(row_parity);
    stages[slot].await_full(ring.parity);
    // Passing the turn a step early lets the other consumer queue its first step before this one runs out.
    if (step + 1 == run.steps && tile + 1 < run.end) pass_turn(consumer);
    start_step<Element, false>(results, slot_address(step), slot_address(slot));
    await_steps<1>();
    if (step > 0) release(step - 1);
    previous = slot;
  }
  await_steps<0>();
  pin(results);
  release(run.steps - 1);
}

template <class Element, class Product>
__device__ __forceinline__ void compute_alternate_tiles(const Product& product, const std::int64_t* cells,
                                                        const TileRun& run, int consumer, StageBarriers* stages) {
  for (int ordinal = run.begin + consumer - kConsumers; ordinal < run.end; ordinal += kConsumers) {
    if constexpr (std::is_same_v<Product, RowSums<Element>>) {
      if (product.plan.is_plain()) build_slices<Element>(product.plan, cells, product.rows, run.slices_before(ordinal));
    }
    if (ordinal < run.begin) {
      publish_rows();
      for (int step = 0; step < run.steps; ++step) stages[step].release();
      if (ordinal + 1 == run.begin) pass_turn(consumer);
      continue;
    }
    const Tile tile{ordinal / run.columns, ordinal % run.columns, 0, 0, run.steps};
    Accumulators results;
    pin(results);
    if (run.row_releases(ordinal) > 0) publish_rows();
    // The other consumer may have built some of these rows just before the turn that it has yet to pass on.
    const bool labels_may_be_late = ordinal == run.first_in_row(ordinal) || ordinal == run.begin + 1;
    if (labels_may_be_late) await_turn(consumer);
    const auto prefetched = product.prefetch(tile);
    if (!labels_may_be_late) await_turn(consumer);
    multiply_in_turn<Element>(run, ordinal, consumer, stages, results);
    product.finish(tile, prefetched, results);
  }
}

template <class Element, class Product>
__global__ void __launch_bounds__(kPipelineThreads, 1)
    alternating_kernel(const __grid_constant__ Plan plan, Chunk chunk) {
  __shared__ StageBarriers stages[kSharedSlots];
  if (threadIdx.x < kSharedSlots) {
    const bool holds_rows = threadIdx.x < ceil_div(plan.hidden_size, kPanelSide);
    stages[threadIdx.x].initialise(holds_rows ? 2 * kTileWarps : kTileWarps);
  }
  __syncthreads();
  follow_previous_kernel();
  const Product product(plan, chunk.rows());
  const TileRun run(product.tiling());
  if (run.begin == run.end) return;
  const int consumer = consumer_index();
  if (consumer < 0) {
    become_producer();
    // Each operand has its own producer warp, so that a wait for one never delays the other.
    if (threadIdx.x == 0) stream_weight(product.right(), run, stages);
    if (threadIdx.x == kWarpSize) load_rows(plan, product.left(), run, stages);
  } else {
    become_consumer();
    compute_alternate_tiles<Element>(product, plan.list + chunk.first(), run, consumer, stages);
  }
}

}  // namespace rnntlab::joiner::cuda
