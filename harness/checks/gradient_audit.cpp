#include "harness/checks/gradient_audit.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "harness/cases/op.hpp"
#include "harness/checks/causes.hpp"
#include "harness/results/check_names.hpp"
#include "harness/results/result.hpp"

namespace rnntlab::harness {
namespace {

auto as_array(std::span<const float> values) {
  return Eigen::Map<const Eigen::ArrayXf>(values.data(), std::ssize(values));
}

}  // namespace

const char* symptom_of(double got) { return std::isnan(got) ? "NaN" : std::isinf(got) ? "infinite" : "value"; }

std::string utterance_name(const Batch& batch, std::int64_t n) {
  return fmt::format("utterance {} (T={}, L={})", n, batch.lengths[n].frames, batch.lengths[n].labels);
}

void GradientAudit::consider(Offenders& offenders, const Offender& offender) const {
  Offender& worst = offenders[standings_[order_.place(offender.row).n].traits];
  if (offender.severity > worst.severity || (offender.severity == worst.severity && offender.row < worst.row))
    worst = offender;
}

/// Under a loss scale, a right f16 gradient can be infinite, or can equal the poison, which is near the lowest f16.
bool GradientAudit::may_overflow(std::int64_t n) const { return standings_[n].largest_gradient > rounding_.overflow; }

GradientAudit::GradientAudit(const Oracle& oracle, const api::KernelInfo& backend, const Placement& placement,
                             std::size_t input, const std::vector<Tolerance>& tolerances)
    : oracle_(oracle),
      batch_(oracle.batch()),
      backend_(backend),
      placement_(placement),
      input_(input),
      order_(placement.inputs()[input].order),
      shape_(order_.shape()),
      tolerances_(tolerances),
      rounding_(rounding_of(static_cast<ElementType>(shape_.type))),
      has_row_sums_(oracle.answers().has_row_sums(input)),
      has_identities_(shape_.by_utterance && oracle.answers().has_identities(input)),
      has_unused_columns_(batch_.op().has_unused_columns(batch_.spec, input)) {
  find_standings();
}

/// A sum over the batch is spoiled by one bad score anywhere, and is as hard to grade as its hardest utterance.
void GradientAudit::find_standings() {
  standings_.resize(shape_.by_utterance ? batch_.utterances() : 1);
  for (std::int64_t n = 0; n < batch_.utterances(); ++n) {
    Standing& standing = standings_[shape_.by_utterance ? n : 0];
    const UtteranceStatus status = oracle_.status(n);
    if (shape_.by_utterance || status == UtteranceStatus::kBadScore) standing.status = status;
    standing.traits |= oracle_.traits(n);
    standing.crosses_masks = standing.crosses_masks || tolerances_[n].crosses_masks;
    standing.may_overflow_midway =
        standing.may_overflow_midway || tolerances_[n].largest_intermediate >= rounding_.overflow;
    if (shape_.by_utterance || status == UtteranceStatus::kOk) {
      standing.imprecise_ratio = std::min(standing.imprecise_ratio, tolerances_[n].imprecise_ratio);
    }
    standing.largest_gradient += oracle_.answers().largest_gradient(input_, n) * std::abs(batch_.weight(n));
  }
}

/// Each utterance adds its own error to a sum over the batch.
template <class Sum, class Factor>
Sum GradientAudit::tolerance_at(RowPlace place, Sum zero, const Factor& factor) const {
  Sum tolerance = std::move(zero);
  for (const std::int64_t end = shape_.by_utterance ? place.n + 1 : batch_.utterances(); place.n < end; ++place.n) {
    const double own = tolerances_[place.n].gradient;
    if (own > 0) tolerance += own * factor(place);
  }
  return tolerance;
}

std::uint64_t GradientAudit::read(Gradients where) {
  notes_.resize(order_.rows());
  return placement_.visit_gradient(input_, where, [&](std::span<const GradientRow> rows) { audit_rows(rows); });
}

void GradientAudit::read(const GradientPart& part) {
  has_identities_ = false;
  placement_.visit_rows(input_, part.rows, part.bytes.data(),
                        [&](std::span<const GradientRow> rows) { audit_rows(rows); });
}

void GradientAudit::audit_rows(std::span<const GradientRow> rows) {
  Tally tally;
  reference::Row wanted;
  for (const GradientRow& row : rows) audit(row, wanted, tally);
  const std::lock_guard lock(mutex_);
  for (const auto kind : {&Tally::unwritten, &Tally::padding, &Tally::live, &Tally::row_sums}) {
    for (const auto& [traits, offender] : tally.*kind) consider(tally_.*kind, offender);
  }
  tally_.overflows.merge(tally.overflows);
  tally_.largest_ratio = std::max(tally_.largest_ratio, tally.largest_ratio);
  tally_.largest_error = std::max(tally_.largest_error, tally.largest_error);
}

void GradientAudit::gather(const RowPlace& place, reference::Row& wanted) const {
  reference::Row gathered(shape_.width());
  for (int v = 0; v < gathered.size(); ++v) {
    const int column = batch_.op().gathered_column(batch_, place, v);
    gathered[v] = column == kNoColumn ? 0 : wanted[column];
  }
  wanted = std::move(gathered);
}

void GradientAudit::audit(const GradientRow& row, reference::Row& wanted, Tally& tally) {
  const auto [n, t, u, live] = row.place;
  const bool has_bad_score = live && standings_[n].status == UtteranceStatus::kBadScore;
  const bool is_ungraded = !backend_.has(kChecksInputs) && standings_[n].status == UtteranceStatus::kBadScore;
  if (has_bad_score && !as_array(row.values).allFinite()) tally.overflows.insert(n);
  if (is_ungraded) return;
  if (row.first_unwritten && !(live && may_overflow(n)))
    return consider(tally.unwritten, {1, row.index, *row.first_unwritten});
  if (!live) {
    const double allowed = shape_.by_utterance ? tolerances_[n].padding : 0;
    const auto found = std::find_if(row.values.begin(), row.values.end(),
                                    [allowed](float value) { return !(std::abs(value) <= allowed); });
    if (found != row.values.end())
      consider(tally.padding, {1, row.index, static_cast<int>(found - row.values.begin()), *found});
    return;
  }
  if (has_bad_score || !standings_[n].crosses_masks || backend_.grade == Grade::kStrict)
    audit_unused_column(row, tally);
  if (has_bad_score) return;
  if (standings_[n].crosses_masks) {
    // In float32 logarithms the exponent of such a posterior is all rounding error, and may overflow.
    const auto found = std::find_if(row.values.begin(), row.values.end(), [may_be_infinite = may_overflow(n)](float x) {
      return may_be_infinite ? std::isnan(x) : !std::isfinite(x);
    });
    if (found != row.values.end() && backend_.grade == Grade::kStrict) {
      consider(tally.live, {kWorstRatio, row.index, static_cast<int>(found - row.values.begin()), *found, 0, INFINITY});
      tally.largest_ratio = kWorstRatio;
    }
    return;
  }
  if (standings_[n].may_overflow_midway && !as_array(row.values).allFinite()) return;
  oracle_.gradient(input_, row.place, wanted);
  if (shape_.gathered) gather(row.place, wanted);
  if (!oracle_.answers().has_element_bounds()) {
    const double tolerance = tolerance_at(row.place, 0.0, [](const RowPlace& /*place*/) { return 1; });
    return audit_values(row, wanted, reference::Row::Constant(wanted.size(), tolerance), tally);
  }
  const auto bounds = [&](const RowPlace& place) {
    reference::Row of_utterance = oracle_.answers().element_bounds(input_, place, backend_.grade);
    if (shape_.gathered) gather(place, of_utterance);
    return of_utterance;
  };
  audit_values(row, wanted, tolerance_at(row.place, reference::Row::Zero(wanted.size()).eval(), bounds), tally);
}

void GradientAudit::audit_values(const GradientRow& row, reference::Row& wanted, const auto& tolerance, Tally& tally) {
  for (Eigen::Index v = 0; may_overflow(row.place.n) && v < wanted.size(); ++v) {
    const double farthest = (std::abs(wanted[v]) + tolerance[v]) * (1 + rounding_.relative);
    const bool has_overflowed = row.values[v] == std::copysign(HUGE_VAL, wanted[v]) && farthest >= rounding_.overflow;
    if (has_overflowed) wanted[v] = row.values[v];
  }
  compare(row, wanted, tolerance, tally);
  if (has_row_sums_ && wanted.allFinite()) compare_sums(row, wanted, tolerance.maxCoeff(), tally);
}

void GradientAudit::audit_unused_column(const GradientRow& row, Tally& tally) const {
  const int unused = has_unused_columns_ ? batch_.op().unused_column(batch_, row.place, shape_.gathered) : kNoColumn;
  if (unused != kNoColumn && row.values[unused] != 0)
    consider(tally.padding, {1, row.index, unused, row.values[unused]});
}

void GradientAudit::compare(const GradientRow& row, const reference::Row& wanted, const auto& tolerance, Tally& tally) {
  const auto got = as_array(row.values).cast<double>();
  const auto errors = (got == wanted).select(0.0, (got - wanted).abs());
  const auto bounds = (wanted.abs() + tolerance) * rounding_.relative + (tolerance + rounding_.absolute);
  const double error = errors.maxCoeff<Eigen::PropagateNaN>();
  const double ratio = error == 0             ? 0
                       : std::isfinite(error) ? std::min((errors / bounds).maxCoeff(), kWorstRatio)
                                              : kWorstRatio;
  if (!notes_.empty()) notes_[row.index].ratio = static_cast<float>(ratio);
  if (has_identities_)
    notes_[row.index].terms = oracle_.answers().terms_of(input_, row.place, row.values, shape_.gathered);
  if (std::isfinite(error)) tally.largest_error = std::max(tally.largest_error, error);
  tally.largest_ratio = std::max(tally.largest_ratio, ratio);
  if (ratio <= 1) return;

  Eigen::Index worst = 0;
  errors.isFinite().select(errors / bounds, kWorstRatio * kWorstRatio).maxCoeff(&worst);
  consider(tally.live, {ratio, row.index, static_cast<int>(worst), row.values[worst], wanted[worst], bounds[worst]});
}

/// With many classes, each one's softmax term is smaller than the bound on an element, and only their sum shows that
/// they are off. The blank, the label and the softmax term may each be off by the tolerance.
void GradientAudit::compare_sums(const GradientRow& row, const reference::Row& wanted, double tolerance,
                                 Tally& tally) const {
  const double sum = as_array(row.values).cast<double>().sum();
  const auto classes = static_cast<double>(wanted.size());
  // A float32 sum of V equal terms can round the same way at every step.
  const double summing =
      backend_.grade == Grade::kFloat32 ? classes * rounding_of(ElementType::kFloat32).relative / 2 : 0;
  const double bound =
      3 * tolerance + (rounding_.relative + summing) * wanted.abs().sum() + rounding_.absolute * classes;
  const double ratio = std::abs(sum - wanted.sum()) / bound;
  // A sum that is not finite has an element that has failed already.
  if (ratio > 1 && std::isfinite(ratio))
    consider(tally.row_sums, {ratio, row.index, kNoColumn, sum, wanted.sum(), bound});
}

std::string GradientAudit::describe(const Offender& offender) const {
  const RowPlace place = order_.place(offender.row);
  std::vector<std::string> parts;
  if (shape_.by_utterance) parts.push_back(utterance_name(batch_, place.n));
  if (shape_.by_frame) parts.push_back(fmt::format("t={}", place.t));
  if (shape_.by_column || shape_.columns > 1)
    parts.push_back(fmt::format("{}{}", shape_.by_column ? "u=" : "row ", place.u));
  parts.push_back(offender.column == kNoColumn
                      ? "all classes"
                      : batch_.op().column_name(batch_, input_, place, offender.column, shape_.gathered));
  return fmt::format("{}", fmt::join(parts, ", "));
}

/// Where there are several gradients, the symptom names this one, so that a fault in each makes a finding of its own.
Failure GradientAudit::of_this_input(Failure failure) const {
  if (batch_.gradient_count() == 1) return failure;
  failure.symptom += " in " + shape_.name;
  failure.message = shape_.name + ": " + failure.message;
  return failure;
}

std::optional<Failure> GradientAudit::check_identities(std::int64_t n) const {
  if (oracle_.status(n) != UtteranceStatus::kOk || tolerances_[n].crosses_masks) return std::nullopt;
  // At that length a correct float32 kernel's rounding can be a bias of any size.
  if (tolerances_[n].inconclusive || may_overflow(n)) return std::nullopt;
  const auto terms_at = [&](int t, int u) { return notes_[order_.row(n, t, u)].terms; };
  for (const Identity& identity : oracle_.answers().identities(input_, n, terms_at)) {
    const double wanted = identity.wanted * batch_.weight(n);
    const double bound = 2 * tolerances_[n].gradient + rounding_.relative * std::abs(wanted) +
                         rounding_.absolute * static_cast<double>(identity.terms);
    const double error = std::abs(identity.sum - wanted);
    if (error <= bound) continue;
    Failure failure{check::kIdentities, symptom_of(identity.sum),
                    fmt::format("{}: the {}={} sum to {:.7g}, wanted {:.7g}, bound {:.2g}", utterance_name(batch_, n),
                                identity.subject, identity.index, identity.sum, wanted, bound)};
    failure.imprecise = error <= tolerances_[n].imprecise_ratio * bound;
    return with_traits(of_this_input(failure), oracle_.traits(n));
  }
  return std::nullopt;
}

ErrorMap GradientAudit::map_errors(std::int64_t n) const {
  constexpr int kFrameBlocks = 48;
  constexpr int kColumnBlocks = 24;
  ErrorMap map{n, shape_.live_frames(batch_.lengths[n]), shape_.live_columns(batch_.lengths[n]), {}};
  map.ratios.assign(std::min(map.frames, kFrameBlocks), std::vector<float>(std::min(map.columns, kColumnBlocks)));
  for (int t = 0; t < map.frames; ++t) {
    std::vector<float>& blocks = map.ratios[t * map.ratios.size() / map.frames];
    for (int u = 0; u < map.columns; ++u) {
      float& block = blocks[u * blocks.size() / map.columns];
      block = std::max(block, notes_[order_.row(n, t, u)].ratio);
    }
  }
  return map;
}

void GradientAudit::report(Judgement& judgement) const {
  const auto record = [&](const char* check, const Offenders& offenders, const auto& make) {
    judgement.record(check, std::nullopt);
    for (const auto& [traits, worst] : offenders) {
      Failure failure = make(worst, order_.place(worst.row).n);
      failure.message = describe(worst) + ": " + failure.message;
      judgement.record(check, with_traits(of_this_input(std::move(failure)), traits));
    }
  };
  const auto past_bound = [&](const char* check, const char* what) {
    return [this, check, what](const Offender& worst, std::int64_t n) {
      Failure failure{
          check, standings_[n].status == UtteranceStatus::kNoPath ? "no path" : symptom_of(worst.got),
          fmt::format("{} {:.7g}, wanted {:.7g}, bound {:.2g}", what, worst.got, worst.wanted, worst.bound)};
      failure.imprecise = worst.severity <= standings_[n].imprecise_ratio;
      return failure;
    };
  };
  record(check::kUnwritten, tally_.unwritten, [](const Offender& /*worst*/, std::int64_t /*n*/) {
    return Failure{check::kUnwritten, "gradient", "the gradient was never written"};
  });
  record(check::kGradient, tally_.live, past_bound(check::kGradient, "gradient"));
  record(check::kPaddingGradient, tally_.padding, [](const Offender& worst, std::int64_t /*n*/) {
    return Failure{check::kPaddingGradient, symptom_of(worst.got),
                   fmt::format("padding has gradient {:.7g}, wanted 0", worst.got)};
  });
  if (has_row_sums_) record(check::kRowSums, tally_.row_sums, past_bound(check::kRowSums, "the gradients sum to"));
  for (std::int64_t n = 0; has_identities_ && tally_.unwritten.empty() && n < batch_.utterances(); ++n) {
    judgement.record(check::kIdentities, check_identities(n));
  }
  if (!notes_.empty() && !tally_.live.empty() && shape_.by_utterance && judgement.error_map.ratios.empty())
    judgement.error_map = map_errors(order_.place(tally_.live.begin()->second.row).n);
  judgement.gradient_error = std::max(judgement.gradient_error, tally_.largest_error);
  judgement.share_of_bound = std::max(judgement.share_of_bound, tally_.largest_ratio);
}

}  // namespace rnntlab::harness
