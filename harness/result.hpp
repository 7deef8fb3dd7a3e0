#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/cases/case_spec.hpp"
#include "harness/json.hpp"

// What a run found. These structures are the result file's format: docs/formats.md describes each field.
namespace rnntlab::harness {

enum class Outcome { kPassed, kInconclusive, kSkipped, kFailed, kCrashed, kTimedOut };

constexpr bool is_failure(Outcome outcome) { return outcome >= Outcome::kFailed; }

struct Failure {
  std::string check;
  std::string symptom;  ///< With the check, it tells one cause from another.
  std::string message;
};

struct PhaseTime {
  std::string name;
  double seconds = 0;
  double bytes = 0;  ///< Of the scores and the gradient, that it must move.
};

struct Timing {
  std::vector<double> samples;  ///< Seconds. Empty if the case was not timed.
  double host_seconds = 0;      ///< How long the last call took to return.
  double bytes = 0;
  double copy_bandwidth = 0;
  double live_cells = 0;
  double diagonals = 0;
  double memory_bytes = 0;
  std::vector<PhaseTime> phases;

  double median() const;
  /// The interquartile range, as a share of the median.
  double spread() const;
  double floor_seconds() const { return bytes / copy_bandwidth; }
};

/// The worst error over the bound in each block of one utterance's lattice.
struct ErrorMap {
  std::int64_t utterance = 0;
  int frames = 0;
  int columns = 0;
  std::vector<std::vector<float>> ratios;  ///< By block of frames, then of columns.
};

struct Result {
  CaseSpec spec;
  std::string backend;
  Outcome outcome = Outcome::kPassed;
  std::string reason;  ///< For a skip.
  std::vector<std::string> checks;
  std::vector<Failure> failures;
  std::map<std::string, bool> properties;
  double gradient_error = 0;
  double cost_error = 0;
  double share_of_bound = 0;  ///< The worst of any error over its bound.
  ErrorMap error_map;
  Timing timing;
  std::string command;
};

/// Failures of one backend that look alike.
struct Finding {
  std::string backend;
  Failure failure;  ///< In the smallest case that shows it.
  int cases = 0;
  std::string shape;
  std::string command;
  std::string saved_to;
  ErrorMap error_map;
};

struct BackendCard {
  std::string name;
  std::string operation;
  std::string device;
  std::string layout;
  std::string grade;
  std::vector<std::string> inputs;
  std::vector<std::string> dtypes;
  std::vector<std::string> features;
  std::string unavailable;  ///< Why, or empty.
  std::string load_flag;    ///< The flag that brings it in, quoted for a shell; empty for a built-in.
};

void to_json(Json& json, Outcome outcome);
void from_json(const Json& json, Outcome& outcome);
void to_json(Json& json, const Result& result);
void from_json(const Json& json, Result& result);
void to_json(Json& json, const Finding& finding);
void from_json(const Json& json, Finding& finding);
void to_json(Json& json, const BackendCard& card);
void from_json(const Json& json, BackendCard& card);

/// The value below which this share of the samples lies.
double quantile(std::vector<double> samples, double share);

}  // namespace rnntlab::harness

template <>
inline constexpr std::array<std::string_view, 6> rnntlab::kNames<rnntlab::harness::Outcome>{
    "passed", "inconclusive", "skipped", "failed", "crashed", "timed out"};
