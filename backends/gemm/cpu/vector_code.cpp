// The build names the table RNNTLAB_VECTOR_CODE, and gives each copy of Eigen a namespace of its own.
#include <Eigen/Core>

#include <numbers>

#include "gemm/cpu/vector_code.hpp"

namespace rnntlab::gemm {
namespace {

template <int kOrder>
auto view_of(const CpuMatrix& matrix) {
  using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, kOrder>;
  return Eigen::Map<Matrix, Eigen::Unaligned, Eigen::OuterStride<>>(matrix.data, matrix.rows, matrix.columns,
                                                                    Eigen::OuterStride<>(matrix.stride));
}

void add_block_product(const CpuMatrix& result, const CpuMatrix& left, const CpuMatrix& right) {
  using Eigen::ColMajor;
  using Eigen::RowMajor;
  auto sums = view_of<RowMajor>(result);
  if (left.is_transposed) {
    sums.noalias() += view_of<ColMajor>(left) * view_of<RowMajor>(right);
  } else if (right.is_transposed) {
    sums.noalias() += view_of<RowMajor>(left) * view_of<ColMajor>(right);
  } else {
    sums.noalias() += view_of<RowMajor>(left) * view_of<RowMajor>(right);
  }
}

/// Takes whole vectors while it can, and then eight values at a time, since Eigen's own loop ends in single values.
template <class Function>
void transform(float* values, std::int64_t count, Function function) {
  const auto apply = [&]<int kSize>() {
    for (; count >= kSize; count -= kSize, values += kSize) {
      Eigen::Map<Eigen::Array<float, kSize, 1>> own(values);
      own = function(own);
    }
  };
  apply.template operator()<16>();
  apply.template operator()<8>();
  apply.template operator()<1>();
}

void apply_tanh(float* values, std::int64_t count) {
  transform(values, count, [](const auto& x) { return x.tanh().eval(); });
}

void apply_exp2(float* values, std::int64_t count) {
  // Subnormal results are slow, and Eigen's exp(-inf) is not 0.
  transform(values, count, [](const auto& x) {
    return (((x.max(-121.0F) * std::numbers::ln2_v<float>).exp() - 0x1p-120F).max(0.0F)).eval();
  });
}

}  // namespace

const VectorCode RNNTLAB_VECTOR_CODE{add_block_product, apply_tanh, apply_exp2};

}  // namespace rnntlab::gemm
