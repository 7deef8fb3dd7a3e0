#pragma once

#include <cstddef>
#include <cstdint>

#include "api/arena.hpp"
#include "api/layout.hpp"
#include "batch/batch_index.hpp"
#include "lattice/arcs.hpp"
#include "lattice/diagonals.hpp"

namespace rnntlab::core {

/// Stored arcs are skewed within groups of this many columns: a group's cells on one diagonal then fill a cache line.
constexpr int kSkewColumns = 8;

struct WorkspaceNeeds {
  bool stores_arcs;
  bool stores_posteriors;
  std::int64_t occupancies_per_column;
  std::int64_t halo_sets;

  static WorkspaceNeeds of(const LatticeProblem& problem, api::Pass pass, DeviceKind device) {
    if (pass == api::Pass::kAlign) return {true, false, 0, device == DeviceKind::kCpu ? 0 : 1};
    const bool has_rows = !is_gathered(problem.layout);
    return device == DeviceKind::kCpu ? WorkspaceNeeds{true, true, 2, 0} : WorkspaceNeeds{has_rows, has_rows, 0, 1};
  }
};

/// The scratch arrays of the tuned RNN-T backends, and where each utterance's part of them lies.
struct Workspace {
  Offsets* offsets;              ///< Packed layouts.
  Arcs* arcs;                    ///< Per cell, skewed. Null where the recursion converts gathered scores by itself.
  Normaliser* normalisers;       ///< Per cell; logits.
  PerStep<Share>* shares;        ///< Per cell, in chunks of a column.
  ArcPair<float>* posteriors;    ///< Per cell; on the CPU, and for layouts of V classes.
  Scaled* cut_alphas;            ///< Per column.
  Scaled* cut_betas;             ///< Per column.
  float* occupancies;            ///< CPU: per column, for each half.
  PerStep<Scaled>* strip_halos;  ///< CUDA: per chunk, what one strip of columns hands to the next.
  std::int64_t halos_per_set;

  Workspace(const LatticeProblem& problem, WorkspaceNeeds needs, Arena& arena) {
    const BatchCounts batch = problem.counts();
    const Count halos = batch.cells / kCellsPerHalo + batch.columns / kChunkSteps + batch.utterances * kSpareHalos;
    halos_per_set = halos.value();
    offsets = arena.take<Offsets>(is_packed(problem.layout) ? batch.utterances + 1 : 0);
    arcs = needs.stores_arcs ? arena.take<Arcs>(batch.cells + batch.columns * (kSkewColumns - 1)) : nullptr;
    normalisers = arena.take<Normaliser>(problem.input == InputKind::kLogits ? batch.cells : 0);
    shares = arena.take<PerStep<Share>>(batch.cells / kChunkSteps + batch.columns * kSpareChunks);
    posteriors = arena.take<ArcPair<float>>(needs.stores_posteriors ? batch.cells : 0);
    cut_alphas = arena.take<Scaled>(batch.columns);
    cut_betas = arena.take<Scaled>(batch.columns);
    occupancies = arena.take<float>(batch.columns * needs.occupancies_per_column);
    strip_halos = arena.take<PerStep<Scaled>>(halos * needs.halo_sets);
  }

  static Count size(const LatticeProblem& problem, WorkspaceNeeds needs) {
    Arena arena(nullptr);
    static_cast<void>(Workspace(problem, needs, arena));
    return arena.size();
  }

  /// The next frame of a column is `utterance.columns` further on.
  template <class Value = Scaled>
  RNNTLAB_HOST_DEVICE ArcPair<Value>* arcs_at(const Utterance& utterance, int t, int u) const {
    static_assert(sizeof(Value) == sizeof(Scaled));
    const std::int64_t start = utterance.first_cell + (kSkewColumns - 1) * utterance.first_column;
    return reinterpret_cast<ArcPair<Value>*>(arcs) + start + std::int64_t{t + u % kSkewColumns} * utterance.columns + u;
  }

  template <class Value = Scaled>
  RNNTLAB_HOST_DEVICE Value* at_cut(const Utterance& utterance, bool alphas) const {
    return reinterpret_cast<Value*>(alphas ? cut_alphas : cut_betas) + utterance.first_column;
  }

  /// For a chunk in `chunks_of_columns(utterance, u, u)`. The next one is `utterance.columns` further on.
  RNNTLAB_HOST_DEVICE PerStep<Share>* shares_at(const Utterance& utterance, int chunk, int u) const {
    const std::int64_t start = utterance.first_cell / kChunkSteps + kSpareChunks * utterance.first_column;
    return shares + start + std::int64_t{chunk - chunks_of_columns(utterance, u, u).begin} * utterance.columns + u;
  }

  RNNTLAB_HOST_DEVICE Scaled paths_through_cut(const Utterance& utterance, int u) const {
    return at_cut(utterance, true)[u] * at_cut(utterance, false)[u];
  }

  RNNTLAB_HOST_DEVICE PerStep<Scaled>* halos_of(const Utterance& utterance, int set = 0) const {
    return strip_halos + set * halos_per_set +
           first_halo(utterance.first_cell, utterance.first_column, utterance.index);
  }

 private:
  /// An utterance needs (T + U) / 8 halos, but only if it has more than one warp of columns, when T < cells / 32.
  RNNTLAB_HOST_DEVICE static std::int64_t first_halo(std::int64_t cell, std::int64_t column, std::int64_t n) {
    return cell / kCellsPerHalo + column / kChunkSteps + n * kSpareHalos;
  }
  static constexpr int kCellsPerHalo = 32 * kChunkSteps;
  static constexpr int kSpareHalos = 3;

  /// A column's T + 1 steps start and end anywhere in a chunk.
  static constexpr int kSpareChunks = 2;
};

}  // namespace rnntlab::core
