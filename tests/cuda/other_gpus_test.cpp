// The launches that the CUDA backends would make on GPUs that this machine does not have.
#include "api/registry.hpp"
#include "benchmarks/suites.hpp"
#include "gpu/dry_run.hpp"
#include "harness/cases/case_call.hpp"
#include "harness/cases/op.hpp"
#include "harness/text.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using cuda::Gpu;

constexpr Gpu kH100{90, 132, 227 << 10, 228 << 10, 8, 13000, true};

// The figures are those of the CUDA programming guide's table of compute capabilities.
const std::map<std::string, Gpu> kGpus{
    {"T4", {75, 40, 64 << 10, 64 << 10, 1, 12000, true}},
    {"A100", {80, 108, 163 << 10, 164 << 10, 1, 12020, true}},
    {"A10", {80, 72, 99 << 10, 100 << 10, 1, 12040, true}},
    {"H100", kH100},
    {"H100_old_driver", {90, 132, 227 << 10, 228 << 10, 8, 12020, true}},
    {"H100_MIG_slice", {90, 16, 227 << 10, 228 << 10, 2, 12040, false}},
    {"RTX_5090", {90, 170, 99 << 10, 100 << 10, 8, 12080, true}},
    {"B200", {90, 148, 227 << 10, 228 << 10, 8, 12080, true}},
    {"the_least_allowed", {75, 1, 48 << 10, 48 << 10, 1, 12000, false}},
};

/// A loss, its costs alone and an alignment. The buffers are never touched, so one address serves for all.
std::vector<cuda::Grid> launches_of(const Gpu& gpu, const api::Kernel& backend, const std::string& layout,
                                    const harness::CaseSpec& spec) {
  alignas(16) static float memory[8];
  if (&spec.op->description() != backend.info().operation) return {};
  api::Call call = harness::describe_call(spec, layout);
  if (harness::is_packed(call)) {
    call.set_size("packed_cells", spec.utterances * spec.frames * spec.columns);
    call.set_size("packed_labels", spec.utterances * (spec.columns - 1));
  }
  if (!backend.supports(call).ok()) return {};
  const std::vector<api::TensorInfo>& tensors = call.operation().tensors;
  for (std::size_t i = 0; i < tensors.size(); ++i) call.tensor_at(i).data = call.rank(i) > 0 ? memory : nullptr;
  if (!backend.info().has(kWeights)) call.tensor("weights").data = nullptr;
  call.workspace = memory;
  call.workspace_bytes = SIZE_MAX;
  const cuda::DryRun dry_run(gpu);
  EXPECT_EQ(backend.run(call).message, "");
  if (backend.info().has(kAligns)) {
    EXPECT_EQ(backend.run(call, api::Pass::kAlign).message, "");
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].gradient != api::Gradient::kNone) call.tensor_at(i).gradient = memory + 4;
  }
  EXPECT_EQ(backend.run(call).message, "");
  return dry_run.launches;
}

const std::vector<harness::CaseSpec>& cases_of_every_suite() {
  static const std::vector<harness::CaseSpec> cases = [] {
    std::vector<harness::Sweep> sweeps{
        {"", "", {{"V", {"1", "2", "3", "4", "5"}}, {"U", {"1"}}, {"T", {"9000"}}, {"dtype", {"f32", "f16", "bf16"}}}}};
    for (const std::string& name : harness::split(benchmarks::suite_names(), ',')) {
      for (harness::Sweep& sweep : benchmarks::load_suite(name)) sweeps.push_back(std::move(sweep));
    }
    return harness::expand(sweeps);
  }();
  return cases;
}

testing::AssertionResult fits(const cuda::Grid& grid, const Gpu& gpu) {
  if (grid.blocks >= 1 && grid.blocks <= INT_MAX && grid.threads >= 1 && grid.threads <= 1024 &&
      grid.shared_bytes + Gpu::kStaticSharedBytes <= static_cast<std::size_t>(gpu.shared_bytes_per_block) &&
      grid.cluster_blocks <= gpu.cluster_blocks &&
      (!grid.overlaps_previous || (gpu.code_architecture >= 90 && gpu.driver_version >= 12030))) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << grid.blocks << " x " << grid.cluster_blocks << " blocks of " << grid.threads
                                     << " threads, with " << grid.shared_bytes << " shared bytes";
}

TEST(OtherGpus, NoCaseOfAnySuiteAsksForMoreThanTheGpuHas) {
  for (const auto& [name, gpu] : kGpus) {
    std::map<std::string, int> launches;
    int widest_cluster = 0;
    for (const api::Kernel* backend : api::kernels()) {
      if (backend->info().device != DeviceKind::kCuda) continue;
      for (const harness::CaseSpec& spec : cases_of_every_suite()) {
        for (const std::string& layout : backend->info().layouts) {
          for (const cuda::Grid& grid : launches_of(gpu, *backend, layout, spec)) {
            ASSERT_TRUE(fits(grid, gpu)) << name << ": " << backend->info().name << " " << case_flags(spec);
            widest_cluster = std::max(widest_cluster, grid.cluster_blocks);
            ++launches[backend->info().operation->name];
          }
        }
      }
    }
    for (const api::OperationInfo* operation : api::operations()) {
      EXPECT_GT(launches[operation->name], 100) << name << ": " << operation->name;
    }
    EXPECT_EQ(widest_cluster, gpu.cluster_blocks) << name;
  }
}

TEST(GpuLimits, LowerEachFigureAndRaiseNone) {
  const Gpu held = limited(kH100, "shared_kb=64,multiprocessors=40,cluster_blocks=1,driver=12000,memory_pools=0");
  EXPECT_EQ(std::tuple(held.shared_bytes_per_block, held.multiprocessors, held.cluster_blocks, held.has_memory_pools),
            std::tuple(65536, 40, 1, false));
  EXPECT_FALSE(held.overlaps_launches());
  EXPECT_EQ(limited(kH100, "shared_kb=2000000000").shared_bytes_per_block, kH100.shared_bytes_per_block);
  for (const char* bad : {"shared_kb=16", "shared_kb", "shared=64", "multiprocessors=4x", "cluster_blocks=0"}) {
    EXPECT_THROW(limited(kH100, bad), std::invalid_argument) << bad;
  }
}

using LimitedGpu = InFolder;

TEST_F(LimitedGpu, PassesAsASmallerOne) {
  SKIP_UNLESS_AVAILABLE("cuda-dense");
  const std::string library = harness::shell_quoted((build_folder() / "lib/libwarp_rnnt.so").string());
  for (const char* limits : {"shared_kb=48,cluster_blocks=1,memory_pools=0", "cluster_blocks=2,driver=12000"}) {
    const Exit exit = rnntlab("verify --require-gpu --backend 'cuda-*,warp_rnnt*' --load " + library +
                                  " --op rnnt,ctc -N 2 -T 300 -U 3,290 -V 2 --dtype f32,f16",
                              fmt::format("{}={}", cuda::kLimitsVariable, limits));
    EXPECT_EQ(exit.status, 0) << limits << exit.output;
  }
}

}  // namespace
}  // namespace rnntlab::tests
