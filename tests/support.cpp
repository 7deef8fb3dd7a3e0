#include "tests/support.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>

#include "harness/cases/sweep.hpp"
#include "harness/checks/verifier.hpp"
#include "harness/files.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::tests {

std::filesystem::path build_folder() {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
}

harness::Result verdict_of(const api::Kernel& kernel, harness::Batch batch) {
  harness::Result result;
  harness::verify(kernel, harness::Oracle(std::move(batch)), {}, result);
  return result;
}

harness::CaseSpec spec_of(const std::string& settings) {
  harness::Sweep sweep;
  for (const std::string& setting : harness::split(settings, ' ')) {
    const std::vector<std::string> parts = harness::split(setting, '=');
    sweep.add(harness::find_axis(parts.at(0)), parts.at(1));
  }
  return harness::expand({sweep}).at(0);
}

harness::Batch batch_of(const std::string& settings) { return harness::make_batch(spec_of(settings)); }

harness::Batch batch_with_rows(const std::string& settings, std::vector<int> labels,
                               std::vector<std::vector<float>> rows) {
  harness::Batch batch = batch_of(fmt::format("N=1 U={} V={} {}", labels.size() + 1, rows.front().size(), settings));
  batch.labels = {std::move(labels)};
  batch.inputs[0].source = [all = std::move(rows), per_frame = batch.inputs[0].live_columns(batch.lengths[0])](
                               std::int64_t, int t, int u, float* row) {
    const std::vector<float>& own = all.at(t * per_frame + u);
    std::copy(own.begin(), own.end(), row);
  };
  return batch;
}

testing::AssertionResult passes_every_check(const api::Kernel& kernel, const std::string& settings) {
  const harness::Batch batch = batch_of(settings);
  const harness::Result result = verdict_of(kernel, batch);
  if (!is_failure(result.outcome)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result.failures.front().message << "\nrnntlab verify " << case_flags(batch.spec)
                                     << " --backend " << kernel.info().name;
}

testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess() << "'" << part << "' is in:\n" << text;
  return testing::AssertionFailure() << "'" << part << "' is not in:\n" << text;
}

std::string usage_error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const harness::UsageError& error) {
    return error.what();
  }
  return "no error";
}

std::vector<std::string> backend_names(const std::function<bool(const api::KernelInfo&)>& wanted) {
  std::vector<std::string> names;
  for (const api::Kernel* backend : api::kernels()) {
    if (wanted(backend->info())) names.push_back(backend->info().name);
  }
  return names;
}

std::string test_name(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

void InFolder::SetUp() {
  std::string pattern = (std::filesystem::temp_directory_path() / "rnntlab-test-XXXXXX").string();
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  earlier_ = std::filesystem::current_path();
  folder_ = pattern;
  std::filesystem::current_path(folder_);
}

void InFolder::TearDown() {
  std::filesystem::current_path(earlier_);
  std::filesystem::remove_all(folder_);
}

Exit InFolder::rnntlab(const std::string& arguments, const std::string& environment) {
  return run_program("rnntlab", arguments, environment);
}

Exit InFolder::run_program(const std::string& name, const std::string& arguments, const std::string& environment) {
  const std::string program = harness::shell_quoted((build_folder() / "bin" / name).string());
  const int status = std::system(fmt::format("{} {} {} >output.txt 2>&1", environment, program, arguments).c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, harness::read_text("output.txt")};
}

harness::Run InFolder::sweep(const std::string& arguments, int expected_status) {
  const Exit exit = rnntlab(arguments + " --out run.json");
  EXPECT_EQ(exit.status, expected_status) << exit.output;
  return harness::read_run("run.json");
}

void InFolder::expect_same_alignment_in_chunks(int chunk_frames) {
  ASSERT_EQ(rnntlab("align --case case --out whole").status, 0);
  ASSERT_EQ(rnntlab(fmt::format("align --case case --out parts --chunk {}", chunk_frames)).status, 0);
  for (const char* name : {"frames", "path_scores", "ends", "confidences", "path", "frame_scores"}) {
    const std::string file = fmt::format("/{}.npy", name);
    const harness::NpyArray whole("whole" + file);
    const harness::NpyArray parts("parts" + file);
    ASSERT_EQ(parts.shape(), whole.shape()) << name;
    for (std::int64_t i = 0; i < whole.size(); ++i) {
      EXPECT_TRUE(parts[i] == whole[i] || (std::isnan(parts[i]) && std::isnan(whole[i]))) << name << " " << i;
    }
  }
}

std::string InFolder::load(const std::string& name) {
  return fmt::format(" --load {} ",
                     harness::shell_quoted(name + "=" + (build_folder() / "lib" / ("lib" + name + ".so")).string()));
}

}  // namespace rnntlab::tests
