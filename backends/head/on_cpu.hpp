#pragma once

#include "gemm/cpu/product.hpp"
#include "gpu/tuning/products.hpp"
#include "rnntlab/types.hpp"

// On the CPU, a head's operands are rounded to the element type but held as floats.
namespace rnntlab::head {

inline bool is_worth_threads(std::int64_t rows, std::int64_t width) { return rows * width >= gemm::kCpuParallelValues; }

/// Reads `count` elements from element `first` on.
void widen(const void* source, ElementType type, std::int64_t first, std::int64_t count, float* target);
/// Writes `count` elements from element `first` on.
void narrow(const float* source, std::int64_t count, ElementType type, void* target, std::int64_t first);
void round_to(ElementType type, float* values, std::int64_t count);

/// Adds a chunk's share to the sums for the weight's and the bias's gradients, where those are not null. The order of
/// the additions does not depend on the threads.
void add_to_parameters(const gemm::CpuMatrix& logit_gradients, const gemm::CpuMatrix& hidden, float* weight_sums,
                       float* bias_sums);

}  // namespace rnntlab::head
