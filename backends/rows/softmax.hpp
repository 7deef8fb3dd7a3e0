#pragma once

#include <Eigen/Core>

#include <algorithm>

#include "rows/normaliser.hpp"

// The work on one row of logits, vectorised by Eigen.
namespace rnntlab::cpu {

// Rows are worked in pieces that fit the stack and the L1 cache.
constexpr int kPieceSize = 1024;
using Piece = Eigen::Array<float, Eigen::Dynamic, 1, Eigen::ColMajor, kPieceSize, 1>;

template <class Element>
using Row = Eigen::Map<Eigen::Array<Element, Eigen::Dynamic, 1>>;

template <class Element>
Piece load_piece(const Element* row, int begin, int width) {
  using Stored = Eigen::Map<const Eigen::Array<Element, Eigen::Dynamic, 1>>;
  return Stored(row + begin, std::min(kPieceSize, width - begin)).template cast<float>();
}

/// exp(x), but exactly 0 below 1e-30: Eigen's exp(-inf) is not 0, and subnormal results are slow.
template <class Expression>
auto flushed_exp(const Expression& x) {
  return (x.max(-70.0F).exp() - 1e-30F).max(0.0F);
}

/// Over all the classes but one that is `left_out`.
template <class Element>
core::Normaliser normalise(const Element* row, int width, int left_out = core::kNoClass) {
  const auto piece_from = [&](int begin) {
    Piece piece = load_piece(row, begin, width);
    if (left_out >= begin && left_out < begin + piece.size()) piece[left_out - begin] = -INFINITY;
    return piece;
  };
  float maximum = core::kLowestMaximum;
  for (int begin = 0; begin < width; begin += kPieceSize) {
    const float piece_maximum = piece_from(begin).template maxCoeff<Eigen::PropagateNaN>();
    if (!(piece_maximum < INFINITY)) return {0, NAN};
    maximum = std::max(maximum, piece_maximum);
  }
  // A float sum that has met the row's peak drops the small terms after it, always in the same direction.
  double sum = 0;
  for (int begin = 0; begin < width; begin += kPieceSize) {
    const Piece terms = flushed_exp(piece_from(begin) - maximum);
    const float* term = terms.data();
    const Eigen::Index count = terms.size();
#pragma omp simd reduction(+ : sum)
    for (Eigen::Index i = 0; i < count; ++i) sum += term[i];
  }
  return core::make_normaliser(maximum, sum);
}

/// exp(logit - maximum) * scale for one piece of a row. Scaling inside the exponential lets its flush catch products
/// that would be subnormal.
template <class Element>
Piece scaled_softmax(const Element* logits, int begin, int width, float maximum, float log_scale) {
  return flushed_exp((load_piece(logits, begin, width) - maximum) + log_scale);
}

}  // namespace rnntlab::cpu
