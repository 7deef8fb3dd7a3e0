#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <span>
#include <utility>

#include "gpu/steps/on_cpu.hpp"
#include "head/on_cpu.hpp"
#include "ops/linear_ctc/lattice.hpp"

// The CTC head on the CPU. It takes the live frames in chunks, and keeps the first chunks' exponentials.
namespace rnntlab::linear_ctc::cpu {

using gemm::row_major;
using Row = Eigen::Map<Eigen::ArrayXf>;

/// Some frames of one utterance.
struct Strip {
  std::int64_t n;
  int first_frame;
  int frames;
  int first_row;  ///< In its chunk.
};

struct Chunk {
  std::span<const Strip> strips;
  int rows;
  float* kept;  ///< Its exponentials, or null if there was no room for them.
};

struct Plan {
  Plan(const Problem& checked, core::Arena& arena);

  const Problem& problem;
  int classes;
  int hidden_size;
  Lattice lattice;
  int strip_frames;
  int capacity;  ///< The rows of a chunk.
  std::int64_t kept_rows;

  float* weight;  ///< (V, H) For float32 this and the next are the caller's own buffers.
  float* weight_sums;
  float* base2_bias;
  float* bias_sums;
  float* kept;  ///< (kept rows, V)

  // A chunk's arrays.
  Strip* strips;
  float* hidden;  ///< (rows, H) The backward overwrites it with its gradient.
  float* logits;  ///< (rows, V) Likewise.
};

template <class Work>
void for_each_chunk(const Plan& plan, const Work& work) {
  std::int64_t first_row = 0;
  std::size_t strips = 0;
  int rows = 0;
  const auto finish = [&] {
    work(Chunk{{plan.strips, strips},
               rows,
               first_row + rows <= plan.kept_rows ? plan.kept + first_row * plan.classes : nullptr});
    first_row += std::exchange(rows, 0);
    strips = 0;
  };
  for (std::int64_t n = 0; n < plan.problem.utterances; ++n) {
    for (int t = 0; t < plan.lattice.live_frames[n]; t += plan.strip_frames) {
      const int frames = std::min(plan.strip_frames, plan.lattice.live_frames[n] - t);
      if (rows + frames > plan.capacity) finish();
      plan.strips[strips++] = {n, t, frames, rows};
      rows += frames;
    }
  }
  if (rows > 0) finish();
}

/// Calls `visit(row, n, t)`.
template <class Visit>
void for_each_frame(const Chunk& chunk, std::int64_t width, const Visit& visit) {
  rnntlab::cpu::for_each_row(chunk.rows, width, [&](std::int64_t row) {
    const Strip& strip = *(std::ranges::upper_bound(chunk.strips, row, {}, &Strip::first_row) - 1);
    visit(row, strip.n, strip.first_frame + static_cast<int>(row - strip.first_row));
  });
}

/// Calls `visit(v, place)`, with the class's place in the arrays of columns.
template <class Visit>
void for_each_own_class(const Lattice& lattice, std::int64_t n, int t, const Visit& visit) {
  for (int first = 0; first < lattice.word_count * kWordClasses; first += kWordClasses) {
    const ClassWord word = lattice.word_of(n, first);
    for (std::uint32_t bits = word.bits; bits != 0; bits &= bits - 1) {
      const int v = first + std::countr_zero(bits);
      visit(v, lattice.frame_index(n, t) * lattice.width + lattice.column_of(word, v));
    }
  }
}

void load_hidden(const Plan& plan, const Chunk& chunk);

/// The logits of a chunk that has been loaded, without the bias.
void compute_products(const Plan& plan, const Chunk& chunk, float* products);

// These turn a row of products into its logits, and those into their exponentials.
void add_bias(const Plan& plan, Row row);
void exponentiate(Row logits, float maximum);

void forward(const Plan& plan, bool prepares_backward);
void backward(const Plan& plan);

}  // namespace rnntlab::linear_ctc::cpu
