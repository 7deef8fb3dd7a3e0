#include "cli/options.hpp"

#include <algorithm>
#include <iterator>

#include "benchmarks/suites.hpp"
#include "harness/cases/case_folder.hpp"
#include "harness/loaders/library.hpp"
#include "harness/run/device.hpp"
#include "harness/sweeps/identity.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::cli {

using harness::BackendCard;
using harness::Sweep;
using harness::UsageError;

std::vector<harness::CaseSpec> chosen_cases(const Options& options, const std::string& default_suite) {
  Sweep flags;
  bool has_shape = false;
  for (const auto& [key, lists] : options.axes) {
    const harness::Axis& axis = harness::find_axis(key);
    for (const std::string& list : lists) flags.add(axis, list);
    has_shape = has_shape || (axis.describes_tensors && !lists.empty());
  }

  const bool uses_suite = options.case_folder.empty() && (!options.suite.empty() || !has_shape);
  const std::string& suite = options.suite.empty() ? default_suite : options.suite;
  std::vector<Sweep> sweeps;
  if (uses_suite) {
    sweeps = benchmarks::load_suite(suite);
  } else if (!options.case_folder.empty()) {
    sweeps = {harness::folder_sweep(options.case_folder)};
  } else {
    sweeps = {Sweep{"", "", {{"input", {"logits", "log-probs"}}}}};
  }
  // Autograd hands a backward any weights, and one that ignores them would pass with ones.
  if (options.command == "verify" && !options.python_functions.empty()) {
    for (Sweep& sweep : sweeps) sweep.values.try_emplace("weights", 1, "uneven");
  }
  if (!uses_suite) {
    sweeps.front().override_with(flags);
    return harness::expand(sweeps);
  }
  harness::override_suite(sweeps, flags);
  try {
    return harness::expand(sweeps);
  } catch (const UsageError& error) {
    throw UsageError("{} (in the suite {})", error.what(), suite);
  }
}

harness::Shard chosen_shard(const Options& options) {
  if (options.shard.empty()) return {};
  const std::vector<std::string> parts = harness::split(options.shard, '/');
  const int index = harness::parse_number<int>(parts.front()).value_or(0);
  const int count = harness::parse_number<int>(parts.back()).value_or(0);
  if (parts.size() != 2 || index < 1 || index > count) {
    throw UsageError("--shard: expected I/K with I from 1 to K, got '{}'", options.shard);
  }
  return {index, count, ""};
}

std::vector<std::string> library_paths(const Options& options) {
  std::vector<std::string> paths;
  std::ranges::transform(options.libraries, std::back_inserter(paths), harness::library_path);
  return paths;
}

harness::Catalogue make_catalogue(const Options& options) {
  if (options.device >= 0) harness::select_cuda_device(options.device);
  harness::Catalogue catalogue;
  const std::vector<std::string> already_loaded = harness::loaded_libraries();
  const bool strict = options.grade == name_of(Grade::kStrict);
  for (const std::string& library : options.libraries) {
    catalogue.add(harness::load_library(library, strict ? Grade::kStrict : Grade::kFloat32),
                  "--load " + harness::shell_quoted(library) + (strict ? " --grade strict" : ""));
  }
  if (options.embedding.add_backends) {
    options.embedding.add_backends(options, catalogue);
  } else if (!options.python_functions.empty()) {
    throw UsageError("--python: needs the rnntlab command that `pip install` gives, not this one from CMake");
  }
  // A kernel's code may lie in any library that came with it.
  for (const std::string& library : harness::loaded_libraries()) {
    if (std::ranges::count(already_loaded, library) == 0) catalogue.code_files.push_back(library);
  }
  return catalogue;
}

std::vector<BackendCard> chosen_backends(const Options& options, const std::vector<BackendCard>& cards,
                                         bool beside_built_ins) {
  std::vector<std::string> patterns;
  for (const std::string& list : options.backends) {
    for (std::string& pattern : harness::split(list, ',')) patterns.push_back(std::move(pattern));
  }
  if (!patterns.empty()) return harness::select(cards, patterns);

  const auto is_loaded = [](const BackendCard& card) { return !card.load_flag.empty(); };
  const bool with_built_ins = beside_built_ins || std::none_of(cards.begin(), cards.end(), is_loaded);
  std::vector<BackendCard> chosen;
  std::copy_if(cards.begin(), cards.end(), std::back_inserter(chosen), [&](const BackendCard& card) {
    return is_loaded(card) || (with_built_ins && !card.name.starts_with("reference"));
  });
  return chosen;
}

}  // namespace rnntlab::cli
