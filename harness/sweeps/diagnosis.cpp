#include "harness/sweeps/diagnosis.hpp"

#include <cctype>
#include <chrono>
#include <map>
#include <tuple>

#include "harness/checks/check_names.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/sweeps/runner.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kMostElementsToSave = 1 << 26;
constexpr const char* kPastGridLimit = ", past 65,535 utterances";

auto cause_of(const Result& result) {
  return std::tuple(result.backend, result.failures.front().check, result.failures.front().symptom);
}

double elements_of(const CaseSpec& spec) {
  double elements = 1;
  for (const std::int64_t extent : {spec.utterances, spec.frames, spec.columns, spec.classes}) {
    elements *= static_cast<double>(extent);
  }
  return elements;
}

/// Cuts ever smaller slices off each end of each axis, for as long as the same failure remains.
class Shrinker {
 public:
  Shrinker(Worker& worker, const BackendCard& backend, const Result& failing, double seconds)
      : worker_(worker),
        backend_(backend),
        spec_(failing.spec),
        deadline_(Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds))),
        crop_(Crop::whole(spec_)),
        result_(failing) {
    for (Crop before; before != crop_ && Clock::now() < deadline_;) {
      before = crop_;
      shrink(&Crop::utterance_begin, &Crop::utterance_end);
      shrink(&Crop::frame_begin, &Crop::frame_end);
      shrink(&Crop::column_begin, &Crop::column_end);
      for (std::int64_t step = crop_.classes - 2; step > 0; step /= 2) {
        if (crop_.classes - step >= 2) try_moving(&Crop::classes, -step);
      }
    }
  }

  const Crop& crop() const { return crop_; }
  const Result& result() const { return result_; }

 private:
  void shrink(std::int64_t Crop::*begin, std::int64_t Crop::*end) {
    for (std::int64_t step = (crop_.*end - crop_.*begin) / 2; step > 0;) {
      const bool moved = try_moving(end, -step) || try_moving(begin, step);
      step = std::min(moved ? step : step / 2, (crop_.*end - crop_.*begin) / 2);
    }
  }

  bool try_moving(std::int64_t Crop::*edge, std::int64_t by) {
    if (Clock::now() >= deadline_) return false;
    Crop smaller = crop_;
    smaller.*edge += by;
    Result result = run_one(worker_, spec_, backend_, smaller);
    if (!is_failure(result.outcome) || cause_of(result) != cause_of(result_)) return false;
    crop_ = smaller;
    result_ = std::move(result);
    return true;
  }

  Worker& worker_;
  const BackendCard& backend_;
  CaseSpec spec_;
  Clock::time_point deadline_;
  Crop crop_;
  Result result_;
};

void show_with(const Result& result, Finding& finding) {
  const CaseSpec& spec = result.spec;
  finding.backend = result.backend;
  finding.failure = result.failures.front();
  finding.shape = fmt::format("N={} T={} U={} V={}", spec.utterances, spec.frames, spec.columns, spec.classes);
  if (spec.element_type != ElementType::kFloat32) finding.shape += fmt::format(" {}", name_of(spec.element_type));
  finding.command = result.command;
  finding.error_map = result.error_map;
}

/// A folder that is not there yet, so that a case saved earlier is never lost.
std::string unused_folder(const std::string& parent, const Finding& finding) {
  std::string name = finding.backend + "-" + finding.failure.check;
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  const std::string stem = (std::filesystem::path(parent) / name).string();
  std::string folder = stem;
  for (int copy = 2; std::filesystem::exists(folder); ++copy) folder = fmt::format("{}-{}", stem, copy);
  return folder;
}

void shrink_and_save(Worker& worker, const DiagnosisOptions& options, const BackendCard& backend, const Result& failing,
                     Finding& finding) {
  // A case folder cannot hold illegal labels or lengths.
  if (failing.spec.damage != Damage::kNone) return;
  // Shrinking this one would slide into whatever fault it was told apart from.
  if (failing.failures.front().symptom.ends_with(kPastGridLimit)) return;
  const Shrinker shrunk(worker, backend, failing, options.shrink_seconds);
  if (elements_of(shrunk.result().spec) > kMostElementsToSave) return;
  if (options.folder.empty()) return show_with(shrunk.result(), finding);
  const std::string folder = unused_folder(options.folder, finding);
  worker.call({{"case", failing.spec}, {"crop", shrunk.crop()}, {"save", folder}});
  show_with(shrunk.result(), finding);
  finding.saved_to = folder;
  finding.command = fmt::format("rnntlab verify --case {} {}", shell_quoted(folder), backend_flags(backend));
}

/// Whether a case fails only for having more utterances than a grid's y or z can hold. That fault gives wrong values
/// like any other, and the smallest case of those would hide it.
bool fails_for_its_utterances(Worker& worker, const BackendCard& backend, const Result& failing) {
  constexpr std::int64_t kGridLimit = 65535;
  if (failing.spec.utterances <= kGridLimit || failing.failures.front().check == check::kRuns) return false;
  Crop fewer = Crop::whole(failing.spec);
  fewer.utterance_end = kGridLimit;
  return run_one(worker, failing.spec, backend, fewer).outcome == Outcome::kPassed;
}

}  // namespace

void diagnose(Worker& worker, const DiagnosisOptions& options, Run& run) {
  bool may_shrink = run.complete && options.shrink_seconds > 0;
  std::map<std::tuple<std::string, std::string, std::string>, std::vector<const Result*>> groups;
  for (Result& result : run.results) {
    if (!is_failure(result.outcome)) continue;
    try {
      if (may_shrink && fails_for_its_utterances(worker, run.card(result.backend), result)) {
        result.failures.front().symptom += kPastGridLimit;
      }
    } catch (const Interrupted&) {
      may_shrink = false;
    }
    groups[cause_of(result)].push_back(&result);
  }
  for (const auto& [cause, results] : groups) {
    const Result& smallest = **std::min_element(results.begin(), results.end(), [](const Result* a, const Result* b) {
      return elements_of(a->spec) < elements_of(b->spec);
    });
    Finding& finding = run.findings.emplace_back();
    finding.cases = static_cast<int>(results.size());
    show_with(smallest, finding);
    try {
      if (may_shrink) shrink_and_save(worker, options, run.card(smallest.backend), smallest, finding);
    } catch (const Interrupted&) {
      may_shrink = false;
    } catch (const std::runtime_error& error) {  // A full or read-only disk must not cost the sweep its results.
      finding.failure.message += fmt::format(" (not saved: {})", error.what());
    }
  }
  // One map for each finding is enough, and thousands would swamp the file.
  for (Result& result : run.results) result.error_map = {};
}

}  // namespace rnntlab::harness
