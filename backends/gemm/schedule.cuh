#pragma once

#include "gemm/product.cuh"
#include "gpu/tuning/products.hpp"

// Which block takes which tiles.
namespace rnntlab::gemm {

/// Stands in for the second product of a kernel that has only one.
struct NoProduct {};

/// This block's items of two products.
///
/// The longer items are dealt first, in turn. That may leave some blocks an item short. Those blocks first take enough
/// of the shorter items to catch up, and the rest are dealt to all in turn.
class TwoLists {
 public:
  bool is_short = false;
  int item = blockIdx.x;

  __device__ TwoLists(int long_items, int long_cost, int short_items, int short_cost)
      : long_items_(long_items),
        short_items_(short_items),
        busier_(long_items % gridDim.x),
        catching_up_(busier_ == 0
                         ? 0
                         : static_cast<int>(min(std::int64_t{short_items},
                                                std::int64_t{idler()} * ((long_cost + short_cost / 2) / short_cost)))) {
    if (item >= long_items_) begin_short_items();
  }

  __device__ bool is_done() const { return is_short && item >= short_items_; }

  __device__ void advance() {
    if (is_short && item < catching_up_) {
      item = item + idler() < catching_up_ ? item + idler() : first_shared();
      return;
    }
    item += gridDim.x;
    if (!is_short && item >= long_items_) begin_short_items();
  }

 private:
  __device__ int idler() const { return gridDim.x - busier_; }
  __device__ int first_shared() const { return catching_up_ + gridDim.x - 1 - blockIdx.x; }
  __device__ void begin_short_items() {
    const int among_idler = static_cast<int>(blockIdx.x) - busier_;
    is_short = true;
    item = among_idler >= 0 && among_idler < catching_up_ ? among_idler : first_shared();
  }

  int long_items_;
  int short_items_;
  int busier_;
  int catching_up_;
};

/// Calls `visit(product, tile)` for each of this block's items of one or two products.
template <int kStack, class First, class Second, class Visit>
__device__ __forceinline__ void for_each_item(const First& first, const Second& second, Visit visit) {
  const auto take = [&](const auto& product, int item) {
    const Tile tile = product.tiling().template tile<kStack>(item);
    if (tile.first_step < tile.end_step) visit(product, tile);
  };
  const Tiling of_first = first.tiling();
  if constexpr (std::is_same_v<Second, NoProduct>) {
    for (int item = blockIdx.x; item < of_first.items<kStack>(); item += gridDim.x) take(first, item);
  } else {
    const auto cost = [](const Tiling& tiling) { return tiling.steps / tiling.splits + kTileOverheadSteps; };
    const bool first_is_short = cost(of_first) < cost(second.tiling());
    const Tiling longer = first_is_short ? second.tiling() : of_first;
    const Tiling shorter = first_is_short ? of_first : second.tiling();
    for (TwoLists own(longer.items<kStack>(), cost(longer), shorter.items<kStack>(), cost(shorter)); !own.is_done();
         own.advance()) {
      own.is_short == first_is_short ? take(first, own.item) : take(second, own.item);
    }
  }
}

}  // namespace rnntlab::gemm
