// Stands in for the wgmma kernels in a build that does not target sm_90.
#include <stdexcept>

#include "ops/joiner/cuda/kernels.hpp"

namespace rnntlab::joiner::cuda {

bool can_run_wgmma(const rnntlab::cuda::Gpu& /*gpu*/) { return false; }

void multiply_with_wgmma(const Call& /*call*/, Stage /*stage*/, Chunk /*chunk*/) {
  throw std::logic_error("built without the wgmma kernels");
}

}  // namespace rnntlab::joiner::cuda
