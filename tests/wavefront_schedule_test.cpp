// Plays a wavefront's timetable on the host, with chunk numbers in place of the halos' values.
#include "lattice/schedule.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using core::ChunkRange;
using cuda::kWarpSize;

/// One warp's part in a strip.
struct Part {
  int rank;
  ChunkRange chunks;
  ChunkRange fed;  ///< The chunks for which it reads a halo.
  cuda::Turns turns;
};

template <int kDirection, class Schedule>
std::vector<Part> parts_of(const cuda::Strip<kDirection, Schedule>& strip) {
  std::vector<Part> parts;
  const auto add = [&](int rank, ChunkRange chunks, ChunkRange fed) {
    parts.push_back({rank, chunks, fed, strip.turns(chunks, rank)});
  };
  for (int warp = 0; warp < strip.live_warps; ++warp) {
    add(strip.rank(warp), strip.chunks_of(warp), strip.chunks_of(warp - kDirection));
  }
  if (strip.has_halo_warps) {
    add(-1, strip.crossing(true), {0, 0});
    add(strip.live_warps, strip.crossing(false), strip.crossing(false));
  }
  return parts;
}

/// Returns how many halos were read.
template <int kDirection, class Schedule>
int play(const Schedule& schedule, int warps) {
  int reads = 0;
  const int strips = cuda::count_strips(schedule.columns(), warps * kWarpSize);
  ChunkRange sent{0, 0};
  for (int pass = 0; pass < strips; ++pass) {
    const cuda::Strip<kDirection, Schedule> strip(schedule, warps, pass, strips);
    // A channel's receiver waits for exactly as many messages as the strip before it sends.
    EXPECT_EQ(strip.crossing(true).size(), sent.size());
    sent = strip.crossing(false);
    const std::vector<Part> parts = parts_of(strip);
    for (const Part& part : parts) EXPECT_TRUE(part.turns.lie_within(strip.rounds())) << "rank " << part.rank;

    std::map<std::pair<int, int>, int> slots;  // By the reader's rank and the chunk's parity.
    for (int round = -1; round < strip.rounds(); ++round) {
      std::map<std::pair<int, int>, int> written;
      std::vector<std::pair<int, int>> read;
      for (const Part& part : parts) {
        if (!cuda::is_below(round - part.turns.first_round, part.turns.count)) continue;
        const int chunk = cuda::nth<kDirection>(part.chunks, round - part.turns.first_round);
        written[{part.rank + 1, chunk & 1}] = chunk;
        if (!part.fed.contains(chunk)) continue;
        const auto found = slots.find(read.emplace_back(part.rank, chunk & 1));
        EXPECT_TRUE(found != slots.end() && found->second == chunk) << "rank " << part.rank << " in round " << round;
        ++reads;
      }
      for (const auto& slot : read) EXPECT_FALSE(written.contains(slot)) << "a race in round " << round;
      for (const auto& [slot, chunk] : written) slots[slot] = chunk;
    }
  }
  EXPECT_EQ(sent.size(), 0);
  return reads;
}

TEST(WavefrontSchedule, KeepsTheBarrierInvariantAndWritesEachHaloBeforeItIsRead) {
  for (const int frames : {1, 2, 7, 8, 9, 40, 131}) {
    for (const int columns : {1, 31, 32, 33, 64, 65, 97, 200, 353}) {
      for (const int warps : {1, 2, 3, cuda::kMaxLatticeWarps}) {
        SCOPED_TRACE(fmt::format("T={} U={}, {} warps", frames, columns, warps));
        const core::Utterance utterance{0, frames, columns, columns, 0, 0, 0};
        for (const ChunkRange range : {all_chunks(utterance), before_cut(utterance), after_cut(utterance)}) {
          play<cuda::kTowardEnd>(cuda::DiagonalSchedule{utterance, range}, warps);
          play<cuda::kTowardStart>(cuda::DiagonalSchedule{utterance, range}, warps);
        }
        // Here each chunk crosses between each two warps, and a halo warp reads it once more between two strips.
        const cuda::FrameSchedule by_frame{columns, frames / core::kChunkSteps};
        const int borders = (columns - 1) / kWarpSize + (columns - 1) / (warps * kWarpSize);
        EXPECT_EQ(play<cuda::kTowardEnd>(by_frame, warps), borders * by_frame.chunk_count);
        EXPECT_EQ(play<cuda::kTowardStart>(by_frame, warps), borders * by_frame.chunk_count);
        if (HasFailure()) return;
      }
    }
  }
}

}  // namespace
}  // namespace rnntlab::tests
