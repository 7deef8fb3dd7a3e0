#pragma once

#include <cstddef>
#include <cstdint>

#include "core/arcs.hpp"
#include "core/arena.hpp"
#include "core/batch_index.hpp"
#include "core/diagonals.hpp"
#include "rnntlab/backend.hpp"

namespace rnntlab::core {

/// One value for each step of a chunk.
template <class Value>
struct alignas(16) PerStep {
  Value at[kChunkSteps];
};

/// Stored arcs are skewed within groups of this many columns: a group's cells on one diagonal then fill a cache line.
constexpr int kSkewColumns = 8;

/// The scratch arrays of the tuned RNN-T backends, and where each utterance's part of them lies.
struct Workspace {
  Offsets* offsets;              ///< Packed layouts.
  Arcs* arcs;                    ///< Per cell, skewed. Null where the sweep converts gathered scores by itself.
  Normaliser* normalisers;       ///< Per cell; logits.
  PerStep<Share>* shares;        ///< Per cell, in chunks of a column.
  ArcPair<float>* posteriors;    ///< Per cell; layouts of V classes.
  Scaled* cut_alphas;            ///< Per column.
  Scaled* cut_betas;             ///< Per column.
  float* occupancies;            ///< CPU: per column, for each half.
  PerStep<Scaled>* strip_edges;  ///< CUDA: per chunk, what one strip of columns hands to the next.
  std::int64_t chunks_per_utterance;
  std::size_t bytes;

  Workspace(const Problem& problem, DeviceKind device, void* memory, int edge_sets = 1) {
    const std::int64_t cells = problem.cells();
    const std::int64_t columns = BatchIndex::column_count(problem);
    const bool on_cpu = device == DeviceKind::kCpu;
    const bool gathered = is_gathered(problem.layout);
    chunks_per_utterance = (problem.frames + problem.columns) / kChunkSteps + 1;
    Arena arena(memory);
    offsets = arena.take<Offsets>(is_packed(problem.layout) ? problem.utterances + 1 : 0);
    arcs = on_cpu || !gathered ? arena.take<Arcs>(cells + (kSkewColumns - 1) * columns) : nullptr;
    normalisers = arena.take<Normaliser>(problem.input == InputKind::kLogits ? cells : 0);
    shares = arena.take<PerStep<Share>>(cells / kChunkSteps + kSpareChunks * columns);
    posteriors = arena.take<ArcPair<float>>(on_cpu || !gathered ? cells : 0);
    cut_alphas = arena.take<Scaled>(columns);
    cut_betas = arena.take<Scaled>(columns);
    occupancies = arena.take<float>(on_cpu ? 2 * columns : 0);
    strip_edges = arena.take<PerStep<Scaled>>(on_cpu ? 0 : edge_sets * problem.utterances * chunks_per_utterance);
    bytes = arena.bytes();
  }

  /// The next frame of a column is `utterance.columns` further on.
  RNNTLAB_HOST_DEVICE Arcs* arcs_at(const Utterance& utterance, int t, int u) const {
    const std::int64_t start = utterance.first_cell + (kSkewColumns - 1) * utterance.first_column;
    return arcs + start + std::int64_t{t + u % kSkewColumns} * utterance.columns + u;
  }

  /// For a chunk in `chunks_of_columns(utterance, u, u)`. The next one is `utterance.columns` further on.
  RNNTLAB_HOST_DEVICE PerStep<Share>* shares_at(const Utterance& utterance, int chunk, int u) const {
    const std::int64_t start = utterance.first_cell / kChunkSteps + kSpareChunks * utterance.first_column;
    return shares + start + std::int64_t{chunk - chunks_of_columns(utterance, u, u).begin} * utterance.columns + u;
  }

 private:
  /// A column's T + 1 steps start and end anywhere in a chunk.
  static constexpr int kSpareChunks = 2;
};

}  // namespace rnntlab::core
