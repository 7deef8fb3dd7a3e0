#pragma once

#include "ops/joiner/cuda/pieces.cuh"

// A cell's hidden values, and their derivatives. Dropout's scale is left out of both, and multiplies their sums
// instead. Every variant gives the same values, and has these members:
//     kIsLight                         whether it needs so few registers that many pieces can be in flight
//     kHasGates, kNeedsInputs          what `terms` reads
//     load(row, k)                     the piece at k of a row of the encoder or the predictor
//     values(encoder, predictor, ...)  the hidden values, rounded and masked, and their gates
//     terms(gradients, ...)            their gradients, taken back through the mask and the activation
//
// A *gate* is a bit that says whether a value lets any gradient through. Keeping it spares the backward a second draw
// of dropout's mask, and for ReLU all its inputs too.
namespace rnntlab::joiner::cuda {

template <class Element>
struct HiddenPiece {
  Stored<Element> values;
  Gates gates;
};

/// For any activation, dropout and rows.
template <class Element>
struct AnyHidden {
  static constexpr bool kIsFixed = false;
  static constexpr bool kIsLight = false;
  static constexpr bool kHasGates = false;
  static constexpr bool kNeedsInputs = true;
  const Plan& plan;
  std::uint64_t seed;

  __device__ __forceinline__ Stored<Element> load(const Element* row, int k) const { return load_input(plan, row, k); }

  __device__ __forceinline__ HiddenPiece<Element> values(const Stored<Element>& encoder,
                                                         const Stored<Element>& predictor, Cell cell, int k) const {
    const Piece own = activated<kIsBFloat16<Element>>(plan.activation, encoder.widened() + predictor.widened());
    return {
        with_overflow(plan, Stored<Element>::rounded(plan.dropout.masked(own, seed, cell, k)), plan.dropout.drops()),
        0};
  }

  __device__ __forceinline__ Piece terms(const Stored<HiddenGradient<Element>>& gradients, Gates /*gates*/,
                                         const Stored<Element>& encoder, const Stored<Element>& predictor, Cell cell,
                                         int k) const {
    const Piece slopes = derivatives<kIsBFloat16<Element>>(plan.activation, encoder.widened() + predictor.widened());
    return gradients.widened() * plan.dropout.masked(slopes, seed, cell, k);
  }

  /// In a plain joiner, dropout's scale can overflow float16. That must give NaN here too.
  __device__ __forceinline__ static Stored<Element> with_overflow(const Plan& plan, const Stored<Element>& values,
                                                                  bool drops) {
    if constexpr (std::is_same_v<Element, __half>) {
      const __half2 scale = __float2half2_rn(plan.dropout.scale);
      if (drops) return by_pairs([&](__half2 x) { return __hfma2(__hmul2(x, scale), __float2half2_rn(0), x); }, values);
    }
    return values;
  }
};

/// For 16-bit rows of whole vectors, from sm_80 on. It works on pairs where it can. It has no branches, so the compiler
/// can interleave several pieces.
template <class Element, Activation kActivation, bool kDrops>
struct FixedHidden {
  static constexpr bool kIsFixed = true;
  static constexpr bool kIsLight = !kDrops;
  static constexpr bool kNeedsInputs = kActivation != Activation::kRelu;
  static constexpr bool kHasGates = kDrops || !kNeedsInputs;
  const Plan& plan;
  RoundKeys keys;

  __device__ __forceinline__ static Stored<Element> load(const Element* row, int k) {
    return Stored<Element>::load(row + k);
  }

  __device__ __forceinline__ HiddenPiece<Element> values(const Stored<Element>& encoder,
                                                         const Stored<Element>& predictor, Cell cell, int k) const {
    Stored<Element> own = activation(encoder, predictor);
    Stored<Element> open{};
    if constexpr (kDrops) {
      open = mask(cell, k);
      own = AnyHidden<Element>::with_overflow(plan, product(own, open), true);
    }
    return {own, packed(kNeedsInputs ? open : are_positive(own))};
  }

  __device__ __forceinline__ static Piece terms(const Stored<HiddenGradient<Element>>& gradients, Gates gates,
                                                const Stored<Element>& encoder, const Stored<Element>& predictor,
                                                Cell /*cell*/, int /*k*/) {
    if constexpr (kIsBFloat16<Element>) {
      const Piece own = (kHasGates ? product(gradients, unpacked(gates)) : gradients).widened();
      return kNeedsInputs ? own * derivatives<true>(kActivation, encoder.widened() + predictor.widened()) : own;
    } else {
      static_assert(!kNeedsInputs);
      return gradients.widened() * unpacked(gates).widened();
    }
  }

 private:
  static constexpr std::uint32_t kOne = kIsBFloat16<Element> ? 0x3F80 : 0x3C00;
  static constexpr std::uint32_t kInBothHalves = 0x10001;

  __device__ __forceinline__ static Pair<Element> pair_of(std::uint32_t bits) {
    const std::uint32_t word = bits * kInBothHalves;
    return reinterpret_cast<const Pair<Element>&>(word);
  }

  __device__ __forceinline__ static Stored<Element> product(const Stored<Element>& a, const Stored<Element>& b) {
    return by_pairs([](auto x, auto y) { return __hmul2(x, y); }, a, b);
  }

  __device__ __forceinline__ static Stored<Element> activation(const Stored<Element>& encoder,
                                                               const Stored<Element>& predictor) {
    if constexpr (kActivation == Activation::kRelu) {
      return by_pairs([](auto x, auto y) { return __hfma2_relu(x, pair_of(kOne), y); }, encoder, predictor);
    } else {
      return Stored<Element>::rounded(activated<true>(kActivation, encoder.widened() + predictor.widened()));
    }
  }

  __device__ __forceinline__ static Stored<Element> are_positive(const Stored<Element>& values) {
    return by_pairs([](auto x) { return __hgt2(x, pair_of(0)); }, values);
  }

  /// A one of either type has bits 10 to 13 set. Each pair of ones and zeros gives up a different one of those bits.
  __device__ __forceinline__ static std::uint32_t gate_bits(int pair) { return kInBothHalves << (10 + pair); }

  __device__ __forceinline__ static Gates packed(const Stored<Element>& ones) {
    std::uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < kPieceSize / 2; ++i) bits |= ones.words[i] & gate_bits(i);
    return static_cast<Gates>(__byte_perm(bits, 0, 0x31));
  }

  __device__ __forceinline__ static Stored<Element> unpacked(Gates gates) {
    Stored<Element> bits;
#pragma unroll
    for (int i = 0; i < kPieceSize / 2; ++i) bits.words[i] = __byte_perm(gates, 0, 0x1100) & gate_bits(i);
    return are_positive(bits);
  }

  /// max(min(draw, threshold) + 1 - threshold, 0) is 1 for a value that is kept, and 0 for one that is dropped.
  __device__ __forceinline__ Stored<Element> mask(Cell cell, int k) const {
    const Dropout::Draws draws = Dropout::draws(keys, cell, k);
    const std::uint32_t threshold = plan.dropout.threshold;
    Stored<Element> kept;
#pragma unroll
    for (int i = 0; i < kPieceSize / 2; ++i) {
      kept.words[i] = __viaddmax_s16x2(__vminu2(draws.words[i], threshold * kInBothHalves),
                                       ((1 - threshold) & 0xFFFFU) * kInBothHalves, 0) *
                      kOne;
    }
    return kept;
  }
};

template <class Element>
constexpr bool kHasFixedHidden = sizeof(Element) == 2 && kCompiledArchitecture >= 80;

/// Calls `work` with the quickest variant that serves the plan.
template <class Element, class Work>
__device__ __forceinline__ void with_hidden(const Plan& plan, Work work) {
  const std::uint64_t seed = *plan.lattice.seed;
  const auto fixed = [&]<Activation kActivation>() {
    // Above this, 1 - threshold would not fit in a signed half.
    constexpr std::uint32_t kHighestThreshold = 1U << 15U;
    if (!plan.has_vector_rows || plan.activation != kActivation || plan.dropout.threshold > kHighestThreshold)
      return false;
    plan.dropout.drops() ? work(FixedHidden<Element, kActivation, true>{plan, RoundKeys(seed)})
                         : work(FixedHidden<Element, kActivation, false>{plan, RoundKeys(seed)});
    return true;
  };
  if constexpr (kHasFixedHidden<Element>) {
    if (fixed.template operator()<Activation::kRelu>()) return;
    // Only in bfloat16 is tanh one instruction.
    if constexpr (kIsBFloat16<Element>) {
      if (fixed.template operator()<Activation::kTanh>()) return;
    }
  }
  work(AnyHidden<Element>{plan, seed});
}

}  // namespace rnntlab::joiner::cuda
