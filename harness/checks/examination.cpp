#include "harness/checks/examination.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/checks/causes.hpp"
#include "harness/results/check_names.hpp"

namespace rnntlab::harness {
namespace {

/// The gravest failure that says an output is wrong, and not just imprecise.
std::optional<Failure> wrong_output(const Judgement& judgement) {
  std::optional<Failure> gravest;
  for (const Failure& failure : judgement.failures) {
    if (failure.imprecise || is_of_surroundings(failure)) continue;
    if (!gravest || failure.kind < gravest->kind) gravest = failure;
  }
  return gravest;
}

Failure seen_under(const Probe& probe, Failure failure) {
  failure.message = fmt::format("{}: {}", probe.condition, failure.message);
  return with_traits(std::move(failure), probe.traits);
}

Failure blamed_on(const Probe& probe, Failure failure) {
  failure.check = probe.check;
  failure.symptom = "changes the result";
  return seen_under(probe, std::move(failure));
}

}  // namespace

Examination::Examination(const api::Kernel& examined, const Oracle& answers, const RunOptions& run_options)
    : backend(examined),
      oracle(answers),
      options(run_options),
      stage(examined, answers, run_options),
      first_(stage.run()),
      verdict_(first_) {}

void Examination::blame_conditions() {
  const std::optional<Failure> symptom = wrong_output(first_);
  if (!symptom) return;
  for (const auto& [probe, kinder] : {
           std::pair{Probe{check::kWorkspace, "right only if the workspace starts as zeros"},
                     Conditions{Padding::kOrdinary, 0}},
           std::pair{Probe{check::kPaddingRead, "right only if the padding holds zeros"},
                     Conditions{Padding::kZero, 0}},
       }) {
    stage.set(oracle, kinder);
    const Judgement rerun = stage.run();
    if (wrong_output(rerun)) continue;
    const Judgement harsh = std::exchange(first_, rerun);
    verdict_ = rerun;
    for (const Failure& failure : harsh.failures) {
      if (is_of_surroundings(failure)) verdict_.record(failure.check, failure);
    }
    verdict_.record(probe.check, blamed_on(probe, *symptom));
    conditions_ = kinder;
    return;
  }
}

void Examination::probe_determinism() {
  const Probe probe{check::kDeterminism, "on a second, identical run"};
  bool same = false;
  // Other bits are a property. A wrong answer is a failure, whatever the backend claims.
  std::optional<Failure> fault = fault_in(probe, [&] {
    Judgement again = stage.run();
    same = again.bits == first_.bits;
    return again;
  });
  const bool claimed = backend.info().has(kDeterministic);
  if (!fault && !same && claimed)
    fault = blamed_on(probe, with_traits({"", "", "the outputs' bits differ"}, oracle.traits()));
  set_property(probe.check, same);
  if (fault || claimed) verdict_.record(probe.check, fault);
  // A kernel with atomics may repeat itself by luck, so only one that claims to is held to it later.
  repeats_ = same && claimed;
}

bool Examination::is_news(const Failure& failure) const {
  return std::none_of(first_.failures.begin(), first_.failures.end(), [&](Failure known) {
    if (known.check == failure.check) known.symptom = failure.symptom;
    return explains(known, failure) || leads_to(known, failure);
  });
}

std::optional<Failure> Examination::fault_in(const Probe& probe, const Rerun& rerun) {
  stage.set(oracle, conditions_);
  Judgement judgement;
  try {
    judgement = rerun();
  } catch (const BackendError& error) {
    if (error.code == StatusCode::kUnsupported && kind_of(probe.traits) != CaseKind::kHostile) throw;
    return seen_under(probe, with_traits(failure_from_error(probe.check, error.what()), oracle.traits()));
  }
  std::erase_if(judgement.failures, [&](const Failure& failure) { return !is_news(failure); });
  for (const Failure& failure : judgement.failures) {
    // A kernel at the edge of its bound may cross it on any rerun, whatever has changed.
    if (failure.imprecise || is_of_surroundings(failure)) verdict_.record(failure.check, seen_under(probe, failure));
  }
  if (const std::optional<Failure> wrong = wrong_output(judgement)) return blamed_on(probe, *wrong);
  if (!probe.same_bits || !repeats_ || judgement.bits == first_.bits || wrong_output(first_)) return std::nullopt;
  return blamed_on(probe, with_traits({"", "", "the outputs' bits differ from the first run's"}, oracle.traits()));
}

bool Examination::require_right(const Probe& probe, const Rerun& rerun) {
  try {
    record(probe.check, fault_in(probe, rerun));
    return true;
  } catch (const BackendError&) {
    return false;
  }
}

void Examination::measure(const Probe& probe, Feature claim, const Rerun& rerun) {
  const std::optional<Failure> fault = fault_in(probe, rerun);
  if (fault || !wrong_output(first_)) set_property(probe.check, !fault);
  if (backend.info().has(claim)) record(probe.check, fault);
}

void Examination::record(const char* check, std::optional<Failure> fault) {
  if (fault || !wrong_output(first_)) verdict_.record(check, std::move(fault));
}

void Examination::report(Result& result) const {
  apply(verdict_, result);
  result.properties = properties_;
}

}  // namespace rnntlab::harness
