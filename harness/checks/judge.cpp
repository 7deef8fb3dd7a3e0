#include "harness/checks/judge.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "harness/cases/random.hpp"
#include "harness/cases/rounding.hpp"
#include "harness/checks/causes.hpp"
#include "harness/checks/gradient_audit.hpp"
#include "harness/results/check_names.hpp"

namespace rnntlab::harness {
namespace {

class CostAudit {
 public:
  CostAudit(const Oracle& oracle, const api::KernelInfo& backend, const std::vector<Tolerance>& tolerances,
            ElementType cost_type)
      : oracle_(oracle),
        backend_(backend),
        tolerances_(tolerances),
        scale_(backend.has(kFastEmitScalesCost) ? 1 + oracle.batch().spec.fastemit_lambda : 1),
        rounding_(backend.grade == Grade::kFloat32 && cost_type != ElementType::kFloat32
                      ? rounding_of(cost_type).relative
                      : 0) {}

  void check_written(const std::vector<float>& costs, Judgement& judgement) const {
    for_each_utterance(check::kUnwritten, judgement, [&](std::int64_t n) -> std::optional<Failure> {
      if (std::bit_cast<std::uint32_t>(costs[n]) != 0x01010101U * kUnwrittenByte) return std::nullopt;
      return Failure{check::kUnwritten, "cost", fmt::format("{}: the cost was never written", name(n))};
    });
  }

  void check_against_reference(const std::vector<float>& costs, Judgement& judgement) const {
    for_each_utterance(check::kCost, judgement, [&](std::int64_t n) {
      const double wanted = oracle_.cost(n) * scale_;
      const double error = std::abs(costs[n] - wanted);
      if (std::isfinite(error) && tolerances_[n].cost > 0 && !tolerances_[n].crosses_masks) {
        judgement.cost_error = std::max(judgement.cost_error, error);
        judgement.share_of_bound = std::max(judgement.share_of_bound, error / bound(n, costs[n]));
      }
      return compare(check::kCost, n, costs[n], wanted);
    });
  }

  std::optional<Failure> fault_in(std::int64_t n, float cost) const {
    return compare(check::kCost, n, cost, oracle_.cost(n) * scale_);
  }

  void check_against_closed_form(const std::vector<float>& costs, Judgement& judgement) const {
    for_each_utterance(check::kClosedForm, judgement, [&](std::int64_t n) {
      if (oracle_.status(n) != UtteranceStatus::kOk) return std::optional<Failure>();
      return compare(check::kClosedForm, n, costs[n], oracle_.answers().closed_form_cost(n) * scale_);
    });
  }

  void check_statuses(const std::vector<UtteranceStatus>& got, Judgement& judgement) const {
    for_each_utterance(check::kStatus, judgement, [&](std::int64_t n) -> std::optional<Failure> {
      if (got[n] == oracle_.status(n)) return std::nullopt;
      if (got[n] == UtteranceStatus::kNoPath && tolerances_[n].may_be_impossible) return std::nullopt;
      return Failure{check::kStatus, "wrong",
                     fmt::format("{}: status '{}', wanted '{}'", name(n), name_of(got[n]), name_of(oracle_.status(n)))};
    });
  }

 private:
  template <class Audit>
  void for_each_utterance(const char* check, Judgement& judgement, const Audit& audit) const {
    judgement.record(check, std::nullopt);
    for (std::int64_t n = 0; n < oracle_.batch().utterances(); ++n) {
      if (std::optional<Failure> failure = audit(n)) judgement.record(check, with_traits(*failure, oracle_.traits(n)));
    }
  }

  double bound(std::int64_t n, double got) const {
    const double shortfall = got < oracle_.cost(n) * scale_ ? tolerances_[n].cost_shortfall : 0;
    return (tolerances_[n].cost + shortfall) * scale_ + (std::isfinite(got) ? rounding_ * std::abs(got) : 0);
  }

  bool accepts(std::int64_t n, double got, double wanted) const {
    // What NaN scores should give is a convention of ours, which other interfaces do not promise.
    if (std::isnan(wanted)) return std::isnan(got) || !backend_.has(kChecksInputs);

    if (tolerances_[n].may_be_impossible)
      return got >= wanted - bound(n, got) || (got == 0 && oracle_.batch().spec.zero_infinity);
    return got == wanted || std::abs(got - wanted) <= bound(n, got);
  }

  std::optional<Failure> compare(const char* check, std::int64_t n, double got, double wanted) const {
    if (accepts(n, got, wanted)) return std::nullopt;
    if (tolerances_[n].may_be_impossible) {
      return Failure{check, symptom_of(got),
                     fmt::format("{}: cost {:.9g}; every path crosses a mask, so wanted {:.4g} or more, or +inf",
                                 name(n), got, wanted)};
    }
    const bool lacks_path = oracle_.status(n) == UtteranceStatus::kNoPath;
    Failure failure{check, lacks_path ? "no path" : symptom_of(got),
                    fmt::format("{}: cost {:.9g}, wanted {:.9g}, bound {:.2g}", name(n), got, wanted, bound(n, got))};
    failure.imprecise = std::isfinite(got) && std::abs(got - wanted) <= kImpreciseRatio * bound(n, got);
    return failure;
  }

  std::string name(std::size_t n) const { return utterance_name(oracle_.batch(), static_cast<std::int64_t>(n)); }

  const Oracle& oracle_;
  const api::KernelInfo& backend_;
  const std::vector<Tolerance>& tolerances_;
  double scale_;
  double rounding_;  ///< torchaudio and Apex return costs in the scores' type.
};

/// A backend need not write a report, but one that it writes must be right.
void audit_report(const Oracle& oracle, const std::vector<Tolerance>& tolerances, const std::string& name,
                  const std::vector<float>& values, Judgement& judgement) {
  for (std::int64_t n = 0; n < std::ssize(tolerances); ++n) {
    const UtteranceStatus status = oracle.status(n);
    if ((status != UtteranceStatus::kOk && status != UtteranceStatus::kNoPath) || tolerances[n].crosses_masks) continue;
    const reference::Row wanted = oracle.answers().report(name, n);
    if (wanted.size() == 0) return;
    const float* got = values.data() + n * wanted.size();
    std::optional<Failure> failure;
    for (Eigen::Index i = 0; i < wanted.size() && !failure; ++i) {
      if (std::abs(got[i] - wanted[i]) <= tolerances[n].report) continue;
      failure =
          with_traits({check::kReport, fmt::format("{} in {}", symptom_of(got[i]), name),
                       fmt::format("{}: {}, element {}: {:.7g}, wanted {:.7g}, bound {:.2g}", name,
                                   utterance_name(oracle.batch(), n), i, got[i], wanted[i], tolerances[n].report)},
                      oracle.traits(n));
    }
    judgement.record(check::kReport, failure);
  }
}

/// The utterances whose overflow no gradient has shown so far.
class HiddenOverflows {
 public:
  HiddenOverflows(const Oracle& oracle, const std::vector<float>& costs) : oracle_(oracle), costs_(costs) {
    for (std::int64_t n = 0; n < std::ssize(costs); ++n) {
      if (oracle.status(n) == UtteranceStatus::kBadScore) hidden_.push_back(n);
    }
    has_one_ = hidden_.size() == 1;
    std::erase_if(hidden_, [&](std::int64_t n) { return oracle.batch().weight(n) == 0; });
  }

  /// NaN in a gradient that the batch shares may be another utterance's.
  void look_in(const GradientAudit& gradient, bool is_shared) {
    std::erase_if(hidden_, [&](std::int64_t n) {
      return gradient.shows_overflow(n) && (!is_shared || has_one_ || !std::isfinite(costs_[n]));
    });
  }

  void report(Judgement& judgement) const {
    if (hidden_.empty()) return judgement.record(check::kOverflow, std::nullopt);
    const std::int64_t n = hidden_.front();
    const std::string message = fmt::format(
        "{}: cost {:.9g} and finite gradients, where plain PyTorch has NaN, so a loss scaler would not back off",
        utterance_name(oracle_.batch(), n), costs_[n]);
    judgement.record(check::kOverflow, with_traits({check::kOverflow, "hidden", message}, kOverflowedState));
  }

 private:
  const Oracle& oracle_;
  const std::vector<float>& costs_;
  std::vector<std::int64_t> hidden_;
  bool has_one_;
};

}  // namespace

void Judgement::record(const std::string& check, std::optional<Failure> failure) {
  if (std::find(checks.begin(), checks.end(), check) == checks.end()) checks.push_back(check);
  if (!failure) return;
  if (std::any_of(failures.begin(), failures.end(), [&](const Failure& known) { return explains(known, *failure); }))
    return;
  std::erase_if(failures, [&](const Failure& known) { return explains(*failure, known); });
  failures.push_back(std::move(*failure));
}

Judgement judge(const Oracle& oracle, const api::KernelInfo& backend, const Placement& placement, Gradients where) {
  Judgement judgement;
  std::vector<Tolerance> tolerances;
  judgement.kind = kind_of(oracle.traits() | traits_of_padding(oracle.batch().spec));
  judgement.cost_type = placement.collect_outputs(where);
  const std::vector<float> costs = placement.read_costs();
  for (std::int64_t n = 0; n < std::ssize(costs); ++n) {
    tolerances.push_back(oracle.tolerance(n, backend.grade));
    judgement.inconclusive = judgement.inconclusive || tolerances.back().inconclusive;
    judgement.bits += Random(std::bit_cast<std::uint32_t>(costs[n])).at(n).below(INT64_MAX);
  }

  const CostAudit cost_audit(oracle, backend, tolerances, judgement.cost_type);
  judgement.record(check::kRuns, std::nullopt);
  cost_audit.check_written(costs, judgement);
  cost_audit.check_against_reference(costs, judgement);
  HiddenOverflows overflows(oracle, costs);
  bool has_every_gradient = where != Gradients::kNotAsked;
  for (std::size_t input = 0; where != Gradients::kNotAsked && input < placement.inputs().size(); ++input) {
    if (!placement.inputs()[input].shape().has_gradient) continue;
    has_every_gradient = has_every_gradient && placement.asks_for_gradient(input);
    if (!placement.asks_for_gradient(input) && placement.inputs()[input].gradient->bytes() > 0) continue;
    GradientAudit gradient_audit(oracle, backend, placement, input, tolerances);
    judgement.bits += gradient_audit.read(where);
    gradient_audit.report(judgement);
    overflows.look_in(gradient_audit, !placement.inputs()[input].shape().by_utterance);
  }
  if (has_every_gradient && oracle.answers().must_show_overflow()) overflows.report(judgement);
  if (oracle.answers().has_closed_form()) cost_audit.check_against_closed_form(costs, judgement);
  if (backend.has(kChecksInputs)) cost_audit.check_statuses(placement.read_statuses(), judgement);
  const Reports reports = placement.read_reports();
  for (const auto& [name, values] : reports) audit_report(oracle, tolerances, name, values, judgement);
  judgement.figures = oracle.batch().op().figures(oracle.batch(), reports);
  // JSON cannot hold these, and a backend may report anything.
  std::erase_if(judgement.figures, [](const auto& figure) { return !std::isfinite(figure.second); });
  return judgement;
}

std::optional<Failure> fault_in_excerpt(const Oracle& oracle, const api::KernelInfo& backend,
                                        const Placement& placement, const Excerpt& excerpt,
                                        std::span<const std::int64_t> utterances, bool with_shared) {
  std::vector<Tolerance> tolerances(excerpt.costs.size());
  for (std::int64_t n = 0; n < std::ssize(tolerances); ++n) tolerances[n] = oracle.tolerance(n, backend.grade);
  Judgement judgement;
  const CostAudit cost_audit(oracle, backend, tolerances, excerpt.cost_type);
  for (const std::int64_t n : utterances) {
    if (const auto failure = cost_audit.fault_in(n, excerpt.costs[n])) {
      judgement.record(check::kCost, with_traits(*failure, oracle.traits(n)));
    }
  }
  for (const GradientPart& part : excerpt.parts) {
    const RowOrder& order = placement.inputs()[part.input].order;
    const bool is_judged =
        order.shape().by_utterance ? std::ranges::count(utterances, order.place(part.rows.first).n) > 0 : with_shared;
    if (!is_judged) continue;
    GradientAudit gradient_audit(oracle, backend, placement, part.input, tolerances);
    gradient_audit.read(part);
    gradient_audit.report(judgement);
  }
  const auto wrong = std::ranges::find(judgement.failures, false, &Failure::imprecise);
  return wrong == judgement.failures.end() ? std::nullopt : std::optional(*wrong);
}

bool judge_surroundings(const Oracle& oracle, const Placement& placement, Gradients where, Judgement& judgement) {
  const std::optional<std::string> guard = placement.broken_guard();
  const std::optional<std::string> input = placement.altered_input(where);
  const auto failure = [&](const char* check, const std::string& symptom, const std::string& message) {
    return std::optional(with_traits({check, symptom, message}, oracle.traits()));
  };
  judgement.record(check::kGuards, guard ? failure(check::kGuards, "write", *guard) : std::nullopt);
  judgement.record(check::kInputsAltered,
                   input ? failure(check::kInputsAltered, *input, "changed its input " + *input) : std::nullopt);
  return !guard && !input;
}

void apply(const Judgement& judgement, Result& result) {
  result.outcome = !judgement.passed()      ? Outcome::kFailed
                   : judgement.inconclusive ? Outcome::kInconclusive
                                            : Outcome::kPassed;
  result.checks = judgement.checks;
  result.kind = judgement.kind;
  result.failures = judgement.failures;
  // Harm to memory goes before wrong values, which may only follow from it.
  const auto order = [](const Failure& failure) {
    return std::tuple(failure.kind, failure.imprecise, !is_of_surroundings(failure));
  };
  std::stable_sort(result.failures.begin(), result.failures.end(),
                   [&](const Failure& a, const Failure& b) { return order(a) < order(b); });
  result.gradient_error = judgement.gradient_error;
  result.cost_error = judgement.cost_error;
  result.share_of_bound = judgement.share_of_bound;
  result.figures = judgement.figures;
  result.error_map = judgement.error_map;
}

}  // namespace rnntlab::harness
