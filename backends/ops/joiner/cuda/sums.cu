// Sums a chunk's hidden gradients into the gradients of the encoder and the predictor, without atomics.
//
// A line's gradient is the sum, over its cells in the bands, of the hidden gradient times the derivative of the
// activation and of dropout. A frame is short, so one thread sums each of its pieces. A column can be hundreds of cells
// long, so a warp takes eight of its pieces, and each eight lanes sum a quarter of its length.
//
// A chunk's end cuts through at most one frame, and through the columns of at most one utterance. Those sums are
// carried to the next chunk in float32, and each gradient is written once, by the chunk that holds its last row.
#include "ops/joiner/cuda/lines.cuh"
#include "ops/joiner/cuda/threads.cuh"

namespace rnntlab::joiner::cuda {
namespace {

constexpr int kColumnParts = kWarpSize / kRowLanes;

/// Sums the piece at k over a stretch of a line that lies within the chunk whose first row is given.
template <class Element>
__device__ __forceinline__ Piece sum_line(const Plan& plan, const Line& line, int k, std::int64_t first_row) {
  using Gradient = HiddenGradient<Element>;
  constexpr int kBatch = kSummedRowsInFlight;
  const std::uint64_t seed = *plan.lattice.seed;
  const Element* encoder = encoder_row<Element>(plan, line.first);
  const Element* predictor = predictor_row<Element>(plan, line.first);
  const Piece own_input = load_input(plan, line.is_frame ? encoder : predictor, k).widened();
  const Element* crossing_inputs = line.is_frame ? predictor : encoder;
  const Band* bands = plan.bands + plan.lattice.frame_index(line.first);
  const auto within = [&](int i) { return min(i, line.length - 1); };
  // The chunk's row for a cell, or -1 in a gap and past the end.
  const auto row_of = [&](int i) {
    const Band band = bands[line.is_frame ? 0 : within(i)];
    const int offset = line.cell(i).u - band.first_column;
    const bool is_held = i < line.length && static_cast<unsigned>(offset) < static_cast<unsigned>(band.width);
    return is_held ? static_cast<int>(band.first_row - first_row) + offset : -1;
  };
  const auto gradient_at = [&](int row) {
    return static_cast<const Gradient*>(plan.backward.hidden_gradients) + k +
           std::int64_t{row} * plan.padded_hidden_size;
  };
  // Each batch's rows are looked up, and their gradients called from DRAM, while the batch before it is summed.
  int rows[kBatch];
#pragma unroll
  for (int i = 0; i < kBatch; ++i) rows[i] = row_of(i);
  Piece sum{};
#pragma unroll 1
  for (int start = 0; start < line.length; start += kBatch) {
    Stored<Gradient> gradients[kBatch] = {};
    Stored<Element> inputs[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (rows[i] >= 0) gradients[i] = Stored<Gradient>::load(gradient_at(rows[i]));
    }
    load_inputs(
        plan, inputs, [&](int i) { return crossing_inputs + std::int64_t{within(start + i)} * plan.hidden_size; },
        [&](int /*i*/) { return k; });
#pragma unroll
    for (int i = 0; i < kBatch; ++i) rows[i] = row_of(start + kBatch + i);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (rows[i] >= 0) prefetch_to_l2(gradient_at(rows[i]));
    }
    // With constant options the compiler drops the branches between the rows, and can interleave them.
    const auto add_batch = [&](Activation activation, auto dropout) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const Piece slopes = derivatives<kIsBFloat16<Element>>(activation, own_input + inputs[i].widened());
        sum = sum + gradients[i].widened() * dropout(slopes, line.cell(start + i));
      }
    };
    const auto no_dropout = [](const Piece& slopes, Cell /*cell*/) { return slopes; };
    if (plan.is_plain_relu) {
      add_batch(Activation::kRelu, no_dropout);
    } else if (kIsBFloat16<Element> && plan.is_plain_tanh) {
      add_batch(Activation::kTanh, no_dropout);
    } else if (sizeof(Element) == 2 && plan.is_relu_with_dropout) {
      add_batch(Activation::kRelu, [&](const Piece& slopes, Cell cell) {
        return plan.dropout.masked(slopes, RoundKeys(seed), cell, k, [](float /*slope*/) { return 0.0F; });
      });
    } else {
      add_batch(plan.activation,
                [&](const Piece& slopes, Cell cell) { return plan.dropout.applied(slopes, seed, cell, k); });
    }
  }
  return sum;
}

/// The cells from `begin` up to `end` in the order of the list, and the chunk that holds them.
struct ChunkCells {
  Chunk chunk;
  Cell begin;
  Cell end;
};

/// Adds the chunk's cells to the piece at k of a line. For a column the whole warp must call it, even past H.
template <class Element>
__device__ __forceinline__ void advance_line(const Plan& plan, const ChunkCells& cells, const Line& line, int k) {
  const int earlier = line.cells_before(cells.begin);
  const int reached = line.cells_before(cells.end);
  if (earlier == line.length || reached == 0) return;
  const int part = line.is_frame ? 0 : lane() / kRowLanes;
  const int share = line.is_frame ? reached - earlier : ceil_div(reached - earlier, kColumnParts);
  const Line own = line.stretch(earlier + part * share, min(earlier + (part + 1) * share, reached));
  Piece sum = own.length > 0 && k < plan.hidden_size ? sum_line<Element>(plan, own, k, cells.chunk.first()) : Piece{};
  for (int distance = kRowLanes; !line.is_frame && distance < kWarpSize; distance *= 2) {
    sum = mapped(sum, [&](float value) { return value + __shfl_xor_sync(kAllLanes, value, distance); });
  }
  if (part != 0 || k >= plan.hidden_size) return;
  if (earlier > 0) sum = sum + Stored<float>::load(line.carried_sum(plan, cells.chunk.ordinal - 1) + k).widened();
  if (reached < line.length) return Stored<float>::rounded(sum).store(line.carried_sum(plan, cells.chunk.ordinal) + k);
  const float unscale = 1 / *plan.gradient_scale;
  store_input_gradient(plan, line.gradient<Element>(plan), k, mapped(sum, [&](float x) { return x * unscale; }));
}

/// Takes the threads from the grid's end, which have the least to do for the lines.
__device__ void sum_bias(const Plan& plan, int rows) {
  const int parts = ceil_div(rows, kTileSide) * kTileWarps;
  const std::int64_t items = std::int64_t{kBiasGradientSplits} * plan.padded_classes;
  for (std::int64_t item = grid_threads() - 1 - grid_thread(); item < items; item += grid_threads()) {
    float sum = 0;
#pragma unroll 8
    for (std::int64_t at = item; at < std::int64_t{parts} * plan.padded_classes; at += items) {
      sum += plan.backward.warp_bias_sums[at];
    }
    plan.bias_sums[item] += sum;
  }
}

template <class Element>
__global__ void __launch_bounds__(kBlockThreads, kSummingBlocksPerSm)
    sums_kernel(const __grid_constant__ Plan plan, Chunk chunk) {
  follow_previous_kernel();
  const int rows = chunk.rows();
  if (rows == 0) return;
  if (plan.wants_bias_gradient) sum_bias(plan, rows);
  const Lattice& lattice = plan.lattice;
  const Cell last = lattice.cell(plan.list[chunk.first() + rows - 1]);
  const ChunkCells cells{chunk, lattice.cell(plan.list[chunk.first()]), {last.n, last.t, last.u + 1}};

  // Utterance by utterance, so that a row's second reader finds it in the L2 cache. Columns come first, since they take
  // longest.
  const int column_threads = ceil_div(plan.hidden_size, kPanelSide) * kWarpSize;
  const int frame_threads = ceil_div(plan.hidden_size, kPieceSize);
  const std::int64_t column_items =
      plan.predictor_gradient == nullptr ? 0 : std::int64_t{lattice.columns} * column_threads;
  const std::int64_t frame_items = plan.encoder_gradient == nullptr ? 0 : std::int64_t{lattice.frames} * frame_threads;
  const std::int64_t utterance_items = rounded_up(column_items + frame_items, kWarpSize);
  for (std::int64_t item = grid_thread(); item < (last.n + 1 - cells.begin.n) * utterance_items;
       item += grid_threads()) {
    const std::int64_t n = cells.begin.n + item / utterance_items;
    const std::int64_t place = item % utterance_items;
    if (place >= column_items + frame_items) continue;
    const bool is_frame = place >= column_items;
    const std::int64_t ordinal = is_frame ? place - column_items : place;
    const int threads = is_frame ? frame_threads : column_threads;
    const int thread = static_cast<int>(ordinal % threads);
    const Line line = is_frame ? Line::of_frame(plan, n * lattice.frames + ordinal / threads)
                               : Line::of_column(plan, n * lattice.columns + ordinal / threads);
    const int piece = is_frame ? thread : thread / kWarpSize * kRowLanes + thread % kRowLanes;
    advance_line<Element>(plan, cells, line, piece * kPieceSize);
  }
}

}  // namespace

void sum_rows(const Call& call, Chunk chunk) {
  const Grid grid = filling_blocks(call, kSummingBlocksPerSm);
  with_element(call.problem.element_type,
               [&]<class Element>(Element) { launch(call, sums_kernel<Element>, grid, chunk); });
}

}  // namespace rnntlab::joiner::cuda
