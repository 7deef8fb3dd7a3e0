// The recursion on a GPU. A block takes one utterance in one direction, and computes a diagonal in each step, with a
// barrier between steps. It usually does so as ring_column.cuh describes. A lattice that is too wide for that, or has
// too many or too long arcs, reads everything from the planes in global memory instead.
#include <algorithm>
#include <tuple>

#include "lattice/general/cuda/band_kernel.cuh"
#include "lattice/general/cuda/device.cuh"
#include "lattice/general/cuda/ring_column.cuh"

namespace rnntlab::transducer {
namespace {

/// With kKinds at 0 there is no ring. Without the bound of one block, the compiler saves registers by making a step's
/// loads wait for each other.
template <class Value, int kKinds>
__global__ void __launch_bounds__(kMaxRecursionThreads, 1)
    recursion_kernel(const __grid_constant__ Lattices lattices, int ring_rows) {
  cuda::admit_next_kernel();
  const bool betas = block_computes_betas(lattices);
  const Utterance utterance = utterance_of_block(lattices);
  bool has_nan = false;
  int step = 0;
  if constexpr (kKinds > 0) {
    if (RingColumn<kKinds>::takes(utterance)) {
      has_nan = RingColumn<kKinds>(lattices, utterance, betas, ring_rows).run();
      step = diagonals_of(utterance);
    }
  }
  for (; step < diagonals_of(utterance); ++step) {
    has_nan |= advance_diagonal<Value>(lattices, utterance, betas, step, threadIdx.x, blockDim.x);
    __syncthreads();
  }
  has_nan = __syncthreads_or(has_nan) != 0;
  if (betas && threadIdx.x == 0) keep_total<Value>(lattices, utterance, has_nan);
}

cuda::Grid recursion_grid(const Plan& plan, bool with_alphas) {
  const std::int64_t threads = cuda::rounded_up(plan.problem.columns, cuda::kWarpSize);
  return {plan.problem.utterances * (with_alphas ? 2 : 1),
          static_cast<int>(std::min<std::int64_t>(threads, kMaxRecursionThreads))};
}

template <class Value>
void recurse_in_planes(cuda::OnGpu device, const Plan& plan, bool with_alphas) {
  RNNTLAB_CUDA_CHECK(
      cuda::launch(recursion_kernel<Value, 0>, recursion_grid(plan, with_alphas), device.stream, plan, 0));
}

template <class Value>
void recurse_in_band(cuda::OnGpu device, const Plan& plan, bool with_alphas) {
  cuda::Grid grid{recursion_grid(plan, with_alphas).blocks, cuda::kWarpSize + kBandLinksAtOnce};
  auto kernel = wide_band_kernel<Value>;
  const auto take_if_it_fits = [&]<class Narrow>(Narrow) {
    constexpr int kBytes = 2 * sizeof(typename Narrow::Buffer);
    if (plan.batch.ranges.width > Narrow::kWidth || kBytes > cuda::current_gpu().dynamic_shared_bytes()) return false;
    kernel = narrow_band_kernel<Value, Narrow>;
    grid.shared_bytes = kBytes;
    return true;
  };
  std::apply(
      [&](auto... sums) { (take_if_it_fits(NarrowBand<Value, decltype(sums)::kNear, decltype(sums)::kFar>{}) || ...); },
      NarrowBandSums{});
  RNNTLAB_CUDA_CHECK(cuda::launch(kernel, grid.overlapping(), device.stream, plan));
}

/// With as many columns as the GPU's shared memory allows.
template <int kKinds>
void recurse_in_ring(cuda::OnGpu device, const Plan& plan, bool with_alphas) {
  const int ring_rows = plan.shape.longest_span() + 1;
  const int budget = cuda::current_gpu().dynamic_shared_bytes();
  cuda::Grid grid = recursion_grid(plan, with_alphas);
  while (grid.threads > 0 && RingColumn<kKinds>::shared_bytes(grid.threads, ring_rows) > budget)
    grid.threads -= cuda::kWarpSize;
  if (grid.threads == 0) return recurse_in_planes<Scaled>(device, plan, with_alphas);
  grid.shared_bytes = RingColumn<kKinds>::shared_bytes(grid.threads, ring_rows);
  RNNTLAB_CUDA_CHECK(cuda::launch(recursion_kernel<Scaled, kKinds>, grid, device.stream, plan, ring_rows));
}

}  // namespace

void recurse(cuda::OnGpu device, const Plan& plan, Scaled /*kind*/, bool with_alphas) {
  if (plan.batch.ranges.width > 0) return recurse_in_band<Scaled>(device, plan, with_alphas);
  if (plan.shape.count <= kFewArcKinds) return recurse_in_ring<kFewArcKinds>(device, plan, with_alphas);
  if (plan.shape.count <= kSeveralArcKinds) return recurse_in_ring<kSeveralArcKinds>(device, plan, with_alphas);
  recurse_in_planes<Scaled>(device, plan, with_alphas);
}

void recurse(cuda::OnGpu device, const Plan& plan, core::LogScore /*kind*/, bool with_alphas) {
  if (plan.batch.ranges.width > 0) return recurse_in_band<core::LogScore>(device, plan, with_alphas);
  recurse_in_planes<core::LogScore>(device, plan, with_alphas);
}

}  // namespace rnntlab::transducer
