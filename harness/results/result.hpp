#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "harness/cases/case_kind.hpp"
#include "harness/cases/case_spec.hpp"
#include "harness/json.hpp"

// What a run found. These structures are the result file's format: docs/formats.md describes each field.
namespace rnntlab::harness {

/// Stands for a NaN's error over its bound, since JSON has no NaN.
constexpr double kWorstRatio = 1e30;

enum class Outcome { kPassed, kInconclusive, kSkipped, kFailed, kCrashed, kTimedOut };

constexpr bool is_failure(Outcome outcome) { return outcome >= Outcome::kFailed; }

constexpr const char* kTimeoutSymptom = "did not return in time";

struct Failure {
  std::string check;
  std::string symptom;  ///< With the check, it tells one cause from another.
  std::string message;
  /// The kind of input that it takes to show this. It can differ from the case's: a kernel that is wrong everywhere
  /// has an ordinary failure even in a batch that also holds an empty transcript.
  CaseKind kind = CaseKind::kOrdinary;
  bool imprecise = false;  ///< The error is past its bound, but only by a few times.
  /// What makes that input a corner or hostile, such as "the scores hold -inf". The message names these too.
  std::vector<std::string> triggers = {};
};

struct PhaseTime {
  std::string name;
  double seconds = 0;
  double bytes = 0;  ///< Of the scores and the gradient, that it must move.
};

/// The ways in which samples have been taken. In the first, each had the same input, and only the last was checked.
constexpr int kRepeatedSamples = 1;
constexpr int kVariedSamples = 2;

struct Timing {
  std::vector<double> samples;  ///< Seconds. Empty if the case was not timed.
  double host_seconds = 0;      ///< How long the last call took to return.
  double bytes = 0;
  double copy_bandwidth = 0;
  double live_cells = 0;
  double diagonals = 0;
  double memory_bytes = 0;
  std::vector<PhaseTime> phases;
  double flops = 0;                      ///< Of the matrix products that the backend made, if its operation has any.
  double product_rate = 0;               ///< The FLOP/s of a large product on the same device. 0 if none was measured.
  std::set<std::string> throttled = {};  ///< What held the GPU's clock down during the samples.
  int method = kRepeatedSamples;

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
  CaseKind kind = CaseKind::kOrdinary;
  std::map<std::string, double> figures;  ///< What the backend reported of its own work, by its operation's names.

  /// It failed, but only by errors within a few times their bounds. `bench` still times such a result.
  bool is_imprecise() const;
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

/// The name of a claim among a card's features, and of the measured property among a result's properties.
constexpr const char* kHostileInput = "hostile-input";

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

  bool claims_hostile_input() const;
};

constexpr CaseKind kDefaultFailOn = CaseKind::kCorner;

/// Whether a failure counts against a run. `fail_on` is the last kind that counts for every backend. From kCorner on,
/// a hostile failure also counts for a backend that claims to survive such input.
bool fails_run(const Failure& failure, const BackendCard& card, CaseKind fail_on);

/// Older files give a finding no kind, so it is read as ordinary. This raises it to the kind of its results' failures.
/// It changes nothing in a newer file.
void take_kinds_from(const std::vector<Result>& results, std::vector<Finding>& findings);

void to_json(Json& json, Outcome outcome);
void from_json(const Json& json, Outcome& outcome);
void to_json(Json& json, CaseKind kind);
void from_json(const Json& json, CaseKind& kind);
void to_json(Json& json, const Failure& failure);
void from_json(const Json& json, Failure& failure);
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
