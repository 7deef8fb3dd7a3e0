#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "ops/joiner/activation.hpp"

// Dropout with no stored mask. Whether value k of cell (n, t, u) is kept is a function of those four numbers and the
// seed, so every pass and both devices see one mask, whatever cells they visit and however the batch is padded.
//
// The generator is Philox4x32 with seven rounds (Salmon et al., 2011). Its key is the seed, low word first, and its
// counter is (k / 8, u, t, n). Its four words give eight 16-bit draws, low halves first. Value k is dropped if draw
// k % 8 is less than the probability times 65,536, rounded to at most 65,535.
namespace rnntlab::joiner {

struct Cell {
  int n;
  int t;
  int u;
};

/// Philox's key in each of its rounds.
struct RoundKeys {
  static constexpr int kRounds = 7;

  RNNTLAB_HOST_DEVICE explicit RoundKeys(std::uint64_t seed) {
    RNNTLAB_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      low[round] = static_cast<std::uint32_t>(seed) + round * 0x9E3779B9U;
      high[round] = static_cast<std::uint32_t>(seed >> 32U) + round * 0xBB67AE85U;
    }
  }

  std::uint32_t low[kRounds];
  std::uint32_t high[kRounds];
};

class Dropout {
 public:
  explicit Dropout(float probability)
      : threshold(static_cast<std::uint32_t>(std::min(std::lround(probability * 65536), 65535L))),
        scale(1 / (1 - probability)) {}

  std::uint32_t threshold;
  float scale;

  RNNTLAB_HOST_DEVICE bool drops() const { return scale != 1; }

  struct Draws {
    std::uint32_t words[4];
  };

  /// For the piece that starts at `first_value`. It has no branch, so the compiler can share the generator's first
  /// rounds between calls for one frame or one piece.
  RNNTLAB_HOST_DEVICE static Draws draws(const RoundKeys& keys, Cell cell, int first_value) {
    Draws result{{static_cast<std::uint32_t>(first_value) / kPieceSize, static_cast<std::uint32_t>(cell.u),
                  static_cast<std::uint32_t>(cell.t), static_cast<std::uint32_t>(cell.n)}};
    scramble(result.words, keys);
    return result;
  }

  /// Multiplies dropped values by 0, so that a NaN among them still reaches the cost. It does not scale the others.
  RNNTLAB_HOST_DEVICE Piece masked(Piece values, std::uint64_t seed, Cell cell, int first_value) const {
    if (!drops()) return values;
    const Draws own = draws(RoundKeys(seed), cell, first_value);
    RNNTLAB_UNROLL
    for (int i = 0; i < kPieceSize; ++i) {
      // Comparing in the high half of a word saves extracting the odd draws.
      if ((i % 2 == 0 ? own.words[i / 2] << 16U : own.words[i / 2]) < threshold << 16U) values.at[i] *= 0.0F;
    }
    return values;
  }

  RNNTLAB_HOST_DEVICE Piece applied(const Piece& values, std::uint64_t seed, Cell cell, int first_value) const {
    if (!drops()) return values;
    return mapped(masked(values, seed, cell, first_value), [this](float value) { return value * scale; });
  }

 private:
  RNNTLAB_HOST_DEVICE static void scramble(std::uint32_t (&words)[4], const RoundKeys& keys) {
    RNNTLAB_UNROLL
    for (int round = 0; round < RoundKeys::kRounds; ++round) {
      const std::uint64_t first = std::uint64_t{0xD2511F53U} * words[0];
      const std::uint64_t second = std::uint64_t{0xCD9E8D57U} * words[2];
      words[0] = static_cast<std::uint32_t>(second >> 32U) ^ words[1] ^ keys.low[round];
      words[1] = static_cast<std::uint32_t>(second);
      words[2] = static_cast<std::uint32_t>(first >> 32U) ^ words[3] ^ keys.high[round];
      words[3] = static_cast<std::uint32_t>(first);
    }
  }
};

}  // namespace rnntlab::joiner
