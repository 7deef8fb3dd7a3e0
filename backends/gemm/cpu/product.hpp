#pragma once

#include "gemm/cpu/vector_code.hpp"

namespace rnntlab::gemm {

inline CpuMatrix row_major(float* data, std::int64_t rows, std::int64_t columns) {
  return {data, rows, columns, columns};
}
inline CpuMatrix transposed(const CpuMatrix& matrix) {
  return {matrix.data, matrix.columns, matrix.rows, matrix.stride, !matrix.is_transposed};
}

/// result = left * right, or += if it `adds`. One thread computes each block of the result, and the blocks follow from
/// the shape alone, so the number of threads cannot change a bit.
void multiply(const CpuMatrix& result, const CpuMatrix& left, const CpuMatrix& right, bool adds = false);

/// The same on this thread, for a result with sides of up to kCpuBlock.
void multiply_alone(const CpuMatrix& result, const CpuMatrix& left, const CpuMatrix& right, bool adds = false);

}  // namespace rnntlab::gemm
