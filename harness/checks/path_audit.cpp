#include "harness/checks/path_audit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/checks/gradient_audit.hpp"
#include "harness/parallel.hpp"
#include "harness/results/check_names.hpp"

namespace rnntlab::harness {
namespace {

std::optional<Failure> audit_path(const Oracle& oracle, std::int64_t n, const Paths& paths) {
  const std::vector<int>& frames = paths.frames[n];
  const float score = paths.scores[n];
  const PathDetails details = paths.details.empty() ? PathDetails() : paths.details[n];
  const auto wrong = [&](const char* symptom, const std::string& message) {
    return Failure{check::kAlignment, symptom, utterance_name(oracle.batch(), n) + ": " + message};
  };
  const bool gave_up = score == -INFINITY && oracle.tolerance(n, Grade::kStrict).may_be_impossible;
  const UtteranceStatus status = gave_up ? UtteranceStatus::kNoPath : oracle.status(n);
  const bool has_path = status == UtteranceStatus::kOk;
  const double best = has_path                             ? oracle.answers().best_path(n, nullptr)
                      : status == UtteranceStatus::kNoPath ? -HUGE_VAL
                                                           : NAN;
  const double bound = has_path ? oracle.answers().path_bound(n, best) : 0;
  const bool is_right =
      std::isnan(best) ? std::isnan(score) : score == static_cast<float>(best) || std::abs(score - best) <= bound;
  if (!is_right)
    return wrong("score", fmt::format("path score {:.9g}, wanted {:.9g}, bound {:.2g}", score, best, bound));
  if (!has_path) {
    bool is_empty = std::all_of(frames.begin(), frames.end(), [](int frame) { return frame == -1; });
    for (const auto& [name, values] : details) is_empty = is_empty && is_all_padding(values);
    return is_empty ? std::nullopt : std::optional(wrong("path", "has no path, and its frames are not -1"));
  }
  const double own = oracle.answers().best_path(n, frames.data());
  if (std::abs(own - best) <= bound) {
    const std::optional<std::string> fault =
        details.empty() ? std::nullopt : oracle.answers().fault_in_details(n, frames, details);
    return fault ? std::optional(wrong("details", *fault)) : std::nullopt;
  }
  return wrong("path", std::isinf(own) ? "no path emits the labels at its frames"
                                       : fmt::format("its frames score {:.9g}, and the best {:.9g}", own, best));
}

}  // namespace

std::optional<Failure> audit_paths(const Oracle& oracle, const Paths& paths) {
  if (paths.fault) return Failure{check::kAlignment, "write", *paths.fault};
  std::vector<std::optional<Failure>> failures(paths.frames.size());
  parallel_for(std::ssize(failures), true, [&](std::int64_t n) { failures[n] = audit_path(oracle, n, paths); });
  const auto first =
      std::find_if(failures.begin(), failures.end(), [](const auto& failure) { return failure.has_value(); });
  return first == failures.end() ? std::nullopt : *first;
}

}  // namespace rnntlab::harness
