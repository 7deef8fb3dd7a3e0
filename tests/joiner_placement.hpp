#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <string>
#include <vector>

#include "harness/run/device.hpp"
#include "tests/joiner_cases.hpp"

namespace rnntlab::tests::joining {

/// kPortable is the GPU without its wgmma kernels.
enum class Target { kCpu, kCuda, kPortable };

/// A case in the memory of a device. Outputs and the workspace start as NaN, and every buffer has guard bytes on both
/// sides, which must be intact when it is destroyed.
class Placement {
 public:
  /// Each tensor starts `shift` elements past an aligned address.
  Placement(const Case& input, Target target, int shift = 0);
  ~Placement();
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;

  /// Tests may change it between runs.
  joiner::Problem problem;

  Placement& run(api::Pass pass = api::Pass::kBoth);

  Outputs outputs() const;
  std::vector<UtteranceStatus> statuses() const;
  joiner::CellCounts counts() const;
  void set_seed(std::uint64_t seed) const;

 private:
  struct Buffer {
    harness::Memory memory;
    std::size_t offset;
    std::size_t bytes;
  };

  DeviceKind device() const { return target_ == Target::kCpu ? DeviceKind::kCpu : DeviceKind::kCuda; }
  void* allocate(std::size_t bytes, std::size_t alignment, const void* contents = nullptr);
  void* place(const std::vector<float>& values, ElementType type);
  void copy(void* target, const void* source, std::size_t bytes) const;
  std::vector<double> read(const void* tensor, std::int64_t count, ElementType type) const;

  Target target_;
  int shift_;
  std::vector<Buffer> buffers_;
};

Outputs outputs_of(const Case& input, Target target);

/// The norm of the error, as a share of the expected norm.
double relative_error(const std::vector<double>& actual, const std::vector<double>& expected);

/// The unit roundoff of the operands of a problem's products.
double operand_roundoff(const joiner::Problem& problem);

/// Checks costs and gradients against the reference, and that padding has a gradient of exactly 0.
void expect_close(const Case& input, const Outputs& actual, const Outputs& expected);

/// Runs on each target, and skips those that this machine lacks.
class OnEachTarget : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  static void expect_matches_reference(const Case& input) {
    expect_close(input, outputs_of(input, GetParam()), expected_outputs(input));
  }
};

std::string target_name(const testing::TestParamInfo<Target>& info);

#define RUN_ON_EACH_TARGET(suite) \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values(Target::kCpu, Target::kCuda, Target::kPortable), target_name)

}  // namespace rnntlab::tests::joining
