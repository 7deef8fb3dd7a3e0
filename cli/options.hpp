#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/command_line.hpp"
#include "harness/loaders/catalogue.hpp"
#include "harness/sweeps/diagnosis.hpp"
#include "harness/sweeps/runner.hpp"

namespace rnntlab::cli {

/// Every command's flags, as typed.
struct Options {
  std::string command;
  std::string command_line;

  std::string suite;
  std::string case_folder;
  std::map<std::string, std::vector<std::string>> axes;

  std::vector<std::string> backends;
  std::vector<std::string> libraries;
  std::string grade = "float32";
  int device = -1;
  std::vector<std::string> python_functions;
  std::string python_device;
  Embedding embedding;

  std::string out;
  std::string junit;
  std::string shard;
  std::optional<harness::CaseKind> fail_on;
  bool resume = false;
  bool require_gpu = false;
  std::vector<std::string> requirements;
  bool verbose = false;
  bool in_process = false;
  bool for_sanitizer = false;
  unsigned timeout_seconds = 60;
  harness::DiagnosisOptions diagnosis{20, "rnntlab-failures"};

  std::int64_t chunk_frames = 0;
  Wildcard wildcard;
  std::string baseline;
  std::vector<std::string> benchmark_flags;
  harness::TimingMode mode;

  std::vector<std::string> files;
  double threshold_percent = 5;
  bool allow_lost = false;
  bool allow_noisy = false;
};

/// The values of a flag that may be repeated, and may hold commas.
std::vector<std::string> items_of(const std::vector<std::string>& lists);

/// The cases that the flags ask for; `default_suite` if they name none. Throws UsageError, as all of these do.
std::vector<harness::CaseSpec> chosen_cases(const Options& options, const std::string& default_suite);

/// The same, with cases for each of these operations too, unless the flags name an operation or a case folder.
std::vector<harness::CaseSpec> chosen_cases(const Options& options, const std::string& default_suite,
                                            const std::set<std::string>& operations);

harness::Shard chosen_shard(const Options& options);

/// The files that --load names.
std::vector<std::string> library_paths(const Options& options);

/// Loads the libraries and picks the GPU, so it belongs in the process that will run the kernels.
harness::Catalogue make_catalogue(const Options& options);

/// Without --backend: the loaded ones, or all but the reference if none is loaded or if `beside_built_ins`.
std::vector<harness::BackendCard> chosen_backends(const Options& options,
                                                  const std::vector<harness::BackendCard>& cards,
                                                  bool beside_built_ins);

/// The backends that the user asked for, and not through a glob. A library's all have the flag that loads it as their
/// key.
std::map<std::string, std::vector<harness::BackendCard>> named_backends(
    const Options& options, const std::vector<harness::BackendCard>& chosen);

}  // namespace rnntlab::cli
