#include "head/on_cpu.hpp"

#include <algorithm>

#include "api/elements.hpp"

namespace rnntlab::head {

using cpu::with_element;

namespace {

void add_column_sums(const gemm::CpuMatrix& matrix, float* sums) {
#pragma omp parallel for if (is_worth_threads(matrix.rows, matrix.columns))
  for (std::int64_t first = 0; first < matrix.columns; first += gemm::kCpuSummedValues) {
    const std::int64_t count = std::min<std::int64_t>(gemm::kCpuSummedValues, matrix.columns - first);
    double own[gemm::kCpuSummedValues] = {};
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      for (int i = 0; i < count; ++i) own[i] += matrix.data[row * matrix.stride + first + i];
    }
    for (int i = 0; i < count; ++i) sums[first + i] += static_cast<float>(own[i]);
  }
}

}  // namespace

void widen(const void* source, ElementType type, std::int64_t first, std::int64_t count, float* target) {
  with_element(type, [&]<class Element>(Element) {
    const Element* elements = static_cast<const Element*>(source) + first;
    for (std::int64_t i = 0; i < count; ++i) target[i] = static_cast<float>(elements[i]);
  });
}

void narrow(const float* source, std::int64_t count, ElementType type, void* target, std::int64_t first) {
  with_element(type, [&]<class Element>(Element) {
    Element* elements = static_cast<Element*>(target) + first;
    for (std::int64_t i = 0; i < count; ++i) elements[i] = static_cast<Element>(source[i]);
  });
}

void round_to(ElementType type, float* values, std::int64_t count) {
  with_element(type, [&]<class Element>(Element) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(static_cast<Element>(values[i]));
  });
}

void add_to_parameters(const gemm::CpuMatrix& logit_gradients, const gemm::CpuMatrix& hidden, float* weight_sums,
                       float* bias_sums) {
  if (bias_sums != nullptr) add_column_sums(logit_gradients, bias_sums);
  if (weight_sums == nullptr) return;
  gemm::multiply(gemm::row_major(weight_sums, logit_gradients.columns, hidden.columns),
                 gemm::transposed(logit_gradients), hidden, true);
}

}  // namespace rnntlab::head
