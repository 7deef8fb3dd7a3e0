#pragma once

#include <memory>
#include <vector>

#include "harness/cases/answers.hpp"
#include "harness/cases/batch.hpp"
#include "harness/cases/traits.hpp"

namespace rnntlab::harness {

/// A batch and what a backend must give for it: its operation's answers, under the rules that all operations share.
/// Those rules cover weights, illegal labels and lengths, and utterances with no path.
class Oracle {
 public:
  explicit Oracle(Batch batch);
  /// A batch that is like the solved one, such as the same with other weights. Unless it is given answers, it shares
  /// those of `solved`, which must outlast it.
  Oracle(const Oracle& solved, Batch batch, std::shared_ptr<const Answers> answers = nullptr);
  // The answers read their rows from the batch, by its address.
  Oracle(const Oracle&) = delete;
  Oracle& operator=(const Oracle&) = delete;

  const Batch& batch() const { return batch_; }
  const Answers& answers() const { return *answers_; }

  UtteranceStatus status(std::int64_t n) const;
  double cost(std::int64_t n) const;
  /// Weighted, and all 0 unless the status is kOk.
  Tolerance tolerance(std::int64_t n, Grade grade) const;

  /// A live row of an input's gradient, at its full width. It is weighted, and summed over the batch if the batch
  /// shares the input.
  void gradient(std::size_t input, const RowPlace& place, reference::Row& row) const {
    gradient(
        input, place, [this](std::int64_t n) { return batch_.weight(n); }, row);
  }
  /// The same with weights that are not the batch's own.
  void gradient(std::size_t input, RowPlace place, const std::function<double(std::int64_t n)>& weight,
                reference::Row& row) const;

  /// What is not ordinary about utterance n, or about any utterance. The first call reads every input, and must not
  /// run beside another.
  Traits traits(std::int64_t n) const;
  Traits traits() const;

 private:
  Batch batch_;
  std::shared_ptr<const Answers> answers_;
  mutable std::vector<Traits> traits_;
};

}  // namespace rnntlab::harness
