#pragma once

#include <string>
#include <vector>

#include "harness/cases/sweep.hpp"

namespace rnntlab::benchmarks {

/// "ci, full, ...".
std::string suite_names();

/// A built-in suite by its name, or else a suite file. Throws UsageError.
std::vector<harness::Sweep> load_suite(const std::string& name_or_path);

}  // namespace rnntlab::benchmarks
