#include "harness/sweeps/shrinker.hpp"

#include "harness/checks/causes.hpp"
#include "harness/elapsed.hpp"
#include "harness/results/check_names.hpp"
#include "harness/sweeps/runner.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

/// A cut may leave too few classes for the durations, for example.
bool is_a_case(const CaseSpec& spec) {
  try {
    check_case(spec);
    return true;
  } catch (const UsageError&) {
    return false;
  }
}

class Shrinker {
 public:
  Shrinker(Worker& worker, const BackendCard& backend, Shrunk start, double seconds)
      : worker_(worker), backend_(backend), seconds_(seconds), best_(std::move(start)) {}

  Shrunk run() {
    shed_triggers();
    for (Crop before; before != best_.crop && has_time();) {
      before = best_.crop;
      shrink_axis(&Crop::utterance_begin, &Crop::utterance_end);
      shrink_axis(&Crop::frame_begin, &Crop::frame_end);
      shrink_axis(&Crop::column_begin, &Crop::column_end);
      for (std::int64_t step = best_.crop.classes - 2; step > 0; step /= 2) {
        if (best_.crop.classes - step >= 2) try_moving(&Crop::classes, -step);
      }
    }
    return best_;
  }

 private:
  bool has_time() const { return elapsed_() < seconds_; }

  /// A kernel that crashes on every batch must not be put down to the padding, or to the one odd utterance that the
  /// cuts happen to keep.
  void shed_triggers() {
    constexpr std::int64_t kMostUtterancesToTry = 8;
    CaseSpec milder = best_.whole;
    if (std::exchange(milder.padding, PaddingPattern::kFinite) != PaddingPattern::kFinite) try_case(milder, best_.crop);
    for (std::int64_t n = 0; n < std::min(milder.utterances, kMostUtterancesToTry) && !best_.failure.triggers.empty();
         ++n) {
      Crop alone = best_.crop;
      alone.utterance_begin = n;
      alone.utterance_end = n + 1;
      try_case(best_.whole, alone);
    }
  }

  void shrink_axis(std::int64_t Crop::*begin, std::int64_t Crop::*end) {
    const Crop& crop = best_.crop;
    for (std::int64_t step = (crop.*end - crop.*begin) / 2; step > 0;) {
      const bool moved = try_moving(end, -step) || try_moving(begin, step);
      step = std::min(moved ? step : step / 2, (crop.*end - crop.*begin) / 2);
    }
  }

  bool try_moving(std::int64_t Crop::*edge, std::int64_t by) {
    Crop smaller = best_.crop;
    smaller.*edge += by;
    return try_case(best_.whole, smaller);
  }

  bool try_case(const CaseSpec& whole, const Crop& crop) {
    if (!has_time() || !is_a_case(cropped(whole, crop))) return false;
    Result result = run_one(worker_, whole, backend_, crop);
    explain_death(worker_, whole, crop, result);
    for (const Failure& failure : result.failures) {
      if (!explains(failure, best_.failure) || failure.imprecise != best_.failure.imprecise) continue;
      best_ = {whole, crop, result, failure};
      return true;
    }
    return false;
  }

  Worker& worker_;
  const BackendCard& backend_;
  Elapsed elapsed_;
  double seconds_;
  Shrunk best_;
};

}  // namespace

Shrunk shrink(Worker& worker, const BackendCard& backend, const Result& failing, const Failure& failure,
              double seconds) {
  return Shrinker(worker, backend, {failing.spec, Crop::whole(failing.spec), failing, failure}, seconds).run();
}

void explain_death(Worker& worker, const CaseSpec& spec, const std::optional<Crop>& crop, Result& result) {
  if (result.failures.empty() || result.failures.front().check != check::kRuns) return;
  Failure& failure = result.failures.front();
  Json request{{"case", spec}, {"explain", failure}};
  if (crop) request["crop"] = *crop;
  try {
    failure = worker.call(request)["failure"];
    result.kind = failure.kind;
  } catch (const WorkerDied&) {
    // The case itself has run the worker out of memory. The kind that its settings give will have to do.
    result.kind = failure.kind = kind_of(result.spec);
  }
}

}  // namespace rnntlab::harness
