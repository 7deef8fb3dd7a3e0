#pragma once

#include "ops/joiner/cuda/hidden.cuh"

// The chores that turn a chunk of the list of cells into the left operand of the logits.
namespace rnntlab::joiner::cuda {

constexpr int kRowsPerBuild = 16;

/// Builds a chunk's hidden rows from `first_row` on, between two multiples of 64. Each eight lanes build several rows
/// at once, a panel at a time. A row's next piece is loaded as soon as its last one has been used, which hides the
/// loads' latency.
template <class Element, bool kKeepsGates, class Hidden>
__device__ __forceinline__ void build_rows(const Plan& plan, const HiddenRows& target, const Chunk& chunk,
                                           int first_row, int first_k, int end_k, const Hidden& hidden) {
  constexpr int kAtOnce = Hidden::kIsLight ? 4 : 2;
  // A row that only fills up the last tile repeats the last real one, and has no gradient.
  const std::int64_t index = plan.list[chunk.first + min(first_row + lane() % kRowsPerBuild, chunk.rows - 1)];
  const Cell own = plan.lattice.cell(index == kNoCell ? 0 : index);
  const int parts = parts_of<Element>(plan);
#pragma unroll 1
  for (int first = lane() / kRowLanes; first < kRowsPerBuild; first += kAtOnce * kRowsAcrossWarp) {
    Cell cells[kAtOnce];
    const Element* rows[kAtOnce][2];
    Stored<Element> inputs[kAtOnce][2];
    const auto load = [&](int i, int k) {
#pragma unroll
      for (int side = 0; side < 2; ++side) inputs[i][side] = hidden.load(rows[i][side], within_row(plan, k));
    };
    int k = first_k + lane() % kRowLanes * kPieceSize;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const auto of_row = [&](int value) { return __shfl_sync(kAllLanes, value, first + i * kRowsAcrossWarp); };
      cells[i] = {of_row(own.n), of_row(own.t), of_row(own.u)};
      rows[i][0] = encoder_row<Element>(plan, cells[i]);
      rows[i][1] = predictor_row<Element>(plan, cells[i]);
      load(i, k);
    }
    // The swizzle repeats after eight rows, which is two of this lane's.
    std::uint16_t* places[2];
#pragma unroll
    for (int i = 0; i < 2; ++i)
      places[i] = target.values.at(chunk.buffer_row + first_row + first + i * kRowsAcrossWarp, k);
    Gates* gates = target.gates_at(chunk.buffer_row + first_row + first, k);
#pragma unroll 1
    for (; k < end_k;
         k += kPanelSide, places[0] += kPanelElements, places[1] += kPanelElements, gates += target.rows * kRowLanes) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const HiddenPiece<Element> piece = hidden.values(inputs[i][0], inputs[i][1], cells[i], within_row(plan, k));
        if (k + kPanelSide < end_k) load(i, k + kPanelSide);
        gemm::store_parts(target.values, places[i % 2] + i / 2 * 8 * kPanelSide, piece.values, parts);
        if (kKeepsGates && Hidden::kHasGates) gates[i * kWarpSize] = piece.gates;
      }
    }
  }
}

/// Builds a chunk's hidden rows and notes their labels. It also calls `note(row, cell, is_cell)` for each row.
template <class Element, bool kKeepsGates, class Chores, class Note>
__device__ __forceinline__ void prepare_rows(const Plan& plan, const HiddenRows& target, const Chunk& chunk,
                                             Chores& chores, Note note) {
  if (chunk.rows == 0) return;
  // With few rows, each panel is a chore of its own, so that their loads all wait for memory together.
  const int builds = chunk.padded_rows() / kRowsPerBuild;
  const int slices = builds < kFewBuilds ? plan.padded_hidden_size / kPanelSide : 1;
  const int width = plan.padded_hidden_size / slices;
  with_hidden<Element>(plan, [&](const auto& hidden) {
    chores.for_each(std::int64_t{builds} * slices, [&](int i) {
      build_rows<Element, kKeepsGates>(plan, target, chunk, i / slices * kRowsPerBuild, i % slices * width,
                                       (i % slices + 1) * width, hidden);
    });
  });
  chores.for_each(chunk.padded_rows() / kWarpSize, [&](int i) {
    const int row = i * kWarpSize + lane();
    const std::int64_t index = row < chunk.rows ? plan.list[chunk.first + row] : kNoCell;
    const Cell cell = plan.lattice.cell(index == kNoCell ? 0 : index);
    const int label = index == kNoCell ? kNoLabel : plan.lattice.labels[plan.lattice.column_index(cell)];
    note(chunk.buffer_row + row, cell, index != kNoCell);
    target.labels[chunk.buffer_row + row] = label;
  });
}

}  // namespace rnntlab::joiner::cuda
