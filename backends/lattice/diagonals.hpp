#pragma once

#include "batch/batch_index.hpp"

// The order in which a lattice is computed. Step d crosses the arcs that leave the cells with t + u = d. Alpha takes
// the steps before a cut in the middle and beta those after it; occupancy then flows from the cut out to both corners.
namespace rnntlab::core {

/// Steps between renormalisations and, on the GPU, between barriers. A mantissa gains under 2 bits a step.
constexpr int kChunkSteps = 8;

/// One value for each step of a chunk.
template <class Value>
struct alignas(16) PerStep {
  Value at[kChunkSteps];
};

/// Chunks [begin, end).
struct ChunkRange {
  int begin;
  int end;

  RNNTLAB_HOST_DEVICE bool contains(int chunk) const { return chunk >= begin && chunk < end; }
  RNNTLAB_HOST_DEVICE int size() const { return larger(end - begin, 0); }
  RNNTLAB_HOST_DEVICE ChunkRange within(ChunkRange other) const {
    return {larger(begin, other.begin), smaller(end, other.end)};
  }
};

/// The chunks in which anything enters or leaves columns [first, last].
RNNTLAB_HOST_DEVICE ChunkRange chunks_of_columns(const Utterance& utterance, int first, int last) {
  return {larger(first - 1, 0) / kChunkSteps, (last + utterance.frames - 1) / kChunkSteps + 1};
}

RNNTLAB_HOST_DEVICE ChunkRange all_chunks(const Utterance& utterance) {
  return chunks_of_columns(utterance, 0, utterance.columns - 1);
}

RNNTLAB_HOST_DEVICE ChunkRange before_cut(const Utterance& utterance) { return {0, all_chunks(utterance).end / 2}; }

RNNTLAB_HOST_DEVICE ChunkRange after_cut(const Utterance& utterance) {
  return {before_cut(utterance).end, all_chunks(utterance).end};
}

}  // namespace rnntlab::core
