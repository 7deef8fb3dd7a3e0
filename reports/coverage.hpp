#pragma once

#include <string>
#include <vector>

#include "harness/results/run.hpp"
#include "reports/table.hpp"

// What a run did not show. A *setting* here is a type, an option or the like that a case has, such as "f16", "dropout"
// or "activation=gelu". A backend's run *covers* a setting if some case with it was not skipped.
namespace rnntlab::reports {

/// For each backend, the settings that only its skipped cases had.
Table coverage_table(const harness::Run& run);

/// Throws UsageError unless it is a type, an option, OPTION=VALUE, or a size such as T=1000.
void check_requirement(const std::string& requirement);

/// A sentence for each backend and requirement that the run did not meet. A skip of a case with a required setting
/// counts, unless the case also has a setting that is neither covered nor required. A size means that or more.
std::vector<std::string> unmet_requirements(const harness::Run& run, const std::vector<std::string>& requirements);

/// What to try for a backend whose cases were inconclusive, as sentences.
std::vector<std::string> advice_on_inconclusive(const harness::Run& run);

}  // namespace rnntlab::reports
