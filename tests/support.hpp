#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "api/registry.hpp"
#include "harness/cases/batch.hpp"
#include "harness/cases/npy.hpp"
#include "harness/files.hpp"
#include "harness/results/run.hpp"

namespace rnntlab::tests {

/// Found from this program's own place, so that a build folder can be moved to a machine with a GPU.
std::filesystem::path build_folder();

/// From "N=2 T=5 op=ctc".
harness::CaseSpec spec_of(const std::string& settings);
harness::Batch batch_of(const std::string& settings);

/// A batch of one utterance, whose rows of scores are given in order.
harness::Batch batch_with_rows(const std::string& settings, std::vector<int> labels,
                               std::vector<std::vector<float>> rows);

/// With every check of `verify`.
harness::Result verdict_of(const api::Kernel& kernel, harness::Batch batch);

/// A failure gives the command that repeats it.
testing::AssertionResult passes_every_check(const api::Kernel& kernel, const std::string& settings);

/// For a kernel that does something to the calls of one of ours.
class WrappedKernel : public api::Kernel {
 public:
  explicit WrappedKernel(const api::Kernel& inner) : WrappedKernel(inner, inner.info()) {}
  WrappedKernel(const api::Kernel& inner, api::KernelInfo info) : Kernel(std::move(info)), inner_(inner) {}

  std::size_t workspace_bytes(const api::Call& call, api::Pass pass) const override {
    return inner_.workspace_bytes(call, pass);
  }

 protected:
  const api::Kernel& inner() const { return inner_; }

 private:
  const api::Kernel& inner_;
};

/// Writes a .npy file.
template <class Element>
void save(const std::string& path, const harness::Shape& shape, const std::vector<Element>& elements) {
  harness::OutputFile file(path);
  harness::write_npy(file.stream(), shape, elements);
  file.commit();
}

testing::AssertionResult contains(const std::string& text, const std::string& part);

/// The message of the UsageError that `call` throws, or "no error".
std::string usage_error_of(const std::function<void()>& call);

/// Built-in backends, for a parameterised test.
std::vector<std::string> backend_names(const std::function<bool(const api::KernelInfo&)>& wanted);
std::string test_name(const testing::TestParamInfo<std::string>& info);

#define SKIP_UNLESS_AVAILABLE(name) \
  if (const Status here = api::find_kernel(name)->availability(); !here.ok()) GTEST_SKIP() << here.message

struct Exit {
  int status;
  std::string output;  ///< Standard output and standard error together.
};

/// Works in a folder of its own, and can run the rnntlab command there.
class InFolder : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// `arguments` are for a shell.
  static Exit rnntlab(const std::string& arguments, const std::string& environment = "");

  /// The same for any program of the build.
  static Exit run_program(const std::string& name, const std::string& arguments, const std::string& environment = "");

  /// Runs a verify or a bench, and reads its result file.
  static harness::Run sweep(const std::string& arguments, int expected_status);

  /// Aligns the CTC case in the folder "case", into the folders "whole" and "parts".
  static void expect_same_alignment_in_chunks(int chunk_frames);

  /// "--load NAME=..." for one of the libraries that the tests build.
  static std::string load(const std::string& name);

 private:
  std::filesystem::path earlier_;
  std::filesystem::path folder_;
};

}  // namespace rnntlab::tests
