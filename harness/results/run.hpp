#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "harness/results/result.hpp"

namespace rnntlab::harness {

struct Shard {
  int index = 1;  ///< From 1.
  int count = 1;
  std::string sweep;  ///< A digest of the whole sweep, which its shards have in common.
};

/// What a bench's times include. Times of different modes cannot be set side by side.
struct TimingMode {
  bool forward_only = false;
  bool wall_clock = false;

  bool operator==(const TimingMode&) const = default;
  /// Such as "forward only, by the wall clock".
  std::string name() const;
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
  CaseKind fail_on = kDefaultFailOn;
  std::string baseline = {};  ///< The name or glob of the backend that speed-ups are measured against.
  std::map<std::string, std::string> inputs = {};  ///< A digest of each library and data file that the flags name.
  std::string code = {};                           ///< A digest of this build, and of all that its kernels loaded.
  double other_load = 0;        ///< The share of the processors that other programs took during a bench.
  bool predates_kinds = false;  ///< Its file gave failures no kinds, so they were worked out from the cases' settings.
  /// By backend, the results that a thinned file counts and does not list. None of them is a failure.
  std::map<std::string, std::map<Outcome, std::int64_t>> omitted = {};
  TimingMode mode = {};
  /// What the command asked for and did not get, each as a sentence. Any of these fails the run.
  std::vector<std::string> shortfalls = {};

  const BackendCard& card(const std::string& backend) const;
};

void write_run(const Run& run, const std::filesystem::path& path);

/// Throws UsageError.
Run read_run(const std::filesystem::path& path);

/// Throws UsageError if its parts contradict one another, or a figure is out of range.
void validate(const Run& run);

/// The same for the same backend on the same case, in any run.
std::string result_key(const CaseSpec& spec, const std::string& backend);

/// The name of a result's entries in "benchmarks".
std::string benchmark_name(const CaseSpec& spec, const std::string& backend);

/// The commit that this was built from.
const char* build_commit();

}  // namespace rnntlab::harness
