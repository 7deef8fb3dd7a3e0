#include "harness/sweeps/diagnosis.hpp"

#include <algorithm>
#include <cctype>
#include <set>
#include <tuple>

#include "harness/cases/case_call.hpp"
#include "harness/checks/causes.hpp"
#include "harness/results/check_names.hpp"
#include "harness/sweeps/interrupt.hpp"
#include "harness/sweeps/runner.hpp"
#include "harness/sweeps/shrinker.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

constexpr double kMostElementsToSave = 1 << 26;
constexpr const char* kPastGridLimit = ", past 65,535 utterances";

/// One failure of one result.
struct Sighting {
  Result* result;
  Failure* failure;
};

double volume_of(const CaseSpec& spec) {
  double elements = 1;
  for (const std::int64_t extent : {spec.utterances, spec.frames, spec.columns, spec.classes}) {
    elements *= static_cast<double>(extent);
  }
  return elements;
}

void show_with(const Result& result, const Failure& failure, Finding& finding) {
  const CaseSpec& spec = result.spec;
  finding.backend = result.backend;
  finding.failure = failure;
  finding.shape = fmt::format("N={} T={} U={} V={}", spec.utterances, spec.frames, spec.columns, spec.classes);
  if (spec.element_type != ElementType::kFloat32) finding.shape += fmt::format(" {}", name_of(spec.element_type));
  finding.command = result.command;
  finding.error_map = failure.check == check::kGradient ? result.error_map : ErrorMap{};
}

/// Makes a new folder, so that a case saved earlier is never lost. Making it is what claims its name: another run may
/// be looking for one at the same moment.
std::string claim_folder(const std::string& parent, const Finding& finding) {
  namespace fs = std::filesystem;
  std::string name = finding.backend + "-" + finding.failure.check;
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  fs::create_directories(parent);
  const std::string stem = (fs::path(parent) / name).string();
  std::string folder = stem;
  for (int copy = 2; fs::exists(folder) || !fs::create_directory(folder); ++copy)
    folder = fmt::format("{}-{}", stem, copy);
  return folder;
}

void shrink_and_save(Worker& worker, const DiagnosisOptions& options, const BackendCard& backend, const Result& failing,
                     Finding& finding) {
  // A case folder cannot hold illegal labels or lengths.
  if (failing.spec.damage != Damage::kNone) return;
  // Shrinking this one would slide into whatever fault it was told apart from.
  if (finding.failure.symptom.ends_with(kPastGridLimit)) return;
  const Shrunk shrunk = shrink(worker, backend, failing, finding.failure, options.shrink_seconds);
  if (largest_input(shrunk.result.spec) > kMostElementsToSave) return;
  if (options.folder.empty()) return show_with(shrunk.result, shrunk.failure, finding);
  const std::string folder = claim_folder(options.folder, finding);
  worker.call({{"case", shrunk.whole}, {"crop", shrunk.crop}, {"save", folder}});
  show_with(shrunk.result, shrunk.failure, finding);
  finding.saved_to = folder;
  finding.command = repeat_command(worker, "--case " + shell_quoted(folder), backend);
}

/// Marks the failures of a case that passes once it has no more utterances than a grid's y or z can hold. That fault
/// gives wrong values like any other, and the smallest case of those would hide it.
void mark_if_past_grid_limit(Worker& worker, const BackendCard& backend, Result& failing) {
  const Failure& gravest = failing.failures.front();
  if (failing.spec.utterances <= kGridLimit || gravest.check == check::kRuns ||
      gravest.symptom.ends_with(kPastGridLimit))
    return;
  Crop fewer = Crop::whole(failing.spec);
  fewer.utterance_end = kGridLimit;
  if (run_one(worker, failing.spec, backend, fewer).outcome != Outcome::kPassed) return;
  for (Failure& failure : failing.failures) failure.symptom += kPastGridLimit;
}

/// Every failure that does not just follow from another in its result. For each backend, those that could explain
/// others come first, and of those the smallest.
std::vector<Sighting> sightings_in(Run& run) {
  std::vector<Sighting> sightings;
  for (Result& result : run.results) {
    for (Failure& failure : result.failures) {
      const auto brings_it = [&](const Failure& other) { return leads_to(other, failure); };
      if (std::none_of(result.failures.begin(), result.failures.end(), brings_it))
        sightings.push_back({&result, &failure});
    }
  }
  const auto order = [](const Sighting& seen) {
    return std::tuple(std::string_view(seen.result->backend), seen.failure->kind, seen.failure->imprecise,
                      seen.failure->triggers.size(), volume_of(seen.result->spec));
  };
  std::stable_sort(sightings.begin(), sightings.end(),
                   [&](const Sighting& a, const Sighting& b) { return order(a) < order(b); });
  return sightings;
}

}  // namespace

void diagnose(Worker& worker, const DiagnosisOptions& options, Run& run) {
  bool may_run = run.complete;
  const auto unless_interrupted = [&](const auto& work) {
    try {
      if (may_run) work();
    } catch (const Interrupted&) {
      may_run = false;
    }
  };
  for (Result& result : run.results) {
    if (!is_failure(result.outcome)) continue;
    unless_interrupted([&] {
      explain_death(worker, result.spec, std::nullopt, result);
      if (options.shrink_seconds > 0) mark_if_past_grid_limit(worker, run.card(result.backend), result);
    });
  }

  std::set<std::pair<std::ptrdiff_t, const Result*>> counted;
  for (const Sighting& seen : sightings_in(run)) {
    auto finding = std::find_if(run.findings.begin(), run.findings.end(), [&](const Finding& known) {
      return known.backend == seen.result->backend && explains(known.failure, *seen.failure);
    });
    if (finding == run.findings.end()) {
      finding = run.findings.emplace(finding);
      show_with(*seen.result, *seen.failure, *finding);
      try {
        unless_interrupted([&] {
          if (options.shrink_seconds > 0)
            shrink_and_save(worker, options, run.card(finding->backend), *seen.result, *finding);
        });
      } catch (const std::runtime_error& error) {  // A full or read-only disk must not cost the sweep its results.
        finding->failure.message += fmt::format(" (not saved: {})", error.what());
      }
      // Shrinking may have cleared some of its triggers.
      *seen.failure = with_triggers_of(*seen.failure, finding->failure);
    }
    if (counted.emplace(finding - run.findings.begin(), seen.result).second) ++finding->cases;
    if (finding->failure.kind == CaseKind::kHostile) {
      seen.result->properties[kHostileInput] = false;
    } else {
      seen.result->properties.erase(kHostileInput);  // It has this fault on milder input too.
    }
  }
  // One map for each finding is enough, and thousands would swamp the file.
  for (Result& result : run.results) result.error_map = {};
}

}  // namespace rnntlab::harness
