#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/cases/rounding.hpp"
#include "harness/checks/judge.hpp"

namespace rnntlab::harness {

/// "NaN", "infinite" or "value".
const char* symptom_of(double got);

/// "utterance 3 (T=20, L=4)".
std::string utterance_name(const Batch& batch, std::int64_t n);

/// Compares one input's gradient with the reference, element by element, as it streams from the device.
class GradientAudit {
 public:
  GradientAudit(const Oracle& oracle, const api::KernelInfo& backend, const Placement& placement, std::size_t input,
                const std::vector<Tolerance>& tolerances);

  /// Returns a hash of the tensor.
  std::uint64_t read(Gradients where);
  /// Only these rows, and so with no identities and no map of errors.
  void read(const GradientPart& part);
  void report(Judgement& judgement) const;
  /// For an utterance whose cost should be NaN: whether its rows, or those that the batch shares, are not all finite.
  bool shows_overflow(std::int64_t n) const { return tally_.overflows.contains(shape_.by_utterance ? n : 0); }

 private:
  /// The worst element of one kind. Ties go to the first, so the answer does not depend on the threads.
  struct Offender {
    double severity = 0;
    std::int64_t row = -1;
    int column = 0;
    double got = 0;
    double wanted = 0;
    double bound = 0;
  };

  /// The worst offender among the utterances of each set of traits, so that a corner's fault hides no ordinary one.
  using Offenders = std::map<Traits, Offender>;

  struct Tally {
    Offenders unwritten;
    Offenders padding;
    Offenders live;
    Offenders row_sums;
    std::set<std::int64_t> overflows;
    double largest_error = 0;
    double largest_ratio = 0;
  };

  /// Kept for each row, for the identities and the error map.
  struct RowNote {
    RowTerms terms{};
    float ratio = 0;
  };

  /// What holds for all the rows of one utterance. An input that the batch shares has one of these for all its rows.
  struct Standing {
    UtteranceStatus status = UtteranceStatus::kOk;
    Traits traits = 0;
    bool crosses_masks = false;
    bool may_overflow_midway = false;
    double imprecise_ratio = kImpreciseRatio;
    double largest_gradient = 0;
  };

  void find_standings();
  void audit_rows(std::span<const GradientRow> rows);
  template <class Sum, class Factor>
  Sum tolerance_at(RowPlace place, Sum zero, const Factor& factor) const;
  void consider(Offenders& offenders, const Offender& offender) const;
  bool may_overflow(std::int64_t n) const;
  void audit(const GradientRow& row, reference::Row& wanted, Tally& tally);
  void audit_unused_column(const GradientRow& row, Tally& tally) const;
  /// `tolerance` is an Eigen array with a value for each element.
  void audit_values(const GradientRow& row, reference::Row& wanted, const auto& tolerance, Tally& tally);
  void compare(const GradientRow& row, const reference::Row& wanted, const auto& tolerance, Tally& tally);
  void compare_sums(const GradientRow& row, const reference::Row& wanted, double tolerance, Tally& tally) const;
  void gather(const RowPlace& place, reference::Row& wanted) const;
  Failure of_this_input(Failure failure) const;
  std::string describe(const Offender& offender) const;
  std::optional<Failure> check_identities(std::int64_t n) const;
  ErrorMap map_errors(std::int64_t n) const;

  const Oracle& oracle_;
  const Batch& batch_;
  const api::KernelInfo& backend_;
  const Placement& placement_;
  std::size_t input_;
  const RowOrder& order_;
  const InputShape& shape_;
  const std::vector<Tolerance>& tolerances_;
  Rounding rounding_;
  bool has_row_sums_;
  bool has_identities_;
  bool has_unused_columns_;
  std::vector<Standing> standings_;
  std::mutex mutex_;
  Tally tally_;
  std::vector<RowNote> notes_;
};

}  // namespace rnntlab::harness
