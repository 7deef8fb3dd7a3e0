#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "harness/results/run.hpp"

// How much each failure matters, and the words for it. The exit status and every report take their answer from here.
namespace rnntlab::reports {

using harness::Result;
using harness::Run;

enum class Gravity {
  kNone,
  kTolerated,  ///< Its kind lies past the run's --fail-on line, so it does not fail the run.
  kImprecise,
  kWrong,
};

/// "tolerated", "imprecise" or "wrong"; empty for none.
const char* gravity_name(Gravity gravity);

Gravity gravity_of(const Run& run, const std::string& backend, const harness::Failure& failure);

/// That of its gravest failure.
Gravity gravity_of(const Run& run, const Result& result);

constexpr bool is_counted(Gravity gravity) { return gravity > Gravity::kTolerated; }

/// Of a result that has one. Among equally grave failures, it is the one that the most ordinary input shows.
const harness::Failure& gravest_failure(const Run& run, const Result& result);

/// The gravest first.
std::vector<harness::Finding> sorted_findings(const Run& run);

/// "Wrong on ordinary input", "Imprecise on corner input", "Timed out on ..." or "Tolerated on ...".
std::string failure_label(const Run& run, const std::string& backend, const harness::Failure& failure);

bool has_counted_failure(const Run& run);

/// Whether a failure counts, or something that was required was skipped.
bool has_failed(const Run& run);

/// False if every case was skipped, or was too long to judge and was not timed either.
bool has_any_verdict(const Run& run);

/// The backends that the user loaded, and that have no such verdict on any of their cases.
std::vector<std::string> unjudged_backends(const Run& run);

/// What is wrong, or that nothing is, in a sentence or a few.
std::string verdict_of(const Run& run, bool has_gaps);

/// "12 passed, 3 failed (2 ordinary, 1 corner; 1 imprecise), 3 skipped", with any other outcomes that occurred.
std::string tally(const Run& run);

/// "2 ordinary, 1 corner; 1 imprecise", by each result's gravest failure.
std::string count_by_kind(const Run& run, const std::vector<const Result*>& failing);

/// The outcome's name, except that it is "tolerated" where no failure counts.
std::string shown_outcome(const Run& run, const Result& result);

/// How many of a backend's results have each shown outcome, with those that a thinned file omits.
std::map<std::string, std::int64_t> outcome_counts(const Run& run, const std::string& backend);

/// All that shown_outcome gives, in the order of a table's columns.
std::vector<std::string> shown_outcomes();

/// "1 case", "2 cases".
std::string counted(std::size_t count, const std::string& noun);

}  // namespace rnntlab::reports
