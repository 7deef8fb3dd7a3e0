#pragma once

#include <string>
#include <vector>

#include "harness/sweeps/run.hpp"
#include "reports/table.hpp"

// What a run says, as tables. The terminal and every report format show these same ones.
namespace rnntlab::reports {

using harness::Result;
using harness::Run;

/// The timed results of one case whose backends take and give the same tensors, fastest first. Only these are ranked
/// against one another, and a wrong kernel is in none.
using Race = std::vector<const Result*>;
std::vector<Race> races(const Run& run);

/// "12 passed, 0 failed, 3 skipped", with any other outcomes that occurred.
std::string tally(const Run& run);
std::string machine_line(const Run& run);
std::string finding_heading(const harness::Finding& finding);

Table backend_table(const std::vector<harness::BackendCard>& backends);
Table outcome_table(const Run& run);
Table skip_table(const Run& run);
Table card_table(const Run& run);
Table check_matrix(const Run& run);
Table accuracy_table(const Run& run);
Table fastest_table(const Run& run);
/// `baseline` is a name or a glob, or empty.
Table timing_table(const Run& run, const std::string& baseline);
Table phase_table(const Run& run);
/// Every result, unrounded, for a spreadsheet.
Table flat_table(const Run& run);

}  // namespace rnntlab::reports
