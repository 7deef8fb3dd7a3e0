#include <algorithm>

#include "gemm/cpu/product.hpp"
#include "gpu/grid.hpp"
#include "gpu/tuning/products.hpp"

namespace rnntlab::gemm {
namespace {

using cuda::ceil_div;

const VectorCode& best_vector_code() {
#ifdef __x86_64__
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return kAvx512Code;
  if (has_avx2) return kAvx2Code;
#endif
  return kBaselineCode;
}

CpuMatrix block_of(const CpuMatrix& matrix, std::int64_t row, std::int64_t column, std::int64_t rows,
                   std::int64_t columns) {
  const std::int64_t offset = matrix.is_transposed ? column * matrix.stride + row : row * matrix.stride + column;
  return {matrix.data + offset, std::min(rows, matrix.rows - row), std::min(columns, matrix.columns - column),
          matrix.stride, matrix.is_transposed};
}

}  // namespace

const VectorCode& vector_code() {
  static const VectorCode& best = best_vector_code();
  return best;
}

void multiply_alone(const CpuMatrix& result, const CpuMatrix& left, const CpuMatrix& right, bool adds) {
  for (std::int64_t r = 0; !adds && r < result.rows; ++r)
    std::fill_n(result.data + r * result.stride, result.columns, 0.0F);
  for (std::int64_t k = 0; k < left.columns; k += kCpuBlock)
    vector_code().add_product(result, block_of(left, 0, k, left.rows, kCpuBlock),
                              block_of(right, k, 0, kCpuBlock, right.columns));
}

void multiply(const CpuMatrix& result, const CpuMatrix& left, const CpuMatrix& right, bool adds) {
  // Larger blocks pack their operands less often, but there must be enough of them to share out.
  std::int64_t height = kCpuBlock;
  std::int64_t width = kCpuBlock;
  const auto blocks = [&] { return ceil_div(result.rows, height) * ceil_div(result.columns, width); };
  if (blocks() < kFewCpuBlocks) height /= 2;
  if (blocks() < kFewCpuBlocks) width /= 2;
  const std::int64_t count = blocks();
#pragma omp parallel for schedule(dynamic) if (count > 1)
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t row = i / ceil_div(result.columns, width) * height;
    const std::int64_t column = i % ceil_div(result.columns, width) * width;
    multiply_alone(block_of(result, row, column, height, width), block_of(left, row, 0, height, left.columns),
                   block_of(right, 0, column, right.rows, width), adds);
  }
}

}  // namespace rnntlab::gemm
