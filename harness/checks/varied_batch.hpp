#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "harness/cases/random.hpp"
#include "harness/checks/judge.hpp"

// Gives each timed call an answer of its own, so that a kernel gains nothing by remembering one.
//
// Before each call, one frame of some utterances gets new values. All else stays: the addresses, the lengths, the
// labels and nearly all the values. So the work is the same, and a kernel that recognises a batch by any of those gives
// a stale answer. After the call, the costs and some rows of the gradients are kept, as an *excerpt*.
//
// An excerpt has rows of two utterances. One has not changed, and the batch's own answers judge it. The other has, and
// the reference solves it again, alone. Where the batch shares a gradient, such as the joiner's weight, only one
// utterance changes, so that the sum is known. Each call then also gives the utterances' weights new signs.
namespace rnntlab::harness {

class VariedBatch {
 public:
  /// What one call was given, and a part of what it wrote.
  struct Sample {
    Random random;
    std::int64_t changed = 0;  ///< The changed utterance whose rows are in the excerpt.
    Excerpt excerpt;
  };

  /// The choices are not those of the case's seed, so a kernel cannot know them.
  VariedBatch(const Oracle& solved, const api::KernelInfo& backend, Gradients where);

  /// The batch as it was. A placement for the calls must be made from this one, which has room for the signs.
  const Oracle& plain() const { return plain_; }

  /// Writes new values into the placement.
  Sample vary(Placement& placement, Padding padding);
  void restore(Placement& placement, Padding padding) const;

  /// After the call, once its outputs have been collected.
  void take_excerpt(const Placement& placement, Sample& sample) const;

  /// What is wrong in a sample, and not just imprecise. Unless `solves`, the changed utterance need only be written
  /// and finite, with zeros in its padding.
  std::optional<Failure> fault_in(const Sample& sample, const Placement& placement, bool solves) const;

 private:
  Batch batch_of(const Random& random) const;
  void upload(const Batch& batch, Placement& placement, Padding padding) const;

  const api::KernelInfo& backend_;
  Gradients where_;
  bool has_signs_;
  Oracle plain_;
  Random secret_;
  std::int64_t calls_ = 0;
  std::size_t input_ = 0;
  std::map<std::int64_t, int> frames_;  ///< The frame that changes, by utterance.
  std::optional<std::int64_t> unchanged_;
};

}  // namespace rnntlab::harness
