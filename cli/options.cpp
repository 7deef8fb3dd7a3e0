#include "cli/options.hpp"

#include <algorithm>
#include <iterator>

#include "benchmarks/suites.hpp"
#include "harness/cases/case_folder.hpp"
#include "harness/cases/op.hpp"
#include "harness/loaders/library.hpp"
#include "harness/run/device.hpp"
#include "harness/sweeps/identity.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::cli {

using harness::BackendCard;
using harness::Sweep;
using harness::UsageError;

namespace {

bool uses_suite(const Options& options) {
  const bool has_shape = std::ranges::any_of(options.axes, [](const auto& axis) {
    return harness::find_axis(axis.first).describes_tensors && !axis.second.empty();
  });
  return options.case_folder.empty() && (!options.suite.empty() || !has_shape);
}

}  // namespace

std::vector<std::string> items_of(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) std::ranges::move(harness::split(list, ','), std::back_inserter(items));
  return items;
}

std::vector<harness::CaseSpec> chosen_cases(const Options& options, const std::string& default_suite) {
  Sweep flags;
  for (const auto& [key, lists] : options.axes) {
    const harness::Axis& axis = harness::find_axis(key);
    for (const std::string& list : lists) flags.add(axis, list);
  }

  const std::string& suite = options.suite.empty() ? default_suite : options.suite;
  std::vector<Sweep> sweeps;
  if (uses_suite(options)) {
    sweeps = benchmarks::load_suite(suite);
  } else if (!options.case_folder.empty()) {
    sweeps = {harness::folder_sweep(options.case_folder)};
  } else {
    sweeps = {Sweep{"", "", {{"input", {"logits", "log-probs"}}}}};
  }
  // Autograd hands a backward any weights, and one that ignores them would pass with ones.
  const std::vector<std::string> operations = items_of(options.axes.at("op"));
  const bool has_weights = operations.empty() || std::ranges::any_of(operations, [](const std::string& name) {
                             return harness::read_op(name).takes(harness::find_axis("weights"));
                           });
  if (options.command == "verify" && !options.python_functions.empty() && has_weights) {
    for (Sweep& sweep : sweeps) sweep.values.try_emplace("weights", 1, "uneven");
  }
  if (!uses_suite(options)) {
    sweeps.front().override_with(flags);
    sweeps.front().wildcard = options.wildcard;
    return harness::expand(sweeps);
  }
  harness::override_suite(sweeps, flags);
  try {
    std::vector<std::string> misfits;
    std::vector<harness::CaseSpec> cases = harness::expand(sweeps, &misfits);
    if (!misfits.empty()) {
      fmt::print(stderr, "warning: the flags do not fit {} of the cases of {}, which are left out. The first has {}\n",
                 misfits.size(), suite, misfits.front());
    }
    return cases;
  } catch (const UsageError& error) {
    throw UsageError("{} (in the suite {})", error.what(), suite);
  }
}

std::vector<harness::CaseSpec> chosen_cases(const Options& options, const std::string& default_suite,
                                            const std::set<std::string>& operations) {
  if (operations.empty() || !options.axes.at("op").empty() || !options.case_folder.empty()) {
    return chosen_cases(options, default_suite);
  }
  Options with_operations = options;
  std::vector<std::string>& missing = with_operations.axes["op"];
  missing.assign(operations.begin(), operations.end());
  if (!uses_suite(options)) return chosen_cases(with_operations, default_suite);
  std::vector<harness::CaseSpec> cases = chosen_cases(options, default_suite);
  // A suite that the user chose says what to run. The default one lends its shapes to an operation that it lacks.
  for (const harness::CaseSpec& spec : cases) std::erase(missing, spec.op->name());
  if (missing.empty() || !options.suite.empty()) return cases;
  std::ranges::move(chosen_cases(with_operations, default_suite), std::back_inserter(cases));
  return cases;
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
  const std::vector<std::string> patterns = items_of(options.backends);
  if (!patterns.empty()) return harness::select(cards, patterns);

  const auto is_loaded = [](const BackendCard& card) { return !card.load_flag.empty(); };
  const bool with_built_ins = beside_built_ins || std::none_of(cards.begin(), cards.end(), is_loaded);
  std::vector<BackendCard> chosen;
  std::copy_if(cards.begin(), cards.end(), std::back_inserter(chosen), [&](const BackendCard& card) {
    return is_loaded(card) || (with_built_ins && !card.name.starts_with("reference"));
  });
  return chosen;
}

std::map<std::string, std::vector<BackendCard>> named_backends(const Options& options,
                                                               const std::vector<BackendCard>& chosen) {
  const std::vector<std::string> patterns = items_of(options.backends);
  std::map<std::string, std::vector<BackendCard>> named;
  for (const BackendCard& card : chosen) {
    if (std::ranges::count(patterns, card.name) > 0) {
      named[card.name].push_back(card);
    } else if (!card.load_flag.empty()) {
      named[card.load_flag].push_back(card);
    }
  }
  return named;
}

}  // namespace rnntlab::cli
