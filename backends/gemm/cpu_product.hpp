#pragma once

#include <Eigen/Core>
#include <algorithm>

#include "gpu/tuning/products.hpp"

namespace rnntlab::gemm {

using CpuMatrix = Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

/// result += left * right. One thread computes each block of the result, so the number of threads cannot change it.
template <class Left, class Right>
void add_product(CpuMatrix result, const Left& left, const Right& right) {
  const auto extent = [](Eigen::Index first, Eigen::Index end) {
    return std::min<Eigen::Index>(kCpuBlock, end - first);
  };
#pragma omp parallel for collapse(2) schedule(dynamic) if (result.size() > kCpuBlock * kCpuBlock)
  for (Eigen::Index i = 0; i < result.rows(); i += kCpuBlock) {
    for (Eigen::Index j = 0; j < result.cols(); j += kCpuBlock) {
      const Eigen::Index rows = extent(i, result.rows());
      const Eigen::Index columns = extent(j, result.cols());
      for (Eigen::Index k = 0; k < left.cols(); k += kCpuBlock) {
        const Eigen::Index terms = extent(k, left.cols());
        result.block(i, j, rows, columns).noalias() +=
            left.block(i, k, rows, terms) * right.block(k, j, terms, columns);
      }
    }
  }
}

}  // namespace rnntlab::gemm
