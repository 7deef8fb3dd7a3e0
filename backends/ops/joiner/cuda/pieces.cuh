#pragma once

#include "gemm/parts.cuh"
#include "ops/joiner/cuda/plan.hpp"

// Pieces of the joiner's inputs, and of their gradients.
namespace rnntlab::joiner::cuda {

/// The type in which a chunk's hidden gradients are stored. They could overflow float16, whatever the gradient scale.
template <class Element>
using HiddenGradient = std::conditional_t<kIsBFloat16<Element>, Element, float>;

/// The parts of each operand that the products use.
template <class Element>
__device__ __forceinline__ int parts_of(const Plan& plan) {
  return std::is_same_v<Element, float> ? *plan.float32_parts : 1;
}

/// The piece that starts at k < H in a row of the encoder or the predictor.
template <class Element>
__device__ __forceinline__ Stored<Element> load_input(const Plan& plan, const Element* row, int k) {
  return plan.has_vector_rows ? Stored<Element>::load(row + k)
                              : Stored<Element>::load_some(row + k, plan.hidden_size - k);
}

/// Where to read a row for the piece at k of a padded one. Past H the weights are 0, so any of its own values will do.
__device__ __forceinline__ int within_row(const Plan& plan, int k) { return k < plan.hidden_size ? k : 0; }

/// Writes the piece that starts at k < H in a row of the encoder's or the predictor's gradient.
template <class Element>
__device__ __forceinline__ void store_input_gradient(const Plan& plan, Element* row, int k, const Piece& piece) {
  if (plan.has_vector_rows) return Stored<Element>::rounded(piece).store(row + k);
  Stored<Element>::store_some(row + k, piece, plan.hidden_size - k);
}

template <class Element>
__device__ __forceinline__ Stored<Element> weight_piece(const Plan& plan, int v, int k) {
  return gemm::load_parts<Element>(plan.weight, plan.weight.at(gemm::interleaved(v), k), parts_of<Element>(plan));
}

template <class Element>
__device__ __forceinline__ const Element* encoder_row(const Plan& plan, Cell cell) {
  return static_cast<const Element*>(plan.encoder) + plan.lattice.frame_index(cell) * plan.hidden_size;
}

template <class Element>
__device__ __forceinline__ const Element* predictor_row(const Plan& plan, Cell cell) {
  return static_cast<const Element*>(plan.predictor) + plan.lattice.column_index(cell) * plan.hidden_size;
}

}  // namespace rnntlab::joiner::cuda
