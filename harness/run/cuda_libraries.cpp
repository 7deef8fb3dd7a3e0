#include "harness/run/cuda_libraries.hpp"

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <array>

#include "gpu/check.hpp"

// The functions and numbers below are those of cuda.h, cublas_api.h and nvml.h, whose headers need not be installed.
// Each handle is a pointer, each enumeration is an int, and each function returns 0 for success.
namespace rnntlab::harness {
namespace {

/// Null if the library or the function is missing.
template <class Function>
Function* optional_function(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(handle, name));
}

struct Cublas {
  using Gemm = int(void* handle, int transpose_a, int transpose_b, int m, int n, int k, const void* alpha,
                   const void* a, cudaDataType a_type, int a_stride, const void* b, cudaDataType b_type, int b_stride,
                   const void* beta, void* c, cudaDataType c_type, int c_stride, int compute_type, int algorithm);
  static constexpr int kAsItIs = 0;
  static constexpr int kTransposed = 1;
  static constexpr int kComputeFloat32 = 68;
  static constexpr int kComputeTf32 = 77;
  static constexpr int kDefaultAlgorithm = -1;

  Cublas() {
    const std::string name = "libcublas.so." + std::to_string(CUDART_VERSION / 1000);
    for (const std::string& library : {name, "/usr/local/cuda/lib64/" + name}) {
      auto* create = optional_function<int(void**)>(library, "cublasCreate_v2");
      if (create == nullptr || create(&handle) != 0) continue;
      gemm = optional_function<Gemm>(library, "cublasGemmEx");
      return;
    }
  }

  void* handle = nullptr;
  Gemm* gemm = nullptr;
};

/// The driver's calls that take a whole context in place of a stream.
bool call_on_context(const char* name, void* event) {
  static auto* const current = optional_function<int(void**)>("libcuda.so.1", "cuCtxGetCurrent");
  auto* const function = optional_function<int(void*, void*)>("libcuda.so.1", name);
  void* context = nullptr;
  return current != nullptr && function != nullptr && current(&context) == 0 && function(context, event) == 0;
}

struct Nvml {
  using Reasons = int(void* device, unsigned long long* reasons);

  Nvml() {
    const std::string library = "libnvidia-ml.so.1";
    auto* initialise = optional_function<int()>(library, "nvmlInit_v2");
    auto* find = optional_function<int(const char*, void**)>(library, "nvmlDeviceGetHandleByPciBusId_v2");
    // CUDA and NVML may number the GPUs differently, and agree on their places on the bus.
    std::array<char, 32> bus{};
    int index = 0;
    RNNTLAB_CUDA_CHECK(cudaGetDevice(&index));
    if (cudaDeviceGetPCIBusId(bus.data(), bus.size(), index) != cudaSuccess) {
      static_cast<void>(cudaGetLastError());
      return;
    }
    if (initialise == nullptr || find == nullptr || initialise() != 0 || find(bus.data(), &device) != 0) return;
    reasons = optional_function<Reasons>(library, "nvmlDeviceGetCurrentClocksEventReasons");
    if (reasons == nullptr) reasons = optional_function<Reasons>(library, "nvmlDeviceGetCurrentClocksThrottleReasons");
  }

  void* device = nullptr;
  Reasons* reasons = nullptr;
};

}  // namespace

bool multiply_with_cublas(const SquareProduct& product) {
  static const Cublas cublas;
  const float one = 1;
  const float zero = 0;
  const int side = product.side;
  const cudaDataType type = product.type == ElementType::kFloat32   ? CUDA_R_32F
                            : product.type == ElementType::kFloat16 ? CUDA_R_16F
                                                                    : CUDA_R_16BF;
  const int compute_type = product.allows_tf32 ? Cublas::kComputeTf32 : Cublas::kComputeFloat32;
  if (cublas.gemm != nullptr && cublas.gemm(cublas.handle, Cublas::kTransposed, Cublas::kAsItIs, side, side, side, &one,
                                            product.left, type, side, product.right, type, side, &zero, product.result,
                                            type, side, compute_type, Cublas::kDefaultAlgorithm) == 0) {
    return true;
  }
  static_cast<void>(cudaGetLastError());
  return false;
}

std::vector<std::string> throttle_reasons_from_nvml() {
  // The other bits stand for an idle GPU and for clocks that someone has set, which do not disturb a sample.
  constexpr std::array<std::pair<unsigned long long, const char*>, 3> kCauses{
      {{0x4 | 0x80, "power"}, {0x20 | 0x40, "heat"}, {0x8, "hardware slowdown"}}};
  static const Nvml nvml;
  unsigned long long bits = 0;
  std::vector<std::string> names;
  if (nvml.reasons == nullptr || nvml.reasons(nvml.device, &bits) != 0) return names;
  for (const auto& [mask, name] : kCauses) {
    if ((bits & mask) != 0) names.emplace_back(name);
  }
  return names;
}

void hold_every_stream_until(void* event) { call_on_context("cuCtxWaitEvent", event); }
bool record_after_every_stream(void* event) { return call_on_context("cuCtxRecordEvent", event); }

}  // namespace rnntlab::harness
