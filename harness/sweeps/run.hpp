#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "harness/result.hpp"

namespace rnntlab::harness {

struct Shard {
  int index = 1;  ///< From 1.
  int count = 1;
  std::string sweep;  ///< A digest of the whole sweep, which its shards have in common.
};

/// All that a result file holds.
struct Run {
  std::string kind;  ///< "verify" or "bench".
  std::string version;
  std::string commit;
  std::string date;
  Json machine = Json::object();
  Shard shard;
  bool complete = false;
  std::vector<BackendCard> backends;
  std::vector<Result> results;
  std::vector<Finding> findings;
  Json benchmark_context = Json::object();
  Json benchmarks = Json::array();

  const BackendCard& card(const std::string& backend) const;
};

void write_run(const Run& run, const std::filesystem::path& path);

/// Throws UsageError.
Run read_run(const std::filesystem::path& path);

/// The same for the same backend on the same case, in any run.
std::string result_key(const CaseSpec& spec, const std::string& backend);

/// The name of a result's entries in "benchmarks".
std::string benchmark_name(const CaseSpec& spec, const std::string& backend);

/// The commit that this was built from.
const char* build_commit();

}  // namespace rnntlab::harness
