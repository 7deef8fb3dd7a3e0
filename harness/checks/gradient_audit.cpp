#include "harness/checks/gradient_audit.hpp"

#include <fmt/core.h>

#include <cmath>

#include "harness/checks/check_names.hpp"

namespace rnntlab::harness {
namespace {

constexpr int kNoColumn = -1;
/// Stands for the error of a NaN, in figures that JSON must hold.
constexpr double kWorstRatio = 1e30;

auto as_array(std::span<const float> values) {
  return Eigen::Map<const Eigen::ArrayXf>(values.data(), std::ssize(values));
}

}  // namespace

const char* symptom_of(double got) { return std::isnan(got) ? "NaN" : std::isinf(got) ? "infinite" : "value"; }

std::string utterance_name(const Batch& batch, std::int64_t n) {
  return fmt::format("utterance {} (T={}, L={})", n, batch.lengths[n].frames, batch.lengths[n].labels);
}

void GradientAudit::Offender::consider(const Offender& other) {
  if (other.severity > severity || (other.severity == severity && other.row < row)) *this = other;
}

GradientAudit::GradientAudit(const Oracle& oracle, const BackendInfo& backend, const Placement& placement,
                             const std::vector<Tolerance>& tolerances)
    : oracle_(oracle),
      batch_(oracle.batch()),
      backend_(backend),
      placement_(placement),
      tolerances_(tolerances),
      gathered_(is_gathered(placement.problem().layout)),
      rounding_(rounding_of(batch_.spec.element_type)) {}

std::uint64_t GradientAudit::read(const Buffer& gradients) {
  notes_.resize(placement_.order().rows());
  return placement_.visit_rows(gradients, [&](std::span<const GradientRow> rows) {
    Tally tally;
    reference::Row wanted;
    for (const GradientRow& row : rows) audit(row, wanted, tally);
    const std::lock_guard lock(mutex_);
    tally_.unwritten.consider(tally.unwritten);
    tally_.padding.consider(tally.padding);
    tally_.live.consider(tally.live);
    tally_.largest_error = std::max(tally_.largest_error, tally.largest_error);
  });
}

int GradientAudit::blank_column() const { return gathered_ ? 0 : batch_.blank; }

int GradientAudit::label_column(const RowPlace& place) const {
  if (!place.live || batch_.spec.is_ctc() || place.u == batch_.lengths[place.n].labels) return kNoColumn;
  return gathered_ ? 1 : batch_.labels[place.n][place.u];
}

void GradientAudit::audit(const GradientRow& row, reference::Row& wanted, Tally& tally) {
  const auto [n, t, u, live] = row.place;
  const bool has_bad_score = live && oracle_.status(n) == UtteranceStatus::kBadScore;
  const bool is_ungraded = !backend_.has(kChecksInputs) && oracle_.status(n) == UtteranceStatus::kBadScore;
  if (is_ungraded) return;
  if (row.first_unwritten) return tally.unwritten.consider({1, row.index, *row.first_unwritten});
  if (!live) {
    const auto found = std::find_if(row.values.begin(), row.values.end(), [](float value) { return value != 0; });
    if (found != row.values.end())
      tally.padding.consider({1, row.index, static_cast<int>(found - row.values.begin()), *found});
    return;
  }
  if (has_bad_score || !tolerances_[n].crosses_masks || backend_.grade == Grade::kStrict)
    audit_leaving_arcs(row, tally);
  if (has_bad_score) return;
  if (tolerances_[n].crosses_masks) {
    // In float32 logarithms the exponent of such a posterior is all rounding error, and may overflow.
    const auto found = std::find_if(row.values.begin(), row.values.end(), [](float x) { return !std::isfinite(x); });
    if (found != row.values.end() && backend_.grade == Grade::kStrict) {
      tally.live.consider({kWorstRatio, row.index, static_cast<int>(found - row.values.begin()), *found, 0, INFINITY});
    }
    return;
  }
  oracle_.gradient(n, t, u, wanted);
  if (gathered_) {
    const double label = label_column(row.place) == kNoColumn ? 0 : wanted[batch_.labels[n][u]];
    wanted = Eigen::Array2d(wanted[batch_.blank], label);
  }
  compare(row, wanted, tally);
}

void GradientAudit::audit_leaving_arcs(const GradientRow& row, Tally& tally) const {
  if (batch_.spec.input != InputKind::kLogProbs) return;
  const bool has_label = label_column(row.place) != kNoColumn;
  const bool is_last_frame = row.place.t + 1 == batch_.lengths[row.place.n].frames;
  const int leaving = has_label ? (is_last_frame ? blank_column() : kNoColumn) : (gathered_ ? 1 : kNoColumn);
  if (leaving != kNoColumn && row.values[leaving] != 0)
    tally.padding.consider({1, row.index, leaving, row.values[leaving]});
}

void GradientAudit::compare(const GradientRow& row, const reference::Row& wanted, Tally& tally) {
  const double tolerance = tolerances_[row.place.n].gradient;
  const auto errors = (as_array(row.values).cast<double>() - wanted).abs();
  const auto bounds = (wanted.abs() + tolerance) * rounding_.relative + (tolerance + rounding_.absolute);
  const double error = errors.maxCoeff<Eigen::PropagateNaN>();
  const double ratio = error == 0             ? 0
                       : std::isfinite(error) ? std::min((errors / bounds).maxCoeff(), kWorstRatio)
                                              : kWorstRatio;
  const int label = label_column(row.place);
  const float leaving_frame =
      batch_.spec.is_ctc() ? static_cast<float>(as_array(row.values).cast<double>().sum()) : row.values[blank_column()];
  notes_[row.index] = {leaving_frame, label == kNoColumn ? 0 : row.values[label], static_cast<float>(ratio)};
  if (std::isfinite(error)) tally.largest_error = std::max(tally.largest_error, error);
  if (ratio <= tally.live.severity) return;

  Eigen::Index worst = 0;
  errors.isFinite().select(errors / bounds, kWorstRatio * kWorstRatio).maxCoeff(&worst);
  tally.live.consider({ratio, row.index, static_cast<int>(worst), row.values[worst], wanted[worst], bounds[worst]});
}

std::string GradientAudit::describe(const Offender& offender) const {
  const RowPlace place = placement_.order().place(offender.row);
  const std::string element = offender.column == blank_column() ? "blank"
                              : gathered_                       ? "label"
                              : offender.column == label_column(place)
                                  ? fmt::format("label (class {})", offender.column)
                                  : fmt::format("class {}", offender.column);
  return fmt::format("{}, t={}, {}{}", utterance_name(batch_, place.n), place.t,
                     batch_.spec.is_ctc() ? "" : fmt::format("u={}, ", place.u), element);
}

bool GradientAudit::has_identities() const {
  return batch_.spec.input == InputKind::kLogProbs && batch_.spec.clamp == 0;
}

/// Every path leaves each frame by one blank, or in CTC by one class, and emits each label once. These sums catch a
/// small bias that each element of a diffuse gradient hides.
std::optional<Failure> GradientAudit::check_identities(std::int64_t n) const {
  if (oracle_.status(n) != UtteranceStatus::kOk || tolerances_[n].crosses_masks) return std::nullopt;
  // At that length a correct float32 kernel's rounding can be a bias of any size.
  if (tolerances_[n].inconclusive) return std::nullopt;
  const int frames = batch_.lengths[n].frames;
  const int labels = batch_.rows_per_frame(n) - 1;
  std::vector<double> sums(frames + labels + 1);
  for (int t = 0; t < frames; ++t) {
    for (int u = 0; u <= labels; ++u) {
      const RowNote& note = notes_[placement_.order().row(n, t, u)];
      sums[t] += note.leaving_frame;
      sums[frames + u] += note.label;
    }
  }
  for (int i = 0; i < frames + labels; ++i) {
    const bool of_frame = i < frames;
    const double wanted = -batch_.gradient_scale(n) * (of_frame ? 1.0 : 1.0 + batch_.spec.fastemit_lambda);
    const double bound = 2 * tolerances_[n].gradient + rounding_.relative * std::abs(wanted) +
                         rounding_.absolute * (of_frame ? batch_.lengths[n].labels + 1 : frames);
    if (std::abs(sums[i] - wanted) <= bound) continue;
    return Failure{check::kIdentities, symptom_of(sums[i]),
                   fmt::format("{}: the {}={} sum to {:.7g}, wanted {:.7g}, bound {:.2g}", utterance_name(batch_, n),
                               batch_.spec.is_ctc() ? "gradients at t"
                               : of_frame           ? "blank gradients at t"
                                                    : "label gradients at u",
                               of_frame ? i : i - frames, sums[i], wanted, bound)};
  }
  return std::nullopt;
}

ErrorMap GradientAudit::map_errors(std::int64_t n) const {
  constexpr int kFrameBlocks = 48;
  constexpr int kColumnBlocks = 24;
  ErrorMap map{n, batch_.lengths[n].frames, batch_.rows_per_frame(n), {}};
  map.ratios.assign(std::min(map.frames, kFrameBlocks), std::vector<float>(std::min(map.columns, kColumnBlocks)));
  for (int t = 0; t < map.frames; ++t) {
    std::vector<float>& blocks = map.ratios[t * map.ratios.size() / map.frames];
    for (int u = 0; u < map.columns; ++u) {
      float& block = blocks[u * blocks.size() / map.columns];
      block = std::max(block, notes_[placement_.order().row(n, t, u)].ratio);
    }
  }
  return map;
}

void GradientAudit::report(Judgement& judgement) const {
  const auto& [unwritten, padding, live, largest_error] = tally_;
  const auto fail = [&](const char* check, bool failed, const auto& make) {
    judgement.record(check, failed ? std::optional<Failure>(make()) : std::nullopt);
  };
  fail(check::kUnwritten, unwritten.row >= 0, [&] {
    return Failure{check::kUnwritten, "gradient", describe(tally_.unwritten) + ": the gradient was never written"};
  });
  fail(check::kGradient, live.severity > 1, [&] {
    const Offender& worst = tally_.live;
    const std::int64_t n = placement_.order().place(worst.row).n;
    judgement.error_map = map_errors(n);
    return Failure{check::kGradient, oracle_.status(n) == UtteranceStatus::kNoPath ? "no path" : symptom_of(worst.got),
                   fmt::format("{}: gradient {:.7g}, wanted {:.7g}, bound {:.2g}", describe(worst), worst.got,
                               worst.wanted, worst.bound)};
  });
  fail(check::kPaddingGradient, padding.row >= 0, [&] {
    return Failure{
        check::kPaddingGradient, symptom_of(tally_.padding.got),
        fmt::format("{}: padding has gradient {:.7g}, wanted 0", describe(tally_.padding), tally_.padding.got)};
  });
  for (std::int64_t n = 0; has_identities() && unwritten.row < 0 && n < batch_.utterances(); ++n) {
    judgement.record(check::kIdentities, check_identities(n));
  }
  judgement.gradient_error = largest_error;
  judgement.share_of_bound = std::max(judgement.share_of_bound, live.severity);
}

}  // namespace rnntlab::harness
