#pragma once

#include "head/tile_sums.cuh"
#include "ops/linear_ctc/cuda/slabs.cuh"

// The two products that compute a slab's logits.
namespace rnntlab::linear_ctc::cuda {

/// A chunk's rows times a block of the weight.
template <class Element>
struct Logits {
  static constexpr bool kTransposed = false;

  const Plan& plan;
  Slab slab;

  __device__ Matrix left() const { return plan.hidden.from_row(slab.first_row); }
  __device__ Matrix right() const { return plan.weight.from_row(slab.first_class(plan)); }
  __device__ Tiling tiling() const {
    return {slab.row_tiles(), slab.class_tiles(plan), ceil_div(plan.hidden_size, kPanelSide), parts_of<Element>(plan)};
  }

  __device__ int first_class(const Tile& tile) const { return slab.first_class(plan) + tile.column * kTileSide; }

  __device__ __forceinline__ Piece biases(const Tile& tile, int p) const {
    return Stored<float>::load(plan.base2_bias + slab.first_class(plan) + Accumulators::first_column(tile, p))
        .widened();
  }

  /// The four lanes of a row each load one of its words in the tile. Piece p is in the word of lane p.
  __device__ __forceinline__ ClassWord held_word(const Tile& tile, int n) const {
    return n < 0 ? ClassWord{}
                 : plan.lattice.word_of(n, first_class(tile) + lane() % Accumulators::kRowLanes * kWordClasses);
  }
  __device__ __forceinline__ static ClassWord word_of_piece(ClassWord held, int p) {
    return {__shfl_sync(kAllLanes, held.bits, p, Accumulators::kRowLanes),
            __shfl_sync(kAllLanes, held.before, p, Accumulators::kRowLanes)};
  }
};

/// Each row of a tile leaves a RowSum and, if the slab is stored, its terms.
template <class Element>
struct Exponentials : Logits<Element> {
  bool is_stored;
  bool notes_own_logits;

  struct Prefetched {
    TileFrames frames;
    Piece biases[Accumulators::kPieces];
  };

  __device__ __forceinline__ Prefetched prefetch(const Tile& tile) const {
    Prefetched result{{this->plan, this->slab, tile}};
#pragma unroll
    for (int p = 0; p < Accumulators::kPieces; ++p) result.biases[p] = this->biases(tile, p);
    return result;
  }

  __device__ __forceinline__ void finish(const Tile& tile, const Prefetched& prefetched, Accumulators& products) const {
    const Plan& plan = this->plan;
    const Slab& slab = this->slab;
    head::TileRow logits[Accumulators::kRows];
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
#pragma unroll
      for (int p = 0; p < Accumulators::kPieces; ++p)
        logits[r][p] = head::base2_logits(products.piece(r, p), prefetched.biases[p]);
    }
    // These loads wait for memory while the exponentials are made.
    ClassWord words[Accumulators::kRows];
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r)
      words[r] = this->held_word(tile, notes_own_logits ? prefetched.frames.at[r].n : -1);

    const Matrix target = slab.values(plan);
    const int parts = parts_of<Element>(plan);
    RowSum sums[Accumulators::kRows];
    head::sum_tile_rows(
        plan.classes - this->first_class(tile), logits, sums, [&](int r, int p) { return logits[r][p]; },
        [&](int r, int p, const Piece& terms) {
          const auto stored = Stored<Element>::rounded(
              std::is_same_v<Element, __half> ? mapped(terms, [](float term) { return term * kStoredScale<Element>; })
                                              : terms);
          if (is_stored) gemm::store_parts(target, Accumulators::place(target, tile, r, p), stored, parts);
        });
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
      if (lane() % Accumulators::kRowLanes == r) slab.row_sum(plan, Accumulators::row(tile, r), tile.column) = sums[r];
    }
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
      if (__any_sync(kAllLanes, words[r].bits != 0))
        note_own_logits(logits[r], words[r], slab.first_row + Accumulators::row(tile, r), this->first_class(tile));
    }
  }

 private:
  __device__ __forceinline__ void note_own_logits(const head::TileRow& logits, ClassWord held, int row,
                                                  int first_class) const {
    const Lattice& lattice = this->plan.lattice;
    const Frame frame = this->plan.frames[row];
    float* columns = lattice.log_probs + lattice.frame_index(frame.n, frame.t) * lattice.width;
#pragma unroll
    for (int p = 0; p < Accumulators::kPieces; ++p) {
      const ClassWord word = this->word_of_piece(held, p);
      const int first = first_class + p * kWordClasses + lane() % Accumulators::kRowLanes * kPieceSize;
#pragma unroll 1
      for (unsigned bits = word.piece_from(first); bits != 0; bits &= bits - 1) {
        const int i = __ffs(bits) - 1;
        columns[lattice.column_of(word, first + i)] = core::element_at(logits[p], i);
      }
    }
  }
};

/// For a slab that was not kept. Its gradients are stored at once, and summed over each warp's rows for the bias.
template <class Element>
struct LogitGradients : Logits<Element> {
  struct Prefetched {
    TileFrames frames;
    Piece biases;
    float2 softmaxes[Accumulators::kRows];  ///< The first two members of a FrameGradient.
  };

  __device__ __forceinline__ Prefetched prefetch(const Tile& tile) const {
    Prefetched result{{this->plan, this->slab, tile}, this->biases(tile, 0)};
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r) {
      const FrameGradient& frame = this->plan.frame_gradients[this->slab.first_row + Accumulators::row(tile, r)];
      result.softmaxes[r] = {frame.maximum, frame.softmax_scale};
    }
    return result;
  }

  __device__ __forceinline__ void finish(const Tile& tile, const Prefetched& prefetched, Accumulators& products) const {
    const Plan& plan = this->plan;
    const Slab& slab = this->slab;
    ClassWord words[Accumulators::kRows];
#pragma unroll
    for (int r = 0; r < Accumulators::kRows; ++r)
      words[r] = this->held_word(tile, prefetched.softmaxes[r].y == 0 ? -1 : prefetched.frames.at[r].n);
    const Matrix target = slab.values(plan);
    const int parts = parts_of<Element>(plan);
    Piece next_biases = prefetched.biases;
#pragma unroll
    for (int p = 0; p < Accumulators::kPieces; ++p) {
      const Piece biases = next_biases;
      if (p + 1 < Accumulators::kPieces) next_biases = this->biases(tile, p + 1);
      Piece gradients[Accumulators::kRows];
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r) {
        const float2 softmax = prefetched.softmaxes[r];
        gradients[r] = mapped(head::base2_logits(products.piece(r, p), biases),
                              [&](float logit) { return core::fast_exp2(logit - softmax.x) * softmax.y; });
      }
      const bool holds_own =
          lane() % Accumulators::kRowLanes == p && (words[0].bits | words[1].bits | words[2].bits | words[3].bits) != 0;
      if (__any_sync(kAllLanes, holds_own)) {
#pragma unroll
        for (int r = 0; r < Accumulators::kRows; ++r) {
          const ClassWord word = this->word_of_piece(words[r], p);
          const int column = lane() % Accumulators::kRowLanes * kPieceSize;
          replace_own(own_gradients_of(plan, slab.first_row + Accumulators::row(tile, r)) + word.rank_of(column),
                      word.piece_from(column), gradients[r]);
        }
      }
#pragma unroll
      for (int r = 0; r < Accumulators::kRows; ++r)
        gemm::store_parts(target, Accumulators::place(target, tile, r, p), Stored<Element>::rounded(gradients[r]),
                          parts);
      const int column = Accumulators::first_column(tile, p) + lane() / Accumulators::kRowLanes;
      slab.notes(plan, tile.row, tile.column).warp_bias_sums[Accumulators::warp()][column % kTileSide] =
          dealt_sums<Accumulators::kRowLanes>((gradients[0] + gradients[1]) + (gradients[2] + gradients[3])).at[0];
    }
  }
};

}  // namespace rnntlab::linear_ctc::cuda
