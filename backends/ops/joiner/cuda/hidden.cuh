#pragma once

#include "ops/joiner/cuda/pieces.cuh"

// A cell's hidden values, and a chunk's rows of them.
namespace rnntlab::joiner::cuda {

#if __CUDA_ARCH__ >= 800
template <class Element>
constexpr bool kHasPackedRelu = sizeof(Element) == 2;
#else
template <class Element>
constexpr bool kHasPackedRelu = false;
#endif

/// Adds, rectifies and rounds two values in one instruction. The bits are those that float32 would give, NaN stays NaN,
/// and it takes a tenth of the instructions. Only for a type that has it.
template <class Element>
__device__ __forceinline__ Stored<Element> packed_relu(Stored<Element> encoder, const Stored<Element>& predictor) {
#pragma unroll
  for (int i = 0; i < kPieceSize / 2; ++i) {
    // The middle operand is a pair of ones.
    if constexpr (kHasPackedRelu<Element> && kIsBFloat16<Element>) {
      asm("fma.rn.relu.bf16x2 %0, %0, %1, %2;" : "+r"(encoder.words[i]) : "r"(0x3F803F80U), "r"(predictor.words[i]));
    } else if constexpr (kHasPackedRelu<Element>) {
      asm("fma.rn.relu.f16x2 %0, %0, %1, %2;" : "+r"(encoder.words[i]) : "r"(0x3C003C00U), "r"(predictor.words[i]));
    }
  }
  return encoder;
}

/// Hidden values where the plan says that the activation is plain.
template <Activation kActivation, class Element>
__device__ __forceinline__ Stored<Element> plain_piece(const Stored<Element>& encoder,
                                                       const Stored<Element>& predictor) {
  if constexpr (kActivation == Activation::kRelu) {
    return packed_relu(encoder, predictor);
  } else {
    return Stored<Element>::rounded(
        activated<kIsBFloat16<Element>>(kActivation, encoder.widened() + predictor.widened()));
  }
}

/// A cell's hidden values from k on, given encoder + predictor. Values past H are finite, and meet zeros in the weight.
template <class Element>
__device__ __forceinline__ Stored<Element> hidden_piece(const Plan& plan, const Piece& sums, std::uint64_t seed,
                                                        Cell cell, int k) {
  const Piece values = activated<kIsBFloat16<Element>>(plan.activation, sums);
  return Stored<Element>::rounded(plan.dropout.applied(values, seed, cell, k));
}

/// The values that `hidden_piece` gives for ReLU with dropout, in fewer instructions: the conversion that rounds two
/// values also rectifies them. Only for a type that has a packed ReLU.
template <class Element>
__device__ __forceinline__ Stored<Element> relu_with_dropout(const Plan& plan, const Piece& sums, const RoundKeys& keys,
                                                             Cell cell, int k) {
  // Dropping comes before rectifying here, and -inf times 0 would be NaN. x - |x| is NaN only for NaN and +inf, and is
  // otherwise at most 0. It is one instruction unless it flushes denormals, as the compiler's own would.
  const Piece values = plan.dropout.masked(sums, keys, cell, k, [](float x) {
    asm("{ .reg .f32 size; abs.f32 size, %0; sub.rn.f32 %0, %0, size; }" : "+f"(x));
    return x;
  });
  Stored<Element> result{};
#pragma unroll
  for (int i = 0; i < kPieceSize; i += 2) {
    if constexpr (kHasPackedRelu<Element> && kIsBFloat16<Element>) {
      asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(result.words[i / 2]) : "f"(values.at[i + 1]), "f"(values.at[i]));
    } else if constexpr (kHasPackedRelu<Element>) {
      asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(result.words[i / 2]) : "f"(values.at[i + 1]), "f"(values.at[i]));
    }
  }
  return result;
}

/// One lane's part of a hidden row, which is one piece in each panel.
template <class Element>
struct RowPart {
  Cell cell;
  int first_k;
  int pieces;  ///< Those that start below H.
  const Element* encoder;
  const Element* predictor;
  Element* target;

  __device__ int k(int piece) const { return first_k + piece * kPanelSide; }
  __device__ Element* place(int piece) const { return target + std::int64_t{piece} * kPanelElements; }

  /// With so little arithmetic, the only way to hide the loads' latency is to start many at once.
  template <Activation kActivation, int kInFlight>
  __device__ __forceinline__ void build_plain() const {
#pragma unroll 1
    for (int first = 0; first < pieces; first += kInFlight) {
      Stored<Element> encoders[kInFlight];
      Stored<Element> predictors[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        encoders[i] = Stored<Element>::load(encoder + k(min(first + i, pieces - 1)));
        predictors[i] = Stored<Element>::load(predictor + k(min(first + i, pieces - 1)));
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i < pieces) plain_piece<kActivation>(encoders[i], predictors[i]).store(place(first + i));
      }
    }
  }

  /// Loads each piece while the one before it is computed.
  __device__ __forceinline__ void build(const Plan& plan) const {
    if (pieces == 0) return;
    const std::uint64_t seed = *plan.lattice.seed;
    Stored<Element> inputs[2];
    const auto load = [&](int piece) {
      load_inputs(
          plan, inputs, [&](int i) { return i == 0 ? encoder : predictor; }, [&](int /*i*/) { return k(piece); });
    };
    load(0);
#pragma unroll 1
    for (int piece = 0; piece < pieces; ++piece) {
      const Piece sums = inputs[0].widened() + inputs[1].widened();
      load(min(piece + 1, pieces - 1));
      hidden_piece<Element>(plan, sums, seed, cell, k(piece)).store(place(piece));
    }
  }
};

/// For eight adjacent lanes. Has `fill(part)` build one of a chunk's hidden rows, and notes the row's label and, for
/// the backward, its RowGradient. A row that only fills up the last tile is zeros, and has no gradient.
/// `stored_row` is its place in `plan.hidden`.
template <class Element, class Fill>
__device__ __forceinline__ void build_row(const Plan& plan, const std::int64_t* cells, int rows, int row,
                                          int stored_row, bool for_backward, Fill fill) {
  const Lattice& lattice = plan.lattice;
  const std::int64_t index = row < rows ? cells[row] : kNoCell;
  const bool is_cell = index != kNoCell;
  const Cell cell = lattice.cell(is_cell ? index : 0);
  const int first_k = threadIdx.x % kRowLanes * kPieceSize;
  const int label = is_cell ? lattice.labels[lattice.column_index(cell)] : kNoLabel;
  // These loads start before the row's own, and nothing waits for them until it has been built.
  const CellResults results = for_backward && is_cell ? plan.rule.results(lattice, cell) : CellResults{};
  const float scale = for_backward ? *plan.gradient_scale : 1.0F;
  const RowPart<Element> part{
      cell,
      first_k,
      is_cell ? ceil_div(plan.hidden_size - first_k, kPanelSide) : 0,
      encoder_row<Element>(plan, cell),
      predictor_row<Element>(plan, cell),
      static_cast<Element*>(plan.hidden) + matrix_offset(stored_row, first_k, plan.padded_hidden_size)};
  fill(part);
#pragma unroll 1
  for (int piece = part.pieces; piece < plan.padded_hidden_size / kPanelSide; ++piece)
    Stored<Element>{}.store(part.place(piece));
  if (first_k != 0) return;
  plan.row_labels[row] = label;
  if (for_backward) plan.backward.rows[row] = plan.rule.row(results, scale);
}

}  // namespace rnntlab::joiner::cuda
