#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>

#include <cstdint>
#include <type_traits>

#include "gpu/arithmetic.hpp"
#include "gpu/tuning/constants.hpp"

// Wide and asynchronous memory accesses.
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

/// To global memory, if `wanted`. Predicated by hand, so that the compiler does not move the address behind a branch.
template <class Value>
__device__ __forceinline__ void store_if(void* global, const Value& value, bool wanted) {
#ifdef __CUDA_ARCH__
  const std::size_t address = __cvta_generic_to_global(global);
  if constexpr (sizeof(Value) == 8) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.b64 [%0], %1; }" ::"l"(address),
                 "l"(core::same_bits<std::uint64_t>(value)), "r"(static_cast<int>(wanted))
                 : "memory");
  } else {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.b32 [%0], %1; }" ::"l"(address),
                 "r"(core::same_bits<std::uint32_t>(value)), "r"(static_cast<int>(wanted))
                 : "memory");
  }
#else
  if (wanted) store_whole(global, value);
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

/// Global to shared memory, if `wanted`. The copy has landed once `wait_for_copies` has covered its group. Before
/// sm_80 it is an ordinary copy.
template <int kBytes>
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool wanted) {
#if __CUDA_ARCH__ >= 800
  // Predicated by hand, since the compiler would branch round each copy. Only 16-byte copies can bypass L1.
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  if constexpr (kBytes == 16) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(address),
                 "l"(global), "r"(static_cast<int>(wanted))
                 : "memory");
  } else {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], %3; }" ::"r"(address),
                 "l"(global), "r"(static_cast<int>(wanted)), "n"(kBytes)
                 : "memory");
  }
#else
  if (wanted) store_whole(shared, load_whole<typename detail::Word<kBytes>::Type>(global));
#endif
}

/// The same, with zeros where it is not wanted.
template <class Value>
__device__ __forceinline__ void copy_or_zero(Value* shared, const Value* global, bool wanted) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(static_cast<unsigned>(__cvta_generic_to_shared(shared))),
      "l"(global), "r"(wanted ? static_cast<int>(sizeof(Value)) : 0), "n"(sizeof(Value))
      : "memory");
#else
  copy_async<sizeof(Value)>(shared, global, wanted);
  if (!wanted) store_whole(shared, Value{});
#endif
}

__device__ __forceinline__ void prefetch_to_l2([[maybe_unused]] const void* global) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(global)));
#endif
}

__device__ __forceinline__ void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  __pipeline_commit();
#endif
}

/// Waits for all of this thread's groups but the newest kPending. This is not __pipeline_wait_prior, which does not
/// tell the compiler that memory has changed.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

/// The same address, which the compiler must now keep in a register. Left alone it rebuilds a shared address wherever
/// it is used, from a special register that is slow to read. For the whole warp.
template <class Element>
__device__ __forceinline__ Element* pinned_to_register(Element* shared) {
#ifdef __CUDA_ARCH__
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  return static_cast<Element*>(__cvta_shared_to_generic(__shfl_xor_sync(0xFFFFFFFFU, address, 0)));
#else
  return shared;
#endif
}

}  // namespace rnntlab::cuda
