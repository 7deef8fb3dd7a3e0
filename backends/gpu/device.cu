#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "gpu/device.hpp"
#include "gpu/launch.cuh"
#include "gpu/tuning/constants.hpp"

namespace rnntlab::cuda {
namespace {

constexpr int kOldestArchitecture = 75;

/// It is compiled for the same architectures as every other kernel, so what the driver says of it holds for them.
__global__ void probe_kernel() {}

int code_architecture() {
  const int architecture =
      device_attribute(cudaDevAttrComputeCapabilityMajor) * 10 + device_attribute(cudaDevAttrComputeCapabilityMinor);
  const std::string gpu = "the GPU is sm_" + std::to_string(architecture);
  if (architecture < kOldestArchitecture) throw std::runtime_error(gpu + "; sm_75 or later is needed");
  cudaFuncAttributes compiled{};
  const cudaError_t code = cudaFuncGetAttributes(&compiled, probe_kernel);
  if (code == cudaErrorNoKernelImageForDevice || code == cudaErrorInvalidDeviceFunction ||
      code == cudaErrorUnsupportedPtxVersion || code == cudaErrorJitCompilationDisabled) {
    static_cast<void>(cudaGetLastError());
    throw std::runtime_error(gpu + ", and this build has no code that its driver can run (" + cudaGetErrorString(code) +
                             "); build with CUDAARCHS=" + std::to_string(architecture));
  }
  RNNTLAB_CUDA_CHECK(code);
  return compiled.ptxVersion;
}

/// For blocks that each take a whole SM. A small GPU or a MIG slice allows fewer than the usual eight.
int most_cluster_blocks(const Gpu& gpu) {
  if (!RNNTLAB_CAN_LAUNCH_FOR_SM90 || gpu.code_architecture < 90 || device_attribute(cudaDevAttrClusterLaunch) == 0) {
    return 1;
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(kMaxClusterBlocks);
  config.blockDim = dim3(kWarpSize);
  config.dynamicSmemBytes = gpu.dynamic_shared_bytes();
  RNNTLAB_CUDA_CHECK(
      cudaFuncSetAttribute(probe_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, gpu.dynamic_shared_bytes()));
  int blocks = 1;
  RNNTLAB_CUDA_CHECK(cudaOccupancyMaxPotentialClusterSize(&blocks, probe_kernel, &config));
  return std::max(blocks, 1);
}

Gpu describe() {
  Gpu gpu;
  gpu.code_architecture = code_architecture();
  gpu.multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount);
  gpu.shared_bytes_per_block = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  gpu.shared_bytes_per_multiprocessor = device_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  gpu.cluster_blocks = most_cluster_blocks(gpu);
  gpu.has_memory_pools = device_attribute(cudaDevAttrMemoryPoolsSupported) != 0;
  RNNTLAB_CUDA_CHECK(cudaDriverGetVersion(&gpu.driver_version));
  // The runtime that is linked in must know a feature as well as the driver.
  gpu.driver_version = std::min(gpu.driver_version, CUDART_VERSION);
  const char* limits = std::getenv(kLimitsVariable);
  return limits == nullptr ? gpu : limited(gpu, limits);
}

}  // namespace

int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  RNNTLAB_CUDA_CHECK(cudaDeviceGetAttribute(&value, attribute, current_device()));
  return value;
}

const Gpu& current_gpu() {
  if (DryRun::active != nullptr) return DryRun::active->gpu;
  static std::mutex mutex;
  static std::map<int, Gpu> described;
  const int device = current_device();
  const std::lock_guard lock(mutex);
  const auto known = described.find(device);
  return known != described.end() ? known->second : described.emplace(device, describe()).first->second;
}

Status device_availability() {
  int count = 0;
  if (const cudaError_t code = DryRun::active != nullptr ? cudaSuccess : cudaGetDeviceCount(&count);
      code != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    int driver = 0;
    const bool has_driver = cudaDriverGetVersion(&driver) == cudaSuccess && driver > 0;
    return {StatusCode::kUnavailable, has_driver ? cudaGetErrorString(code) : "no NVIDIA driver is installed"};
  }
  try {
    current_gpu();
    return {};
  } catch (const std::exception& error) {
    return {StatusCode::kUnavailable, error.what()};
  }
}

}  // namespace rnntlab::cuda
