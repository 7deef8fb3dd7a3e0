// The simple loss's matrix products on a GPU. They are small, and need all of float32's precision, so they use no
// tensor cores. A block computes a tile of results, and each of its threads a patch of 4 by 4.
#include "gpu/ptx/memory.cuh"
#include "lattice/general/cuda/device.cuh"
#include "ops/simple/passes.hpp"

namespace rnntlab::simple {
namespace {

/// A tile's short side lies along the lattice's columns, which are few. For the am's gradient it lies along the frames.
constexpr int kLongSide = 64;
constexpr int kShortSide = 32;
constexpr int kPatchSide = 4;
constexpr int kProductThreads = kLongSide * kShortSide / (kPatchSide * kPatchSide);
constexpr int kProductBlocksPerSm = 4;
/// Terms are summed in float32 in runs of this many, and the runs in float64. A float32 sum that has met its largest
/// term would drop the small ones after it, always in the same direction.
constexpr int kRunTerms = 16;

/// One thread's share in bringing an operand's runs to shared memory. The operand is indexed by (side, term). Adjacent
/// threads take whichever elements are adjacent in memory, which are a side's terms if kByTerms.
template <int kSide, bool kByTerms>
class PanelLoader {
 public:
  /// One run, by term and then by side. The padding spreads a side's terms over the banks.
  struct alignas(16) Panel {
    float at[kRunTerms][kSide + kPatchSide];
  };

  __device__ PanelLoader(const Product::Matrix& operand, std::int64_t n, int first_side, int sides, int terms)
      : next_(&operand.at(n, first_side + side(0), term(0))),
        load_stride_(kByTerms ? std::int64_t{operand.row_stride} * kSidesAtOnce
                              : std::int64_t{operand.column_stride} * kTermsAtOnce),
        run_stride_(std::int64_t{operand.column_stride} * kRunTerms),
        sides_left_(sides - first_side),
        terms_left_(terms) {}

  /// For each run in turn. Past the last term it gives zeros.
  __device__ __forceinline__ void fetch() {
    const float* element = next_;
#pragma unroll
    for (int i = 0; i < kLoads; ++i, element += load_stride_)
      fetched_[i] = side(i) < sides_left_ && term(i) < terms_left_ ? *element : 0.0F;
    next_ += run_stride_;
    terms_left_ -= kRunTerms;
  }

  __device__ __forceinline__ void store(Panel& panel) const {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) panel.at[term(i)][side(i)] = fetched_[i];
  }

 private:
  static constexpr int kLoads = kRunTerms * kSide / kProductThreads;
  static constexpr int kSidesAtOnce = kProductThreads / kRunTerms;
  static constexpr int kTermsAtOnce = kProductThreads / kSide;

  __device__ static int term(int i) {
    return static_cast<int>(kByTerms ? threadIdx.x % kRunTerms : threadIdx.x / kSide + i * kTermsAtOnce);
  }
  __device__ static int side(int i) {
    return static_cast<int>(kByTerms ? threadIdx.x / kRunTerms + i * kSidesAtOnce : threadIdx.x % kSide);
  }

  const float* next_;
  std::int64_t load_stride_;
  std::int64_t run_stride_;
  int sides_left_;
  int terms_left_;
  float fetched_[kLoads];
};

/// A product, cut into tiles of kRows by kColumns. It is right for any strides, and fastest for those that the two
/// flags describe.
template <int kRows, int kColumns, bool kLeftByTerms, bool kRightByTerms>
class TiledProduct {
 public:
  TiledProduct(const Problem& problem, const Product& whole, bool is_wanted = true)
      : product(whole), right_(whole.right.transposed()) {
    const Utterance padded{
        0, static_cast<int>(problem.lattice.frames), static_cast<int>(problem.lattice.columns), 0, 0, 0, 0};
    tiles_down_ = cuda::ceil_div(product.size(product.rows, padded), kRows);
    tiles_across_ = cuda::ceil_div(product.size(product.columns, padded), kColumns);
    tiles = is_wanted ? problem.lattice.utterances * tiles_down_ * tiles_across_ : 0;
  }

  /// For the whole block.
  __device__ __forceinline__ void compute(unsigned tile) const;

  Product product;
  std::int64_t tiles;

 private:
  Product::Matrix right_;  ///< The right operand, transposed.
  int tiles_down_;
  int tiles_across_;
};

template <int kRows, int kColumns, bool kLeftByTerms, bool kRightByTerms>
__device__ __forceinline__ void TiledProduct<kRows, kColumns, kLeftByTerms, kRightByTerms>::compute(
    unsigned tile) const {
  using Left = PanelLoader<kRows, kLeftByTerms>;
  using Right = PanelLoader<kColumns, kRightByTerms>;
  // With two of each, one barrier for each run is enough.
  __shared__ typename Left::Panel left_panels[2];
  __shared__ typename Right::Panel right_panels[2];
  const unsigned tile_row = tile / tiles_across_;
  const Utterance utterance = product.batch.utterance(tile_row / tiles_down_);
  const int first_row = static_cast<int>(tile_row % tiles_down_) * kRows;
  const int first_column = static_cast<int>(tile % tiles_across_) * kColumns;
  const int rows = product.size(product.rows, utterance);
  const int columns = product.size(product.columns, utterance);
  const int terms = product.size(product.terms, utterance);
  if (first_row >= rows || first_column >= columns) return;

  Left left_loader(product.left, utterance.index, first_row, rows, terms);
  Right right_loader(right_, utterance.index, first_column, columns, terms);
  const int patch_row = static_cast<int>(threadIdx.x) / (kColumns / kPatchSide) * kPatchSide;
  const int patch_column = static_cast<int>(threadIdx.x) % (kColumns / kPatchSide) * kPatchSide;
  double sums[kPatchSide * kPatchSide] = {};
  left_loader.fetch();
  right_loader.fetch();
  for (int first_term = 0, turn = 0; first_term < terms; first_term += kRunTerms, turn ^= 1) {
    left_loader.store(left_panels[turn]);
    right_loader.store(right_panels[turn]);
    left_loader.fetch();
    right_loader.fetch();
    __syncthreads();
    float run[kPatchSide * kPatchSide] = {};
#pragma unroll
    for (int k = 0; k < kRunTerms; ++k) {
      const auto lefts = cuda::load_whole<cuda::Vector<float>>(&left_panels[turn].at[k][patch_row]);
      const auto rights = cuda::load_whole<cuda::Vector<float>>(&right_panels[turn].at[k][patch_column]);
#pragma unroll
      for (int i = 0; i < kPatchSide * kPatchSide; ++i)
        run[i] = fmaf(lefts.at[i / kPatchSide], rights.at[i % kPatchSide], run[i]);
    }
#pragma unroll
    for (int i = 0; i < kPatchSide * kPatchSide; ++i) sums[i] += run[i];
  }
#pragma unroll
  for (int i = 0; i < kPatchSide * kPatchSide; ++i) {
    const int row = first_row + patch_row + i / kPatchSide;
    const int column = first_column + patch_column + i % kPatchSide;
    if (row < rows && column < columns) product.result.at(utterance.index, row, column) = static_cast<float>(sums[i]);
  }
}

using NodeSums = TiledProduct<kLongSide, kShortSide, true, true>;
using AmSums = TiledProduct<kShortSide, kLongSide, true, false>;
using LmSums = TiledProduct<kShortSide, kLongSide, false, false>;

__global__ void __launch_bounds__(kProductThreads, kProductBlocksPerSm)
    forward_product_kernel(const __grid_constant__ NodeSums sums) {
  cuda::follow_previous_kernel();
  sums.compute(blockIdx.x);
}

/// The lm's tiles are few and long. They come first, and the am's short ones fill the gaps between them.
__global__ void __launch_bounds__(kProductThreads, kProductBlocksPerSm)
    backward_products_kernel(const __grid_constant__ AmSums am, const __grid_constant__ LmSums lm) {
  cuda::follow_previous_kernel();
  blockIdx.x < lm.tiles ? lm.compute(blockIdx.x) : am.compute(blockIdx.x - static_cast<unsigned>(lm.tiles));
}

}  // namespace

void multiply(cuda::OnGpu device, const Problem& problem, const Product& product) {
  const NodeSums sums(problem, product);
  const cuda::Grid grid{sums.tiles, kProductThreads};
  RNNTLAB_CUDA_CHECK(cuda::launch(forward_product_kernel, grid.overlapping(), device.stream, sums));
}

void multiply(cuda::OnGpu device, const Problem& problem, const Product& of_am, const Product& of_lm) {
  const AmSums am(problem, of_am, problem.am_gradient != nullptr);
  const LmSums lm(problem, of_lm, problem.lm_gradient != nullptr);
  const cuda::Grid grid{am.tiles + lm.tiles, kProductThreads};
  RNNTLAB_CUDA_CHECK(cuda::launch(backward_products_kernel, grid.overlapping(), device.stream, am, lm));
}

void run_on_gpu(const Problem& problem, api::Pass pass) {
  run_pass(cuda::OnGpu{cuda::stream_of(problem.lattice)}, problem, pass);
}

}  // namespace rnntlab::simple
