#include "cli/sweep_outputs.hpp"

#include <filesystem>

#include "harness/files.hpp"
#include "harness/sweeps/identity.hpp"
#include "harness/usage_error.hpp"
#include "reports/report.hpp"

namespace rnntlab::cli {

SweepOutputs::SweepOutputs(const Options& options, const std::vector<harness::CaseSpec>& cases)
    : out_(options.out), junit_(options.junit) {
  refuse_to_replace({options.suite});
  refuse_to_replace(library_paths(options));
  refuse_to_replace(harness::files_behind(cases));
  for (const std::string& path : paths()) harness::require_writable(path);
  const auto resolved = [](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  };
  if (paths().size() == 2 && resolved(out_) == resolved(junit_)) {
    throw harness::UsageError("--out and --junit both name {}", out_);
  }
  for (const std::string& path : paths()) locks_.emplace_back(path);

  if (const std::string type = harness::extension_of(out_); type == ".html" || type == ".md" || type == ".csv") {
    fmt::print(stderr, "warning: --out writes JSON, whatever its name; `rnntlab report` turns that into {}\n", type);
  }
}

void SweepOutputs::refuse_to_replace(const std::vector<std::string>& inputs) const {
  for (const std::string& path : paths()) harness::refuse_to_replace(path, inputs);
}

void SweepOutputs::save(const harness::Run& run) const {
  if (!run.complete && run.results.empty()) return;
  if (!out_.empty()) harness::write_run(run, out_);
  if (junit_.empty()) return;
  const bool may_hold_shards = run.shard.count > 1 && std::filesystem::is_regular_file(junit_);
  harness::write_text(junit_, reports::as_junit(run, may_hold_shards ? harness::read_text(junit_, UINT64_MAX) : ""));
}

std::vector<std::string> SweepOutputs::paths() const {
  std::vector<std::string> given{out_, junit_};
  std::erase(given, "");
  return given;
}

}  // namespace rnntlab::cli
