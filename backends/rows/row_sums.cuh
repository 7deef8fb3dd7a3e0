#pragma once

#include "gpu/ptx/memory.cuh"
#include "gpu/reduce.cuh"
#include "rows/normaliser.hpp"

// The softmax normaliser of one row, from a single read of it. Sums are double: a float sum that has met the row's
// peak drops the small terms after it, always in the same direction. One addition a vector is cheap on any card.
namespace rnntlab::cuda {

struct RowSum {
  float maximum = core::kLowestMaximum;
  double sum = 0;  ///< Of exp(logit - maximum).

  __device__ __forceinline__ void raise_to(float new_maximum) {
    sum *= core::fast_exp(maximum - new_maximum);
    maximum = new_maximum;
  }

  template <int kCount>
  __device__ __forceinline__ void add(const float (&logits)[kCount]) {
    float highest = maximum;
#pragma unroll
    for (const float logit : logits) highest = fmaxf(highest, logit);
    raise_to(highest);
    sum += pairwise<kCount>(logits);
  }

 private:
  template <int kCount>
  __device__ __forceinline__ float pairwise(const float* logits) const {
    if constexpr (kCount == 1) {
      return core::fast_exp(logits[0] - maximum);
    } else {
      return pairwise<kCount / 2>(logits) + pairwise<kCount - kCount / 2>(logits + kCount / 2);
    }
  }
};

/// A row in global memory, at any alignment, shared among kLanes adjacent threads. Reads nothing outside the row.
template <int kLanes, class Element>
__device__ __forceinline__ RowSum sum_shared_row(const Element* row, int width) {
  using Chunk = Vector<Element>;
  constexpr int kGroup = kLanes > kWarpSize ? kWholeBlock : kLanes;
  constexpr int kLoosePerLane = (2 * (Chunk::kSize - 1) + kLanes - 1) / kLanes;
  const int lane = threadIdx.x % kLanes;
  const int head = min((Chunk::kSize - misalignment<Chunk::kSize>(row)) % Chunk::kSize, width);
  const int vectors = (width - head) / Chunk::kSize;
  const int loose = width - vectors * Chunk::kSize;

  // The elements before and after the aligned vectors. Loaded first and used last, so that they cost no wait.
  Element ends[kLoosePerLane];
#pragma unroll
  for (int i = 0; i < kLoosePerLane; ++i) {
    const int k = lane + i * kLanes;
    ends[i] = k < loose ? row[k < head ? k : k + vectors * Chunk::kSize] : static_cast<Element>(-INFINITY);
  }

  Chunk nothing;
#pragma unroll
  for (Element& element : nothing.at) element = static_cast<Element>(-INFINITY);

  RowSum result;
  for (int first = lane; first < vectors; first += kLanes * kVectorsInFlight) {
    using Bits = Vector<std::uint32_t>;
    Bits loaded[kVectorsInFlight];
#pragma unroll
    for (int i = 0; i < kVectorsInFlight; ++i) {
      const int vector = first + i * kLanes;
      loaded[i] = load_whole<Bits>(&nothing);
      if (vector < vectors) loaded[i] = load_whole<Bits>(row + head + vector * Chunk::kSize);
    }
    float logits[kVectorsInFlight * Chunk::kSize];
#pragma unroll
    for (int i = 0; i < kVectorsInFlight; ++i) widen<Element>(loaded[i], logits + i * Chunk::kSize);
    result.add(logits);
  }
  if (loose > 0) {
    float logits[kLoosePerLane];
#pragma unroll
    for (int i = 0; i < kLoosePerLane; ++i) logits[i] = static_cast<float>(ends[i]);
    result.add(logits);
  }
  result.raise_to(reduce_all<kGroup>(result.maximum, Maximum{}));
  result.sum = reduce_all<kGroup>(result.sum, core::Plus{});
  return result;
}

/// A short row in shared memory, by one thread.
template <class Element>
__device__ __forceinline__ RowSum sum_own_row(const Element* row, int width) {
  constexpr int kBatch = 16;
  RowSum result;
  float logits[kBatch];
  int first = 0;
  for (; first + kBatch <= width; first += kBatch) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) logits[i] = static_cast<float>(row[first + i]);
    result.add(logits);
  }
  for (; first < width; first += kBatch / 4) {
    float rest[kBatch / 4];
#pragma unroll
    for (int i = 0; i < kBatch / 4; ++i) rest[i] = first + i < width ? static_cast<float>(row[first + i]) : -INFINITY;
    result.add(rest);
  }
  return result;
}

}  // namespace rnntlab::cuda
