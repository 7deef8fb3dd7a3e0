#pragma once

#include "gpu/ptx/mma.cuh"
#include "ops/joiner/cuda/hidden.cuh"
#include "ops/joiner/cuda/patches.cuh"

// The logits of a few classes on the tensor cores, for 16-bit elements from sm_80 on.
//
// A warp takes a patch of 16 frames by 7 columns. One mma multiplies a column's 16 hidden rows by eight classes, and
// the hidden values go to it straight from the registers in which they are made. All seven columns use the same eight
// classes, so those are loaded once. For the bound they are the blank and the seven labels, and a column keeps two of
// its eight products.
//
// An mma may take its terms in any order, so long as both operands agree. Lane 4i + j therefore simply loads piece j of
// each 32 terms: from frames i and i + 8, and from class i.
namespace rnntlab::joiner::cuda {

template <class Element, int kShared, bool kWithLabel>
class MmaFewLogits {
  static constexpr int kClasses = 8;
  static constexpr int kFrames = 16;
  static constexpr int kColumns = kClasses - 1;
  static constexpr int kPieceLanes = 4;
  static_assert(kShared + (kWithLabel ? kColumns : 0) <= kClasses);

  using Products = float[kColumns][kFrames][kClasses];

 public:
  template <class Finish>
  __device__ __forceinline__ static void compute(const Plan& plan, const int* frame_counts, int first_class,
                                                 Finish finish) {
    __shared__ alignas(16) Products products_of_warps[kFewLogitsThreads / kWarpSize];
    Products& products = products_of_warps[threadIdx.x / kWarpSize];
    for_each_patch<kFrames, kColumns>(plan.lattice, frame_counts, [&](const Patch& patch) {
      const int v = class_in_slot(plan, patch, first_class, lane() / kPieceLanes);
      with_hidden<Element>(plan, [&]<class Hidden>(Hidden hidden) {
        if constexpr (Hidden::kIsFixed) {
          if (!Hidden::kIsLight) hold(hidden.keys);
          multiply<kColumns, Hidden::kIsLight ? 2 : 1>(plan, patch, 0, v, products, hidden);
        } else {
#pragma unroll 1
          for (int column = 0; column < patch.columns; ++column)
            multiply<1, 2>(plan, patch, column, v, products, hidden);
        }
      });
      __syncwarp();
      for (int i = lane(); i < kFrames * kColumns; i += kWarpSize) {
        const int frame = i / kColumns;
        const int column = i % kColumns;
        const float* own = products[column][frame];
        if (frame < patch.frames && column < patch.columns)
          finish(patch.cell(frame, column), own, kWithLabel ? own[kShared + column] : 0.0F);
      }
      __syncwarp();
    });
  }

 private:
  __device__ static int class_in_slot(const Plan& plan, const Patch& patch, int first_class, int slot) {
    if (!kWithLabel || slot < kShared) return min(first_class + slot, plan.classes - 1);
    return max(plan.lattice.labels[plan.lattice.column_index(patch.cell(0, slot - kShared))], 0);
  }

  /// The shuffles change no value. They hide where the keys came from, or the compiler would derive each again at every
  /// use, which adds a fifth to the loop's instructions.
  __device__ __forceinline__ static void hold(RoundKeys& keys) {
#pragma unroll
    for (int round = 0; round < RoundKeys::kRounds; ++round) {
      keys.low[round] = uniform(keys.low[round]);
      keys.high[round] = uniform(keys.high[round]);
    }
  }

  /// For kCount of the patch's columns, from `first_column` on.
  template <int kCount, int kUnrolledSteps, class Hidden>
  __device__ __forceinline__ static void multiply(const Plan& plan, const Patch& patch, int first_column, int v,
                                                  Products& products, Hidden hidden) {
    const int frame = lane() / kPieceLanes;
    const auto cell = [&](int half, int i) { return patch.cell(frame + half * kFrames / 2, first_column + i); };
    const Element* rows[2 + kCount];
#pragma unroll
    for (int i = 0; i < 2 + kCount; ++i)
      rows[i] = i < 2 ? encoder_row<Element>(plan, cell(i, 0)) : predictor_row<Element>(plan, cell(0, i - 2));
    float sums[kCount][4] = {};
#pragma unroll kUnrolledSteps
    for (int first = 0; first < plan.hidden_size; first += kPieceLanes * kPieceSize) {
      const int padded_k = first + lane() % kPieceLanes * kPieceSize;
      const Stored<Element> weights = weight_piece<Element>(plan, v, padded_k);
      const int k = within_row(plan, padded_k);
      Stored<Element> inputs[2 + kCount];
#pragma unroll
      for (int i = 0; i < 2 + kCount; ++i) inputs[i] = hidden.load(rows[i], k);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const Stored<Element> top = hidden.values(inputs[0], inputs[2 + i], cell(0, i), k).values;
        const Stored<Element> bottom = hidden.values(inputs[1], inputs[2 + i], cell(1, i), k).values;
#pragma unroll
        for (int w = 0; w < kPieceSize / 2; w += 2) {
          mma<Element>(sums[i], {top.words[w], bottom.words[w], top.words[w + 1], bottom.words[w + 1]},
                       &weights.words[w]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        auto* pairs = reinterpret_cast<float2*>(products[first_column + i][frame + half * kFrames / 2]);
        pairs[lane() % kPieceLanes] = {sums[i][2 * half], sums[i][2 * half + 1]};
      }
    }
  }
};

}  // namespace rnntlab::joiner::cuda
