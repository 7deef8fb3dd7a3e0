// The RNN-Transducer loss, as the harness knows it. A gathered row is (blank, label).
#include <fmt/format.h>

#include "harness/ops/transducers.hpp"
#include "reference/rnnt.hpp"

namespace rnntlab::harness {
namespace {

int blank_column(const Batch& batch, bool gathered) { return gathered ? 0 : batch.blank; }

class RnntAnswers final : public LatticeAnswers {
 public:
  RnntAnswers(const Batch& solved, const reference::Variant& variant, bool is_plain)
      : LatticeAnswers(solved,
                       [&](std::int64_t /*n*/, reference::Utterance utterance) -> std::unique_ptr<reference::Solution> {
                         if (is_plain) return reference::solve_rnnt(std::move(utterance));
                         return std::make_unique<reference::Transducer>(std::move(utterance), variant);
                       }),
        big_blank_durations_(variant.big_blank_durations),
        is_plain_(is_plain) {}

  bool has_closed_form() const override { return is_plain_ && LatticeAnswers::has_closed_form(); }
  double closed_form_cost(std::int64_t n) const override {
    return reference::flat_rnnt_cost(batch.lengths[n].frames, batch.lengths[n].labels, flat_log_prob(n));
  }

  RowTerms terms_of(std::size_t /*input*/, const RowPlace& place, std::span<const float> row,
                    bool gathered) const override {
    const int label = label_column(batch, place, gathered);
    float frames_taken = row[blank_column(batch, gathered)];
    for (int i = 0; i < std::ssize(big_blank_durations_); ++i)
      frames_taken += static_cast<float>(big_blank_durations_[i]) * row[batch.blank - 1 - i];
    return {frames_taken, label == kNoColumn ? 0 : row[label]};
  }

  std::vector<Identity> identities(std::size_t /*input*/, std::int64_t n,
                                   const std::function<RowTerms(int t, int u)>& terms_at) const override {
    return transducer_identities(batch, n, terms_at);
  }

 private:
  std::vector<int> big_blank_durations_;
  bool is_plain_;
};

class RnntOp final : public TransducerOp {
 public:
  RnntOp() : TransducerOp("rnnt", "RNN-T") {}

  RowSource generate(const Batch& batch, std::size_t /*input*/) const override {
    return make_score_pattern(batch, transducer_planter(batch.spec));
  }

  int gathered_column(const Batch& batch, const RowPlace& place, int column) const override {
    return column == 0 ? batch.blank : label_column(batch, place, false);
  }

  /// Arcs that leave the lattice are padding, but not in a row of logits, where they count toward the normaliser.
  bool has_unused_columns(const CaseSpec& spec, std::size_t /*input*/) const override {
    return spec.input == InputKind::kLogProbs;
  }

  int unused_column(const Batch& batch, const RowPlace& place, bool gathered) const override {
    if (label_column(batch, place, gathered) == kNoColumn) return gathered ? 1 : kNoColumn;
    return place.t + 1 == batch.lengths[place.n].frames ? blank_column(batch, gathered) : kNoColumn;
  }

  std::string column_name(const Batch& batch, std::size_t input, const RowPlace& place, int column,
                          bool gathered) const override {
    if (gathered) return column == 0 ? "blank" : "label";
    if (column == label_column(batch, place, false)) return fmt::format("label (class {})", column);
    return Op::column_name(batch, input, place, column, gathered);
  }

  std::unique_ptr<Answers> solve(const Batch& batch) const override {
    const reference::Variant variant = variant_of(batch.spec);
    return std::make_unique<RnntAnswers>(batch, variant, variant == reference::Variant{});
  }

  Work work(const Batch& batch, const api::Call& call) const override {
    return count_lattice_work(Op::work(batch, call), batch, 2 * static_cast<double>(batch.live_cells()));
  }
};

const OpRegistration rnnt_registration([]() -> std::unique_ptr<Op> { return std::make_unique<RnntOp>(); });

}  // namespace
}  // namespace rnntlab::harness
