// The pass that reads each live row of logits whole, and keeps only the normaliser of its tokens.
#include <algorithm>

#include "lattice/general/cuda/device.cuh"
#include "lattice/general/cuda/tuning.hpp"
#include "rows/row_sums.cuh"

namespace rnntlab::transducer {
namespace {

using cuda::kNormaliserThreads;

/// With HAT the blank is left out, so the classes on each side of it are summed apart.
template <int kLanes, class Element>
__device__ __forceinline__ core::Normaliser normalise_row(const Element* logits, const RowIndex& batch, bool hat) {
  cuda::RowSum whole;
#pragma unroll 1
  for (int side = 0; side < (hat ? 2 : 1); ++side) {
    const int begin = side == 0 ? 0 : batch.blank() + 1;
    const int end = hat && side == 0 ? batch.blank() : batch.tokens();
    cuda::RowSum part = cuda::sum_shared_row<kLanes>(logits + begin, end - begin);
    if (side == 1) {
      whole.raise_to(fmaxf(whole.maximum, part.maximum));
      part.raise_to(whole.maximum);
    }
    whole = {part.maximum, whole.sum + part.sum};
  }
  return core::make_normaliser(whole.maximum, whole.sum);
}

/// Finding a row's node takes two long divisions, so one thread does it for each row, and kLanes threads sum the row.
template <class Element, int kLanes>
__global__ void __launch_bounds__(kNormaliserThreads)
    normalise_tokens_kernel(RowIndex batch, const Element* scores, core::Normaliser* normalisers, int rows_per_block,
                            bool hat) {
  __shared__ bool live[kNormaliserThreads];
  cuda::admit_next_kernel();
  const std::int64_t first_row = std::int64_t{blockIdx.x} * rows_per_block;
  const int rows = static_cast<int>(core::smaller<std::int64_t>(rows_per_block, batch.cells() - first_row));
  live[threadIdx.x] = static_cast<int>(threadIdx.x) < rows && batch.locate(first_row + threadIdx.x).live;
  __syncthreads();
  for (int row = threadIdx.x / kLanes; row < rows; row += kNormaliserThreads / kLanes) {
    if (!live[row]) continue;
    const core::Normaliser normaliser =
        normalise_row<kLanes>(scores + (first_row + row) * batch.row_width(), batch, hat);
    if (threadIdx.x % kLanes == 0) normalisers[first_row + row] = normaliser;
  }
}

}  // namespace

void normalise_tokens(cuda::OnGpu device, const Plan& plan) {
  device.with_element(plan.problem.element_type, [&]<class Element>(Element) {
    const std::int64_t row_bytes = plan.batch.row_width() * sizeof(Element);
    const bool is_short = row_bytes < kShortRowBytes;
    const int rows_at_once = kNormaliserThreads / (is_short ? kShortRowLanes : cuda::kWarpSize);
    const std::int64_t turns = cuda::ceil_div<std::int64_t>(cuda::kNormaliserBlockBytes, rows_at_once * row_bytes);
    const auto rows = static_cast<int>(std::min<std::int64_t>(turns * rows_at_once, kNormaliserThreads));
    const auto kernel =
        is_short ? normalise_tokens_kernel<Element, kShortRowLanes> : normalise_tokens_kernel<Element, cuda::kWarpSize>;
    RNNTLAB_CUDA_CHECK(cuda::launch(kernel, {cuda::ceil_div(plan.batch.cells(), rows), kNormaliserThreads},
                                    device.stream, plan.batch, static_cast<const Element*>(plan.problem.scores),
                                    plan.workspace.normalisers, rows, plan.shape.hat));
  });
}

}  // namespace rnntlab::transducer
