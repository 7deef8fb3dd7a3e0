#include <climits>

#include <map>
#include <tuple>
#include "gpu/launch.cuh"

namespace rnntlab::cuda {
namespace {

/// With its static arrays, a kernel may use 48 kB without asking.
constexpr std::size_t kFreeSharedBytes = 40 << 10;

int resident_blocks_per_sm(const void* kernel, const Grid& grid) {
  thread_local std::map<std::tuple<int, const void*, std::size_t>, int> known;
  int& blocks = known[{current_device(), kernel, grid.shared_bytes}];
  if (blocks == 0)
    RNNTLAB_CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, grid.threads, grid.shared_bytes));
  return blocks;
}

}  // namespace

cudaError_t launch_untyped(const void* kernel, Grid grid, cudaStream_t stream, void** arguments) {
  const Gpu& gpu = current_gpu();
  grid.overlaps_previous = grid.overlaps_previous && gpu.overlaps_launches();
  if (DryRun::active != nullptr) {
    DryRun::active->launches.push_back(grid);
    return cudaSuccess;
  }
  // The driver would not notice a launch that breaks only an imposed limit.
  if (grid.blocks > INT_MAX || grid.cluster_blocks > gpu.cluster_blocks ||
      grid.shared_bytes > static_cast<std::size_t>(gpu.dynamic_shared_bytes())) {
    return cudaErrorInvalidConfiguration;
  }
  if (grid.shared_bytes > kFreeSharedBytes) {
    // Always the whole budget: the limit belongs to the kernel, and another thread may be launching it too.
    RNNTLAB_CUDA_CHECK(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, gpu.dynamic_shared_bytes()));
  }
  if (grid.is_cooperative)
    grid.blocks = std::min<std::int64_t>(grid.blocks, gpu.multiprocessors * resident_blocks_per_sm(kernel, grid));
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.cluster_blocks));
  config.blockDim = dim3(static_cast<unsigned>(grid.threads));
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  cudaLaunchAttribute attributes[3]{};
  config.attrs = attributes;
  if (grid.is_cooperative) {
    attributes[config.numAttrs].id = cudaLaunchAttributeCooperative;
    attributes[config.numAttrs++].val.cooperative = 1;
  }
  if (grid.overlaps_previous) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster_blocks > 1) {
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {1, config.gridDim.y, 1};
  }
  return cudaLaunchKernelExC(&config, kernel, arguments);
}

}  // namespace rnntlab::cuda
