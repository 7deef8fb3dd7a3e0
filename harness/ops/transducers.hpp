#pragma once

#include "harness/ops/lattice_op.hpp"
#include "harness/ops/score_patterns.hpp"
#include "reference/transducer.hpp"

// What the operations on a transducer's lattice have in common.
namespace rnntlab::harness {

/// The lattice that the case's settings ask for, without its ranges.
reference::Variant variant_of(const CaseSpec& spec);

class TransducerOp : public Op {
 public:
  /// Throws UsageError, with the library's message, for options that the library refuses.
  void check(const CaseSpec& spec) const override;
  int duration_columns(const CaseSpec& spec) const override;
  int big_blanks(const CaseSpec& spec) const override;
  /// Where a label takes a frame, more labels would leave most short utterances with no path.
  int most_labels(const CaseSpec& spec, int frames) const override;
  /// There, the fewest frames that a path needs and, in every other utterance, one fewer.
  std::int64_t tight_frames(const Batch& batch, std::int64_t n) const override;
  double reference_bytes(const Batch& batch) const override;

 protected:
  /// The help of the lattices' own options is added to `option_help`.
  TransducerOp(std::string_view name, std::string title, std::map<std::string, std::string> option_help = {},
               const std::vector<Axis>& more_axes = {});
};

/// Plants paths that the case's lattice has, and that emit at most `most_in_frame` labels in any frame.
PathPlanter transducer_planter(const CaseSpec& spec, int most_in_frame = INT_MAX);

/// For a live node. `kNoColumn` in the last column of the lattice.
int label_column(const Batch& batch, const RowPlace& place, bool gathered);

/// The terms are the gradients of the blank and of the label at a node. Every path emits each label once. Without
/// long arcs, it also leaves each frame once.
std::vector<Identity> transducer_identities(const Batch& batch, std::int64_t n,
                                            const std::function<RowTerms(int t, int u)>& terms_at);

}  // namespace rnntlab::harness
