#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "gpu/ptx/arithmetic.hpp"
#include "gpu/tuning/constants.hpp"

// Wide memory accesses.
namespace rnntlab::cuda {

template <class Element, int kWidth = kVectorBytes / sizeof(Element)>
struct alignas(kWidth * sizeof(Element)) Vector {
  static constexpr int kSize = kWidth;
  Element at[kWidth];
};

namespace detail {

template <int kBytes>
struct Word;
template <>
struct Word<2> {
  using Type = std::uint16_t;
};
template <>
struct Word<4> {
  using Type = std::uint32_t;
};
template <>
struct Word<8> {
  using Type = uint2;
};
template <>
struct Word<16> {
  using Type = uint4;
};

}  // namespace detail

/// One instruction. Assigning a struct of halves would move them one by one.
template <class Value>
__device__ __forceinline__ Value load_whole(const void* address) {
  using Word = typename detail::Word<sizeof(Value)>::Type;
  const Word word = *static_cast<const Word*>(address);
  Value value;
  memcpy(static_cast<void*>(&value), &word, sizeof(Value));
  return value;
}

template <class Value>
__device__ __forceinline__ void store_whole(void* address, const Value& value) {
  using Word = typename detail::Word<sizeof(Value)>::Type;
  Word word;
  memcpy(&word, &value, sizeof(Value));
  *static_cast<Word*>(address) = word;
}

/// Adds a float2 or a float4 to global memory. The order of additions is fixed only if one thread at a time makes them.
template <class Floats>
__device__ __forceinline__ void add_without_waiting(float* sums, Floats terms) {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
  atomicAdd(reinterpret_cast<Floats*>(sums), terms);
#else
  const auto each = core::same_bits<Vector<float, sizeof(Floats) / sizeof(float)>>(terms);
#pragma unroll
  for (int i = 0; i < each.kSize; ++i) atomicAdd(sums + i, each.at[i]);
#endif
}

/// Elements [begin, end) of a vector at any alignment, with zeros for the others, which are not read.
template <class Element>
__device__ __forceinline__ Vector<std::uint32_t> load_some(const Element* address, int begin, int end) {
  constexpr int kPerWord = 4 / sizeof(Element);
  const auto* words = reinterpret_cast<const typename detail::Word<sizeof(Element)>::Type*>(address);
  Vector<std::uint32_t> bits{};
#pragma unroll
  for (int k = 0; k < 4 * kPerWord; ++k) {
    const std::uint32_t word = k >= begin && k < end ? words[k] : 0;
    bits.at[k / kPerWord] |= word << (16 * (k % kPerWord));
  }
  return bits;
}

/// Sixteen bytes of elements as floats.
template <class Element>
__device__ __forceinline__ void widen(const Vector<std::uint32_t>& bits, float* values) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t word = bits.at[i];
    if constexpr (std::is_same_v<Element, float>) {
      values[i] = __uint_as_float(word);
    } else if constexpr (std::is_same_v<Element, __half>) {
      values[2 * i] = __half2float(__ushort_as_half(static_cast<std::uint16_t>(word)));
      values[2 * i + 1] = __half2float(__ushort_as_half(static_cast<std::uint16_t>(word >> 16)));
    } else {
      values[2 * i] = __uint_as_float(word << 16);
      values[2 * i + 1] = __uint_as_float(word & 0xFFFF0000U);
    }
  }
}

/// The reverse, rounding to nearest. Halves are converted in pairs, which takes half the instructions.
template <class Element>
__device__ __forceinline__ Vector<std::uint32_t> narrow(const float* values) {
  Vector<std::uint32_t> bits;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (std::is_same_v<Element, float>) {
      bits.at[i] = __float_as_uint(values[i]);
    } else if constexpr (std::is_same_v<Element, __half>) {
      bits.at[i] = core::same_bits<std::uint32_t>(__floats2half2_rn(values[2 * i], values[2 * i + 1]));
    } else {
      bits.at[i] = core::same_bits<std::uint32_t>(__floats2bfloat162_rn(values[2 * i], values[2 * i + 1]));
    }
  }
  return bits;
}

/// How many elements past a multiple of kWidth this address lies.
template <int kWidth, class Element>
RNNTLAB_HOST_DEVICE int misalignment(const Element* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) / sizeof(Element) % kWidth);
}

}  // namespace rnntlab::cuda
