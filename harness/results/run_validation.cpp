// What a result file must hold beyond the right types. Reports and comparisons rely on all of it without checking.
#include <set>

#include "harness/cases/sweep.hpp"
#include "harness/results/run.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

constexpr std::size_t kMaxBackends = 1000;
/// Far past any error between floats, and small enough that a product of three figures is still finite.
constexpr double kMaxFigure = 1e100;

void require_figure(const char* key, double value, double lowest = 0) {
  if (value >= lowest && value <= kMaxFigure) return;
  throw UsageError("{}: expected a number from {} to {}, got {}", key, lowest, kMaxFigure, value);
}

void validate_timing(const Timing& timing) {
  if (timing.samples.empty()) return;
  for (const double sample : timing.samples) require_figure("samples", sample);
  require_figure("copy_bandwidth", timing.copy_bandwidth, 1);
  require_figure("bytes", timing.bytes);
  require_figure("flops", timing.flops);
  require_figure("product_rate", timing.product_rate);
  require_figure("live_cells", timing.live_cells);
  require_figure("diagonals", timing.diagonals);
  for (const PhaseTime& phase : timing.phases) require_figure("seconds", phase.seconds);
}

void validate_error_map(const ErrorMap& map) {
  require_figure("frames", map.frames);
  require_figure("columns", map.columns);
}

void validate_result(const Result& result) {
  if (is_failure(result.outcome) == result.failures.empty()) {
    throw UsageError("its outcome is '{}', and it lists {} failures", name_of(result.outcome), result.failures.size());
  }
  require_figure("gradient_error", result.gradient_error);
  require_figure("cost_error", result.cost_error);
  require_figure("share_of_bound", result.share_of_bound);
  validate_timing(result.timing);
  validate_error_map(result.error_map);
}

}  // namespace

void validate(const Run& run) {
  if (run.kind != "verify" && run.kind != "bench")
    throw UsageError("kind: expected verify or bench, got '{}'", run.kind);
  if (!run.machine.is_object()) throw UsageError("machine: expected an object, got {}", run.machine.type_name());
  if (!run.benchmarks.is_array()) throw UsageError("benchmarks: expected a list, got {}", run.benchmarks.type_name());
  if (run.shard.index < 1 || run.shard.index > run.shard.count) {
    throw UsageError("shard: there is no shard {} of {}", run.shard.index, run.shard.count);
  }
  if (run.backends.size() > kMaxBackends) {
    throw UsageError("it lists {} backends, and the most is {}", run.backends.size(), kMaxBackends);
  }
  std::set<std::string> names;
  for (const BackendCard& card : run.backends) {
    if (!names.insert(card.name).second) throw UsageError("it lists the backend '{}' twice", card.name);
  }
  for (const Finding& finding : run.findings) {
    static_cast<void>(run.card(finding.backend));
    validate_error_map(finding.error_map);
    if (finding.cases < 0 || finding.cases > static_cast<int>(kMaxCases)) {
      throw UsageError("a finding counts {} cases, and a sweep has 0 to {}", finding.cases, kMaxCases);
    }
  }
  for (const auto& [backend, outcomes] : run.omitted) {
    static_cast<void>(run.card(backend));
    for (const auto& [outcome, count] : outcomes) {
      if (count >= 0 && count <= static_cast<std::int64_t>(kMaxCases)) continue;
      throw UsageError("counts: '{}' has {} results, and a sweep has 0 to {} cases", backend, count, kMaxCases);
    }
  }
  for (std::size_t i = 0; i < run.results.size(); ++i) {
    static_cast<void>(run.card(run.results[i].backend));
    try {
      validate_result(run.results[i]);
    } catch (const UsageError& error) {
      throw UsageError("result {}: {}", i + 1, error.what());
    }
  }
}

}  // namespace rnntlab::harness
