#pragma once

#include <cstdint>

// The CPU's arithmetic that gains most from wide vectors. Eigen chooses its instructions as it is compiled, and a wheel
// must run on any processor. So vector_code.cpp is compiled once for each set of instructions, and one is chosen at run
// time.
namespace rnntlab::gemm {

/// A float32 matrix that someone else owns.
struct CpuMatrix {
  float* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;  ///< From each row to the next, or from each column to the next if it is transposed.
  bool is_transposed = false;
};

struct VectorCode {
  /// result += left * right, on this thread, for sides of up to kCpuBlock. At most one operand may be transposed.
  void (*add_product)(const CpuMatrix& result, const CpuMatrix& left, const CpuMatrix& right);
  /// These work in place, and keep NaN. A power of two that is below 2^-120 becomes 0.
  void (*tanh)(float* values, std::int64_t count);
  void (*exp2)(float* values, std::int64_t count);
};

/// The best that this processor can run.
const VectorCode& vector_code();

// A build for x86-64 defines all three, and any other only the first.
extern const VectorCode kBaselineCode;
extern const VectorCode kAvx2Code;
extern const VectorCode kAvx512Code;

}  // namespace rnntlab::gemm
