#pragma once

#include <concepts>

#include "batch/problem.hpp"
#include "gpu/lanes.cuh"
#include "gpu/launch.cuh"
#include "lattice/halo_carrier.cuh"
#include "lattice/lane.cuh"
#include "lattice/wavefront_grid.hpp"

// The wavefront runs a recursion over one lattice, in which each step of a column needs the column's own last value
// and one value from its neighbour. Alpha, beta, the flow of occupancies and the best path are all of that kind.
//
// Threads and warps. A thread owns one column and keeps its value in a register. Within a warp the neighbour's value
// comes by shuffle. Between two warps it goes through shared memory, which needs a barrier. To make barriers rare,
// steps are grouped in chunks of eight. A warp does a whole chunk and leaves behind the eight values of its last
// column, which are called a halo. The next warp does the same chunk one round later. A round is the time between two
// barriers. For 96 columns and four chunks, c0 to c3:
//
//     round                         0    1    2    3    4    5
//     consumer 0, columns  0-31     c0   c1   c2   c3
//                                     \    \    \    \            each \ is a halo
//     consumer 1, columns 32-63          c0   c1   c2   c3
//                                          \    \    \    \       and a barrier
//     consumer 2, columns 64-95               c0   c1   c2   c3
//     producer 2 readies            (c0)      c1   c2   c3
//
// Roles. A lone warp issues an instruction only every other cycle, so the consumer warp, which does the steps, should
// do nothing else. A producer warp with the same columns copies its inputs to shared memory ahead of time, converts
// them, and stores its outputs. The producer readies chunk 0 before the first barrier, and then stays one chunk ahead.
//
// Strips. A block takes as many columns as its shared memory allows, so a wide lattice is cut into strips. One block
// takes the strips in turn or, where there are SMs to spare, the blocks of a cluster take them at once. Two halo warps
// then carry the halos into and out of each strip. A block's warps are its consumers, its producers, and those two.
//
// The barrier invariant. Every warp that has a part in a strip arrives at the barrier the same number of times,
// whether it has work in a round or not. `Rounds::take` does that, and asserts it in debug builds. It follows that a
// halo is read exactly one round after it was written. Two slots, chosen by the chunk's parity, are therefore enough.
// schedule.hpp has the arithmetic of who works when, and tests/wavefront_schedule_test.cpp checks it.
//
// Sharp edges.
// - A consumer or a producer must never call __syncthreads, and must not return early from the kernel: the other roles
//   are in other loops, waiting at the barrier.
// - Every thread of a consumer must call `link.pass` at each step, those past the lattice's last column too.
// - A consumer should keep `advance` free of branches. Its loads and stores then fill the waits for its shuffles.
// - The shape of the grid must not change a result's bits, so nothing may be summed in an order that depends on it.
namespace rnntlab::cuda {

/// What a lattice provides. Each thread builds one for each strip, from the kernel's job, its own lane, and the shared
/// memory of its warp.
template <class Consumer, class Job>
concept LatticeConsumer = requires(Consumer consumer, const Job& job, const Lane<Consumer::kDirection>& lane,
                                   typename Consumer::Memory& memory,
                                   Link<Consumer::kDirection, typename Consumer::Value>& link, int ordinal) {
  requires Consumer::kDirection == kTowardEnd || Consumer::kDirection == kTowardStart;
  Consumer(job, lane, memory);
  // What a neighbour with no work sends.
  { Consumer::nothing() } -> std::same_as<typename Consumer::Value>;
  // Does the eight steps of the warp's turn number `ordinal`.
  consumer.advance(ordinal, link);
  consumer.finish();
};

/// A consumer may name a Producer, which is built in the same way and shares its memory.
template <class Consumer, class Job>
concept HasLatticeProducer = requires(typename Consumer::Producer producer, const Job& job,
                                      const Lane<Consumer::kDirection>& lane, typename Consumer::Memory& memory,
                                      int ordinal) {
  // Readies the inputs of turn 0.
  {typename Consumer::Producer(job, lane, memory)};
  // Runs in the same round as the consumer's turn `ordinal`, and readies the inputs of the next.
  producer.advance(ordinal);
  producer.finish();
};

template <class Consumer>
constexpr bool kHasProducer = requires {
  typename Consumer::Producer;
};

template <class Consumer>
constexpr int kRoles = kHasProducer<Consumer> ? 2 : 1;

namespace detail {

/// The start of a block's shared memory. Each consumer's own follows it.
template <class Consumer>
struct HaloMemory {
  using Halo = PerStep<typename Consumer::Value>;
  /// What enters the warp of each rank, by the chunk's parity. A warp reads one as its neighbour writes the other.
  Halo halos[kMaxLatticeWarps + 1][2];
  Halo nothing;  ///< What an idle neighbour sends.
  typename HaloCarrier<Consumer::kDirection, Halo>::Queue queue;
};

}  // namespace detail

/// Every thread of a grid from `wavefront_grid` must call this. `strip_halos` is global scratch with one halo for each
/// chunk, where one strip leaves its halos for the next.
template <class Consumer, class Job, class Schedule>
__device__ void run_wavefront(const Job& job, const Schedule& schedule, void* strip_halos) {
  static_assert(LatticeConsumer<Consumer, Job>);
  static_assert(!kHasProducer<Consumer> || HasLatticeProducer<Consumer, Job>);
  constexpr int kDirection = Consumer::kDirection;
  using Halos = detail::HaloMemory<Consumer>;
  const int warps = max((static_cast<int>(blockDim.x) / kWarpSize - 2) / kRoles<Consumer>, 1);
  const int block_warp = uniform(static_cast<int>(threadIdx.x) / kWarpSize);
  const int warp = block_warp < warps ? block_warp : block_warp - warps;
  const int in_warp = static_cast<int>(threadIdx.x) % kWarpSize;
  const int strips = count_strips(schedule.columns(), warps * kWarpSize);
  assert(warps <= kMaxLatticeWarps);
  assert(strips <= 1 || blockDim.x == (kRoles<Consumer> * warps + 2) * kWarpSize);
  assert(gridDim.y == 1 || strips <= gridDim.y);  // A cluster's channels serve one strip for each block.

  Halos& shared = *pinned_to_register(dynamic_shared<Halos>());
  auto& memory = reinterpret_cast<typename Consumer::Memory*>(&shared + 1)[warp];
  if (threadIdx.x < kChunkSteps) shared.nothing.at[threadIdx.x] = Consumer::nothing();
  if (gridDim.y > 1) shared.queue.open();

  for (int pass = blockIdx.y; pass < strips; pass += gridDim.y) {
    const Strip<kDirection, Schedule> strip(schedule, warps, pass, strips);
    // Warps with no columns stay away, unless there are other strips: racecheck loses count of a barrier whose members
    // change.
    const Rounds rounds{strip.rounds(), strip.has_halo_warps ? static_cast<int>(blockDim.x)
                                                             : kRoles<Consumer> * strip.live_warps * kWarpSize};
    if (block_warp >= kRoles<Consumer> * warps) {
      const bool brings = block_warp == kRoles<Consumer> * warps;
      const ChunkRange chunks = strip.crossing(brings);
      const HaloCarrier<kDirection, typename Halos::Halo> carrier(shared.halos[brings ? 0 : strip.live_warps],
                                                                  strip_halos, chunks);
      if (strip.has_halo_warps && brings) carrier.bring(rounds, strip.turns(chunks, -1), shared.queue);
      if (strip.has_halo_warps && !brings) {
        carrier.take_away(rounds, strip.turns(chunks, strip.live_warps), shared.queue);
      }
    } else if (warp < strip.live_warps) {
      const int first = strip.first_column + warp * kWarpSize;
      const Lane<kDirection> lane{first + in_warp, first, min(first + kWarpSize, schedule.columns()) - 1,
                                  strip.chunks_of(warp)};
      const int rank = strip.rank(warp);
      const Turns turns = strip.turns(lane.chunks, rank);
      if (block_warp < warps) {
        const ChunkRange fed = strip.chunks_of(warp - kDirection);
        Consumer consumer(job, lane, memory);
        rounds.take(turns, [&](int ordinal) {
          const int chunk = lane.chunk(ordinal);
          Link<kDirection, typename Consumer::Value> link;
          link.is_receiver = in_warp == (kDirection > 0 ? 0 : kWarpSize - 1);
          link.from_neighbour_warp = *(fed.contains(chunk) ? &shared.halos[rank][chunk & 1] : &shared.nothing);
          consumer.advance(ordinal, link);
          if (in_warp == (kDirection > 0 ? kWarpSize - 1 : 0)) shared.halos[rank + 1][chunk & 1] = link.sent;
        });
        consumer.finish();
      } else if constexpr (kHasProducer<Consumer>) {
        typename Consumer::Producer producer(job, lane, memory);
        rounds.take(turns, [&](int ordinal) { producer.advance(ordinal); });
        producer.finish();
      }
    } else if (strip.has_halo_warps) {
      rounds.take({0, 0}, [](int) {});
    }
    if (pass + gridDim.y < strips) __syncthreads();
  }
}

template <class Consumer>
constexpr WavefrontNeeds kWavefrontNeeds{kRoles<Consumer>, sizeof(detail::HaloMemory<Consumer>),
                                         sizeof(typename Consumer::Memory)};

/// The most threads that a block can have, for its kernel's launch bounds.
template <class Consumer>
constexpr int wavefront_threads() {
  return kWavefrontNeeds<Consumer>.threads(kMaxLatticeWarps);
}

template <class Consumer>
Grid wavefront_grid(std::int64_t lattices, std::int64_t columns) {
  return kWavefrontNeeds<Consumer>.grid(current_gpu(), lattices, columns);
}

template <class Consumer>
Grid spread_wavefront_grid(std::int64_t lattices, const core::LatticeProblem& problem) {
  return kWavefrontNeeds<Consumer>.spread_grid(current_gpu(), lattices, problem.frames, problem.columns);
}

}  // namespace rnntlab::cuda
