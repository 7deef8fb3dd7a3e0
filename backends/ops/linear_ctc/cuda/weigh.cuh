#pragma once

#include "gpu/ptx/memory.cuh"
#include "ops/linear_ctc/cuda/slabs.cuh"

// The chore that turns a slab's exponentials into the gradients of their logits, where they lie.
//
// It takes a tile of rows by a panel of classes, in *groups* of 32 rows. Each lane finds what one row of a group needs,
// and then eight lanes share each row. Few warps do chores, so each keeps a whole group's loads in flight.
namespace rnntlab::linear_ctc::cuda {

constexpr int kGroups = kTileSide / kWarpSize;

/// Where one row's own classes are, in one panel.
struct OwnInPanel {
  std::uint32_t bits[2] = {};
  const float* gradients = nullptr;  ///< From the panel's first own class on.

  __device__ __forceinline__ void load(const Plan& plan, int row, int first_class) {
    const int n = plan.frames[row].n;
    const ClassWord first = plan.lattice.word_of(n, first_class);
    bits[0] = first.bits;
    bits[1] = plan.lattice.word_of(n, first_class + kWordClasses).bits;
    gradients = own_gradients_of(plan, row) + first.before;
  }

  /// For the whole warp. This lane has the piece at `column` of the row that lane `holder` loaded.
  __device__ __forceinline__ void replace(int holder, int column, Piece& piece) const {
    const auto of_holder = [&](auto value) { return __shfl_sync(kAllLanes, value, holder); };
    const std::uint64_t all = std::uint64_t{of_holder(bits[1])} << kWordClasses | of_holder(bits[0]);
    const auto* next = reinterpret_cast<const float*>(of_holder(reinterpret_cast<std::uintptr_t>(gradients))) +
                       __popcll(all & ((std::uint64_t{1} << column) - 1));
    replace_own(next, static_cast<unsigned>(all >> column), piece);
  }
};

template <class Element>
__device__ __forceinline__ void weigh_panel(const Plan& plan, const Slab& slab, int row_tile, int panel) {
  constexpr int kPieces = kWarpSize / kRowsAcrossWarp;
  constexpr int kAtOnce = sizeof(Element) == 2 ? kPieces : 2;
  const Matrix values = slab.values(plan);
  const int parts = parts_of<Element>(plan);
  const int top = row_tile * kTileSide;
  const int first_class = slab.first_class(plan) + panel * kPanelSide;
  const int column = lane() % kRowLanes * kPieceSize;

  // The swizzle repeats after eight rows, which is two of this lane's.
  const int offsets[] = {gemm::panel_offset(lane() / kRowLanes, column),
                         gemm::panel_offset(kRowsAcrossWarp + lane() / kRowLanes, column)};
  const auto start_of = [&](int group) { return values.at(top + group * kWarpSize, panel * kPanelSide); };
  const auto place = [&](std::uint16_t* start, int i) { return start + offsets[i % 2] + i / 2 * 8 * kPanelSide; };
  Stored<Element> pieces[kAtOnce];
#pragma unroll
  for (int i = 0; i < kAtOnce; ++i) pieces[i] = gemm::load_parts<Element>(values, place(start_of(0), i), parts);
  for (int part = 0; part < parts; ++part) {
#pragma unroll
    for (int group = 1; group < kGroups; ++group)
      prefetch_to_l2(start_of(group) + lane() * kPanelSide + part * values.part_stride);
  }

  float factors[kGroups];
  unsigned owning_groups = 0;
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    const int row = top + group * kWarpSize + lane();
    const FrameGradient frame = plan.frame_gradients[slab.first_row + row];
    const float share = core::fast_exp2(slab.row_sum(plan, row, panel / 2).maximum - frame.maximum);
    const int own =
        plan.lattice.own_between(max(plan.frames[slab.first_row + row].n, 0), first_class, first_class + kPanelSide);
    factors[group] = frame.weight == 0 ? 0 : share * (frame.softmax_scale / kStoredScale<Element>);
    owning_groups |= (frame.weight != 0 && own > 0 ? 1U : 0U) << group;
  }

  Piece bias_sums{};
#pragma unroll 1
  for (int group = 0; group < kGroups; ++group, owning_groups >>= 1) {
    const unsigned owners = __ballot_sync(kAllLanes, (owning_groups & 1) != 0);
    OwnInPanel own;
    if ((owning_groups & 1) != 0) own.load(plan, slab.first_row + top + group * kWarpSize + lane(), first_class);
    std::uint16_t* start = start_of(group);
    std::uint16_t* next = start_of(group + 1);
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      const int holder = i * kRowsAcrossWarp + lane() / kRowLanes;
      const float factor = __shfl_sync(kAllLanes, factors[0], holder);
      Piece gradients = mapped(pieces[i % kAtOnce].widened(), [&](float term) { return term * factor; });
      if (i + kAtOnce < kPieces || group + 1 < kGroups)
        pieces[i % kAtOnce] = gemm::load_parts<Element>(
            values, place(i + kAtOnce < kPieces ? start : next, (i + kAtOnce) % kPieces), parts);
      if ((owners >> i * kRowsAcrossWarp) % (1U << kRowsAcrossWarp) != 0) own.replace(holder, column, gradients);
      bias_sums = bias_sums + gradients;
      gemm::store_parts(values, place(start, i), Stored<Element>::rounded(gradients), parts);
    }
#pragma unroll
    for (int i = 1; i < kGroups; ++i) factors[i - 1] = factors[i];
  }
  const Piece dealt = dealt_sums<kRowLanes>(bias_sums);
  store_whole(
      slab.notes(plan, row_tile, panel / 2).kept.bias_sums + panel % 2 * kPanelSide + column + lane() / kRowLanes * 2,
      float2{dealt.at[0], dealt.at[1]});
}

template <class Element, class Chores>
__device__ __forceinline__ void weigh(const Plan& plan, const Slab& slab, Chores& chores) {
  const int panels = 2 * slab.class_tiles(plan);
  chores.for_each(slab.row_tiles() * panels, [&](int i) { weigh_panel<Element>(plan, slab, i / panels, i % panels); });
}

}  // namespace rnntlab::linear_ctc::cuda
