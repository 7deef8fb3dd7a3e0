#include "benchmarks/suites.hpp"

#include <filesystem>

#include "harness/files.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::benchmarks {
namespace {

struct BuiltIn {
  const char* name;
  const char* text;
};

// The files of suites/, compiled in, so that the program works from any folder.
constexpr BuiltIn kBuiltIns[] = {
#include "built_in_suites.inc"
};

}  // namespace

std::string suite_names() {
  std::string names;
  for (const BuiltIn& suite : kBuiltIns) names += (names.empty() ? "" : ", ") + std::string(suite.name);
  return names;
}

std::vector<harness::Sweep> load_suite(const std::string& name_or_path) {
  for (const BuiltIn& suite : kBuiltIns) {
    if (name_or_path != suite.name) continue;
    std::vector<harness::Sweep> sweeps = name_or_path == "full" ? load_suite("ci") : std::vector<harness::Sweep>{};
    for (harness::Sweep& sweep : harness::parse_suite(suite.text, name_or_path, "")) sweeps.push_back(std::move(sweep));
    return sweeps;
  }
  const std::filesystem::path path(name_or_path);
  if (!std::filesystem::exists(path)) {
    throw harness::UsageError("--suite: '{}' is not a file, nor one of {}", name_or_path, suite_names());
  }
  return harness::parse_suite(harness::read_text(path), name_or_path, path.parent_path().string());
}

}  // namespace rnntlab::benchmarks
