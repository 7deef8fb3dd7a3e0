#pragma once

#include <cuda_pipeline_primitives.h>

#include "gpu/memory.cuh"

// Predicated, asynchronous and early memory accesses.
namespace rnntlab::cuda {

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// To global memory, if `wanted`. Predicated by hand, so that the compiler does not move the address behind a branch.
template <class Value>
__device__ __forceinline__ void store_if(void* global, const Value& value, bool wanted) {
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
}

/// Global to shared memory, if `wanted`. The copy has landed once `wait_for_copies` has covered its group. Before
/// sm_80 it is an ordinary copy.
template <int kBytes>
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool wanted) {
#if __CUDA_ARCH__ >= 800
  // Predicated by hand, since the compiler would branch round each copy. Only 16-byte copies can bypass L1.
  const auto address = shared_address(shared);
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
  asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(shared)), "l"(global),
               "r"(wanted ? static_cast<int>(sizeof(Value)) : 0), "n"(sizeof(Value))
               : "memory");
#else
  copy_async<sizeof(Value)>(shared, global, wanted);
  if (!wanted) store_whole(shared, Value{});
#endif
}

__device__ __forceinline__ void prefetch_to_l2(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(global)));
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
  const auto address = shared_address(shared);
  return static_cast<Element*>(__cvta_shared_to_generic(__shfl_xor_sync(0xFFFFFFFFU, address, 0)));
}

/// Hides how an address was made, so that the compiler keeps it and does not work it out again at each use.
template <class Element>
__device__ __forceinline__ Element* opaque(Element* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

/// The values must be in their registers at this point, and the compiler may move no use of them across it.
__device__ __forceinline__ void pin(float& real, int& whole) { asm volatile("" : "+f"(real), "+r"(whole)); }
__device__ __forceinline__ void pin(int& whole) { asm volatile("" : "+r"(whole)); }
__device__ __forceinline__ void pin(float& real) { asm volatile("" : "+f"(real)::"memory"); }

}  // namespace rnntlab::cuda
