#include "harness/checks/judge.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "harness/cases/random.hpp"
#include "harness/checks/check_names.hpp"
#include "harness/checks/gradient_audit.hpp"
#include "harness/checks/tolerance.hpp"

namespace rnntlab::harness {
namespace {

class CostAudit {
 public:
  CostAudit(const Oracle& oracle, const BackendInfo& backend, const std::vector<Tolerance>& tolerances,
            ElementType cost_type)
      : oracle_(oracle),
        backend_(backend),
        tolerances_(tolerances),
        scale_(backend.has(kFastEmitScalesCost) ? 1 + oracle.batch().spec.fastemit_lambda : 1),
        rounding_(backend.grade == Grade::kFloat32 && cost_type != ElementType::kFloat32
                      ? rounding_of(cost_type).relative
                      : 0) {}

  std::optional<Failure> unwritten(const std::vector<float>& costs) const {
    for (std::size_t n = 0; n < costs.size(); ++n) {
      if (std::bit_cast<std::uint32_t>(costs[n]) != 0x01010101U * kUnwrittenByte) continue;
      return Failure{check::kUnwritten, "cost", fmt::format("{}: the cost was never written", name(n))};
    }
    return std::nullopt;
  }

  std::optional<Failure> against_reference(const std::vector<float>& costs, Judgement& judgement) const {
    std::optional<Failure> first;
    for (std::int64_t n = 0; n < std::ssize(costs); ++n) {
      const double wanted = oracle_.cost(n) * scale_;
      const double error = std::abs(costs[n] - wanted);
      if (std::isfinite(error) && tolerances_[n].cost > 0 && !tolerances_[n].crosses_masks) {
        judgement.cost_error = std::max(judgement.cost_error, error);
        judgement.share_of_bound = std::max(judgement.share_of_bound, error / bound(n, costs[n]));
      }
      if (!first && !accepts(n, costs[n], wanted)) first = wrong(check::kCost, n, costs[n], wanted);
    }
    return first;
  }

  std::optional<Failure> against_closed_form(const std::vector<float>& costs) const {
    for (std::int64_t n = 0; n < std::ssize(costs); ++n) {
      const std::optional<double> wanted = oracle_.closed_form_cost(n);
      if (wanted && !accepts(n, costs[n], *wanted * scale_))
        return wrong(check::kClosedForm, n, costs[n], *wanted * scale_);
    }
    return std::nullopt;
  }

  std::optional<Failure> statuses(const std::vector<UtteranceStatus>& got) const {
    for (std::int64_t n = 0; n < std::ssize(got); ++n) {
      if (got[n] == oracle_.status(n)) continue;
      if (got[n] == UtteranceStatus::kNoPath && tolerances_[n].may_be_impossible) continue;
      return Failure{check::kStatus, "wrong",
                     fmt::format("{}: status '{}', wanted '{}'", name(n), name_of(got[n]), name_of(oracle_.status(n)))};
    }
    return std::nullopt;
  }

 private:
  double bound(std::int64_t n, double got) const {
    return tolerances_[n].cost * scale_ + (std::isfinite(got) ? rounding_ * std::abs(got) : 0);
  }

  bool accepts(std::int64_t n, double got, double wanted) const {
    // What NaN scores should give is a convention of ours, which other interfaces do not promise.
    if (std::isnan(wanted)) return std::isnan(got) || !backend_.has(kChecksInputs);

    if (tolerances_[n].may_be_impossible)
      return got >= wanted - bound(n, got) || (got == 0 && oracle_.batch().spec.zero_infinity);
    return got == wanted || std::abs(got - wanted) <= bound(n, got);
  }

  Failure wrong(const char* check, std::int64_t n, double got, double wanted) const {
    if (tolerances_[n].may_be_impossible) {
      return {check, symptom_of(got),
              fmt::format("{}: cost {:.9g}; every path crosses a mask, so wanted {:.4g} or more, or +inf", name(n), got,
                          wanted)};
    }
    const bool lacks_path = oracle_.status(n) == UtteranceStatus::kNoPath;
    return {check, lacks_path ? "no path" : symptom_of(got),
            fmt::format("{}: cost {:.9g}, wanted {:.9g}, bound {:.2g}", name(n), got, wanted, bound(n, got))};
  }

  std::string name(std::size_t n) const { return utterance_name(oracle_.batch(), static_cast<std::int64_t>(n)); }

  const Oracle& oracle_;
  const BackendInfo& backend_;
  const std::vector<Tolerance>& tolerances_;
  double scale_;
  double rounding_;  ///< torchaudio and Apex return costs in the scores' type.
};

}  // namespace

void Judgement::record(const char* check, std::optional<Failure> failure) {
  if (std::find(checks.begin(), checks.end(), check) == checks.end()) checks.emplace_back(check);
  const auto is_same = [&](const Failure& earlier) { return earlier.check == check; };
  if (failure && std::none_of(failures.begin(), failures.end(), is_same)) failures.push_back(std::move(*failure));
}

Judgement judge(const Oracle& oracle, const BackendInfo& backend, const Placement& placement, const Buffer* gradients) {
  Judgement judgement;
  std::vector<Tolerance> tolerances;
  const ElementType cost_type = placement.collect_outputs();
  const std::vector<float> costs = placement.read_costs();
  for (std::int64_t n = 0; n < std::ssize(costs); ++n) {
    tolerances.push_back(tolerance_for(oracle, n, backend.grade));
    judgement.inconclusive = judgement.inconclusive || tolerances.back().inconclusive;
    judgement.bits += Random(std::bit_cast<std::uint32_t>(costs[n])).at(n).below(INT64_MAX);
  }

  const CostAudit cost_audit(oracle, backend, tolerances, cost_type);
  GradientAudit gradient_audit(oracle, backend, placement, tolerances);
  if (gradients != nullptr) judgement.bits += gradient_audit.read(*gradients);
  judgement.record(check::kRuns, std::nullopt);
  judgement.record(check::kUnwritten, cost_audit.unwritten(costs));
  judgement.record(check::kCost, cost_audit.against_reference(costs, judgement));
  if (gradients != nullptr) gradient_audit.report(judgement);
  if (oracle.batch().spec.scores == ScorePattern::kFlat) {
    judgement.record(check::kClosedForm, cost_audit.against_closed_form(costs));
  }
  if (backend.has(kChecksInputs)) judgement.record(check::kStatus, cost_audit.statuses(placement.read_statuses()));
  return judgement;
}

void apply(const Judgement& judgement, Result& result) {
  result.outcome = !judgement.passed()      ? Outcome::kFailed
                   : judgement.inconclusive ? Outcome::kInconclusive
                                            : Outcome::kPassed;
  result.checks = judgement.checks;
  result.failures = judgement.failures;
  result.gradient_error = judgement.gradient_error;
  result.cost_error = judgement.cost_error;
  result.share_of_bound = judgement.share_of_bound;
  result.error_map = judgement.error_map;
}

}  // namespace rnntlab::harness
