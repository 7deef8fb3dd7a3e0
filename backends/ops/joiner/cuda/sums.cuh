#pragma once

#include "gemm/job.cuh"
#include "gpu/ptx/memory.cuh"
#include "ops/joiner/cuda/hidden.cuh"

// The chores that sum a chunk's hidden gradients into the gradients of the encoder and the predictor, without atomics.
//
// A cell's term is its hidden gradient times the derivative of the activation and of dropout. A frame's gradient is the
// sum of its cells' terms, and so is a column's. To make each term only once, a warp takes a *strip* of eight frames,
// and goes along its columns:
//
//                       u ->
//         strip 0    x x x . . .   -> each frame's sum stays in registers, and is finished with the strip
//                    . x x x . .
//                    | | | |
//                    a b c d       each column's sum over the strip is stored, in the row of its first cell there
//         strip 1    . . x x x .
//
// In the next phase, another chore adds up each column's sums over the strips.
//
// With wide bands a chunk has few strips, and the tensor cores would wait for the few warps that go along them. Each
// strip's columns are then cut into *segments*, with a warp for each. A segment stores its frames' sums, and the next
// phase adds those up as well.
//
// A chunk's end cuts through at most one frame, and through the columns of at most one utterance. Those sums are
// carried to the next chunk in float32, and each gradient is written once, by the chunk that holds its last row.
namespace rnntlab::joiner::cuda {

constexpr int kFramesPerLane = 2;
constexpr int kStripFrames = kFramesPerLane * kWarpSize / kRowLanes;

/// A chunk, with its first cell and the place after its last.
struct ChunkCells : Chunk {
  Cell begin;
  Cell end;

  __device__ ChunkCells(const Plan& plan, const Chunk& chunk)
      : Chunk(chunk), begin(plan.lattice.cell(plan.list[first])), end(plan.lattice.cell(plan.list[first + rows - 1])) {
    ++end.u;
  }
};

/// The strips from a chunk's first cell to its last, with any that lie in the padding between.
struct Strips {
  int of_utterance;
  std::int64_t first;
  std::int64_t count;
  int segments;  ///< Of each.

  __device__ Strips(const Plan& plan, const ChunkCells& chunk)
      : of_utterance(ceil_div(plan.lattice.frames, kStripFrames)),
        first(index_of(chunk.begin)),
        count(index_of(chunk.end) + 1 - first) {
    const int strips = static_cast<int>(core::smaller<std::int64_t>(count, chunk.rows));
    // `segment_sums` has room for no more than this.
    const int most = chunk.rows / (strips * kStripFrames * kLeastSegmentColumns);
    segments = max(min(most, kSegmentChores / (plan.padded_hidden_size / kTileSide) / strips), 1);
  }

  __device__ std::int64_t index_of(Cell cell) const {
    return std::int64_t{cell.n} * of_utterance + cell.t / kStripFrames;
  }
  /// The first cell of the first frame of one of these strips.
  __device__ Cell corner(std::int64_t ordinal) const {
    const std::int64_t strip = first + ordinal;
    return {static_cast<int>(strip / of_utterance), static_cast<int>(strip % of_utterance) * kStripFrames, 0};
  }
};

/// One of a strip's segments.
struct Segment {
  int ordinal;
  int of_strip;
  int in_chunk;  ///< Its place among the segments of all the chunk's strips, if there are several to a strip.

  /// For the piece at k of the strip's frame f.
  __device__ float* sums_at(const Plan& plan, int f, int k) const {
    return plan.backward.segment_sums + std::int64_t{in_chunk * kStripFrames + f} * plan.padded_hidden_size + k;
  }
};

/// Adds what earlier chunks left for the piece at k of a frame's or a column's gradient. Then it writes the gradient,
/// or leaves the sum for the next chunk. Even and odd chunks leave theirs in different places, since one may do both.
template <class Element>
__device__ __forceinline__ void finish_sum(const Plan& plan, const Chunk& chunk, int slot, bool has_earlier,
                                           bool has_later, Element* gradient, int k, Piece sum) {
  if (k >= plan.hidden_size) return;
  const auto carried = [&](std::int64_t ordinal) {
    return plan.carried_sums + ((ordinal & 1) * (plan.lattice.columns + 1) + slot) * plan.padded_hidden_size + k;
  };
  if (has_earlier) sum = sum + Stored<float>::load(carried(chunk.ordinal - 1)).widened();
  if (has_later) return Stored<float>::rounded(sum).store(carried(chunk.ordinal));
  const float unscale = plan.dropout.scale / *plan.gradient_scale;
  store_input_gradient(plan, gradient, k, mapped(sum, [&](float x) { return x * unscale; }));
}

/// The cells of a frame's band that a chunk holds.
struct HeldBand {
  int first_column;
  int width;
  int first_row;
  bool has_earlier;  ///< Whether the chunk before holds others,
  bool has_later;    ///< and the chunk after.

  __device__ __forceinline__ static HeldBand of(const Plan& plan, const Chunk& chunk, Cell frame) {
    const Band band = frame.t < plan.lattice.frames ? plan.bands[plan.lattice.frame_index(frame)] : Band{};
    const std::int64_t start = band.first_row - chunk.first;
    const auto cells_before = [&](int row) {
      return static_cast<int>(core::smaller<std::int64_t>(core::larger<std::int64_t>(row - start, 0), band.width));
    };
    const int earlier = cells_before(0);
    const int reached = cells_before(chunk.rows);
    return {band.first_column + earlier, reached - earlier, static_cast<int>(start + earlier), earlier > 0,
            reached < band.width};
  }

  __device__ __forceinline__ bool holds(int u) const {
    return static_cast<unsigned>(u - first_column) < static_cast<unsigned>(width);
  }
  __device__ __forceinline__ int row_of(int u) const { return first_row + (u - first_column); }
};

template <class Element>
__device__ __forceinline__ void finish_frame(const Plan& plan, const Chunk& chunk, Cell frame, const HeldBand& band,
                                             int k, const Piece& sum) {
  Element* gradient = static_cast<Element*>(plan.encoder_gradient) + plan.lattice.frame_index(frame) * plan.hidden_size;
  finish_sum(plan, chunk, plan.lattice.columns, band.has_earlier, band.has_later, gradient, k, sum);
}

/// A chore takes this many panels of a strip. Finding a column's rows is much of the work, and serves them all.
template <class Element, class Hidden>
constexpr int kStripPanels = kIsBFloat16<Element> && !Hidden::kNeedsInputs ? 2 : 1;

/// For some panels of a segment of the strip that starts at the frame of `corner`.
template <class Element, class Hidden>
__device__ __forceinline__ void sum_strip(const Plan& plan, const Chunk& chunk, Cell corner, Segment segment,
                                          int first_k, const Hidden& hidden) {
  using Gradient = HiddenGradient<Element>;
  constexpr int kPanels = kStripPanels<Element, Hidden>;
  const auto cell = [&](int f, int u) { return Cell{corner.n, corner.t + lane() / kRowLanes * kFramesPerLane + f, u}; };
  HeldBand bands[kFramesPerLane];
  int first = INT_MAX;
  int end = 0;
#pragma unroll
  for (int f = 0; f < kFramesPerLane; ++f) {
    bands[f] = HeldBand::of(plan, chunk, cell(f, 0));
    if (bands[f].width == 0) continue;
    first = min(first, bands[f].first_column);
    end = max(end, bands[f].first_column + bands[f].width);
  }
  first = -lane_maximum<kWarpSize>(-first);
  end = lane_maximum<kWarpSize>(end);
  if (end == 0) return;
  const int segment_columns = ceil_div(end - first, segment.of_strip);
  first += segment.ordinal * segment_columns;
  end = min(end, first + segment_columns);

  const BackwardChunks& arrays = plan.backward;
  const int padded_k = first_k + lane() % kRowLanes * kPieceSize;
  const int k = within_row(plan, padded_k);
  const auto* first_gradients = static_cast<const Gradient*>(arrays.hidden_gradients) + arrays.offset(0, padded_k);
  const Gates* first_gates = arrays.hidden.gates_at(chunk.buffer_row, padded_k);
  float* first_sums = arrays.strip_sums + arrays.offset(0, padded_k + lane() / kRowLanes * 2);
  const auto gradients_at = [&](int row, int panel) {
    return first_gradients + std::int64_t{row + panel * arrays.hidden.capacity} * kPanelSide;
  };
  const auto gates_at = [&](int row, int panel) {
    return first_gates + (row + panel * arrays.hidden.rows) * kRowLanes;
  };
  const Element* predictor = predictor_row<Element>(plan, cell(0, first));
  struct Column {
    Stored<Element> predictor;
    Stored<Gradient> gradients[kPanels][kFramesPerLane];
    Gates gates[kPanels][kFramesPerLane];
    int row;  ///< Of this lane's first cell there, or -1.
  };
  // For each column in turn. What no band holds is zeros, and adds nothing.
  const auto load = [&](int u) {
    Column column{.row = -1};
#pragma unroll
    for (int f = kFramesPerLane - 1; f >= 0; --f) {
      if (!bands[f].holds(u)) continue;
      column.row = bands[f].row_of(u);
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        column.gradients[panel][f] = gemm::QuadPiece<Gradient>::load(gradients_at(column.row, panel));
        if (Hidden::kHasGates) column.gates[panel][f] = *gates_at(column.row, panel);
      }
    }
    if (Hidden::kNeedsInputs && column.row >= 0) column.predictor = hidden.load(predictor, k);
    predictor += plan.hidden_size;
    return column;
  };
  // Each of a frame's eight lanes calls one column's whole row from DRAM.
  const auto prefetch = [&](int u) {
#pragma unroll
    for (int i = 0; i < kFramesPerLane * kPanels; ++i) {
      const HeldBand& band = bands[i % kFramesPerLane];
      const int row = band.row_of(u + lane() % kRowLanes);
      if (!band.holds(u + lane() % kRowLanes)) continue;
      if (Hidden::kHasGates) prefetch_to_l2(gates_at(row, i / kFramesPerLane));
#pragma unroll
      for (int j = 0; j < kPanelSide; j += 128 / sizeof(Gradient))
        prefetch_to_l2(gradients_at(row, i / kFramesPerLane) - lane() % kRowLanes * kPieceSize + j);
    }
  };
  Stored<Element> encoders[kFramesPerLane] = {};
#pragma unroll
  for (int f = 0; f < kFramesPerLane; ++f) {
    if (Hidden::kNeedsInputs && bands[f].width > 0)
      encoders[f] = hidden.load(encoder_row<Element>(plan, cell(f, 0)), k);
  }
  Column column = load(first);
  prefetch(first);

  Piece frame_sums[kPanels][kFramesPerLane] = {};
#pragma unroll 1
  for (int u = first; u < end; ++u) {
    Piece column_sums[kPanels];
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
#pragma unroll
      for (int f = 0; f < kFramesPerLane; ++f) {
        const Piece terms = hidden.terms(column.gradients[panel][f], column.gates[panel][f], encoders[f],
                                         column.predictor, cell(f, u), k);
        frame_sums[panel][f] = frame_sums[panel][f] + terms;
        column_sums[panel] = f == 0 ? terms : column_sums[panel] + terms;
      }
    }
    const int row = __shfl_sync(kAllLanes, column.row, __ffs(__ballot_sync(kAllLanes, column.row >= 0)) - 1);
    column = load(u + 1);
    if ((u - first) % kRowLanes == 0) prefetch(u + kStripColumnsPrefetched);
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      const Piece dealt = dealt_sums<kRowLanes>(column_sums[panel]);
      store_if(first_sums + std::int64_t{row + panel * arrays.hidden.capacity} * kPanelSide,
               float2{dealt.at[0], dealt.at[1]}, row >= 0);
    }
  }
#pragma unroll
  for (int f = 0; f < kFramesPerLane; ++f) {
    if (bands[f].width == 0 || plan.encoder_gradient == nullptr) continue;
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      const int own_k = padded_k + panel * kPanelSide;
      if (segment.of_strip == 1) {
        finish_frame<Element>(plan, chunk, cell(f, 0), bands[f], own_k, frame_sums[panel][f]);
      } else {
        Stored<float>::rounded(frame_sums[panel][f]).store(segment.sums_at(plan, cell(f, 0).t - corner.t, own_k));
      }
    }
  }
}

template <class Element>
__device__ __forceinline__ void sum_strips(const Plan& plan, const Chunk& chunk) {
  if (chunk.rows == 0 || !plan.wants_input_gradients()) return;
  const Strips strips(plan, ChunkCells(plan, chunk));
  with_hidden<Element>(plan, [&]<class Hidden>(const Hidden& hidden) {
    constexpr int kWidth = kStripPanels<Element, Hidden> * kPanelSide;
    const int slices = ceil_div(plan.hidden_size, kWidth);
    gemm::for_each_in_grid(plan.claimed_strips, strips.count * strips.segments * slices, [&](std::int64_t i) {
      const std::int64_t segment = i / slices;
      sum_strip<Element>(plan, chunk, strips.corner(segment / strips.segments),
                         {static_cast<int>(segment % strips.segments), strips.segments, static_cast<int>(segment)},
                         static_cast<int>(i % slices) * kWidth, hidden);
    });
  });
}

/// A chore of the second phase takes a *slab* of a row, which is a piece for each lane.
constexpr int kSlabSize = kWarpSize * kPieceSize;

/// Finishes the frames of strips that were cut into segments.
template <class Element, class Chores>
__device__ __forceinline__ void sum_segments(const Plan& plan, const Chunk& chunk, Chores& chores) {
  if (chunk.rows == 0 || plan.encoder_gradient == nullptr) return;
  const Strips strips(plan, ChunkCells(plan, chunk));
  if (strips.segments == 1) return;
  const int slabs = ceil_div(plan.hidden_size, kSlabSize);
  chores.for_each(strips.count * kStripFrames * slabs, [&](int i) {
    const int strip = i / slabs / kStripFrames;
    const int f = i / slabs % kStripFrames;
    const int k = i % slabs * kSlabSize + lane() * kPieceSize;
    Cell frame = strips.corner(strip);
    frame.t += f;
    const HeldBand band = HeldBand::of(plan, chunk, frame);
    if (band.width == 0 || k >= plan.hidden_size) return;
    Piece sum{};
#pragma unroll 4
    for (int ordinal = 0; ordinal < strips.segments; ++ordinal) {
      const Segment segment{ordinal, strips.segments, strip * strips.segments + ordinal};
      sum = sum + Stored<float>::load(segment.sums_at(plan, f, k)).widened();
    }
    finish_frame<Element>(plan, chunk, frame, band, k, sum);
  });
}

/// For the piece at k of the column of `top`. Each lane finds one frame's row, so four strips are loaded at once.
template <class Element>
__device__ __forceinline__ void sum_column(const Plan& plan, const ChunkCells& chunk, Cell top, int k) {
  const FrameSpan span = plan.spans[plan.lattice.column_index(top)];
  if (span.last < 0) return;
  // The first frame of the span whose cell does not come before another in the order of the list.
  const auto first_from = [&](Cell other) {
    const int t = other.n != top.n ? (other.n > top.n ? INT_MAX : 0) : other.t + (top.u < other.u ? 1 : 0);
    return max(span.first, min(t, span.last + 1));
  };
  const int begin = first_from(chunk.begin);
  const int end = first_from(chunk.end);
  if (begin > span.last || end == span.first) return;
  Piece sum{};
#pragma unroll 1
  for (int t = begin - begin % kStripFrames; t < end; t += kWarpSize) {
    const HeldBand band = HeldBand::of(plan, chunk, {top.n, t + lane(), 0});
    const unsigned holders = __ballot_sync(kAllLanes, band.holds(top.u));
    Stored<float> sums[kWarpSize / kStripFrames] = {};
#pragma unroll
    for (int strip = 0; strip < kWarpSize / kStripFrames; ++strip) {
      const unsigned own = holders & ((1U << kStripFrames) - 1) << strip * kStripFrames;
      const int own_row = __shfl_sync(kAllLanes, band.row_of(top.u), __ffs(own) - 1);
      if (own != 0 && k < plan.hidden_size)
        sums[strip] = Stored<float>::load(plan.backward.strip_sums + plan.backward.offset(own_row, k));
    }
#pragma unroll
    for (const Stored<float>& of_strip : sums) sum = sum + of_strip.widened();
  }
  Element* gradient =
      static_cast<Element*>(plan.predictor_gradient) + plan.lattice.column_index(top) * plan.hidden_size;
  finish_sum(plan, chunk, top.u, begin > span.first, end <= span.last, gradient, k, sum);
}

template <class Element, class Chores>
__device__ __forceinline__ void sum_columns(const Plan& plan, const Chunk& chunk, Chores& chores) {
  if (chunk.rows == 0 || plan.predictor_gradient == nullptr) return;
  const ChunkCells cells(plan, chunk);
  const int columns = plan.lattice.columns;
  const int slabs = ceil_div(plan.hidden_size, kSlabSize);
  chores.for_each(std::int64_t{cells.end.n + 1 - cells.begin.n} * columns * slabs, [&](std::int64_t i) {
    const std::int64_t column = i / slabs;
    sum_column<Element>(plan, cells,
                        {cells.begin.n + static_cast<int>(column / columns), 0, static_cast<int>(column % columns)},
                        static_cast<int>(i % slabs) * kSlabSize + lane() * kPieceSize);
  });
}

}  // namespace rnntlab::joiner::cuda
