#include "harness/checks/oracle.hpp"

#include <cmath>

#include "harness/cases/op.hpp"

namespace rnntlab::harness {

Oracle::Oracle(Batch batch) : batch_(std::move(batch)), answers_(batch_.op().solve(batch_)) {}

Oracle::Oracle(const Oracle& solved, Batch batch, std::shared_ptr<const Answers> answers)
    : batch_(std::move(batch)), answers_(std::move(answers)) {
  if (!answers_) answers_ = solved.answers_;
  solved.traits(0);  // They are found once, and then copied.
  traits_ = solved.traits_;
}

Traits Oracle::traits(std::int64_t n) const {
  if (traits_.empty()) traits_ = traits_of_utterances(batch_);
  return traits_[n] | (status(n) == UtteranceStatus::kNoPath ? kLacksPath : 0U);
}

Traits Oracle::traits() const {
  Traits all = 0;
  for (std::int64_t n = 0; n < batch_.utterances(); ++n) all |= traits(n);
  return all;
}

UtteranceStatus Oracle::status(std::int64_t n) const {
  if (batch_.damage(n) != UtteranceStatus::kOk) return batch_.damage(n);
  const double cost = answers_->cost(n);
  return std::isnan(cost)   ? UtteranceStatus::kBadScore
         : std::isinf(cost) ? UtteranceStatus::kNoPath
                            : UtteranceStatus::kOk;
}

double Oracle::cost(std::int64_t n) const {
  if (batch_.damage(n) != UtteranceStatus::kOk) return NAN;
  return status(n) == UtteranceStatus::kNoPath && batch_.spec.zero_infinity ? 0 : answers_->cost(n);
}

Tolerance Oracle::tolerance(std::int64_t n, Grade grade) const {
  if (status(n) != UtteranceStatus::kOk) return {};
  Tolerance tolerance = answers_->tolerance(n, grade);
  tolerance.gradient *= std::abs(batch_.weight(n));
  tolerance.largest_intermediate *= std::abs(batch_.weight(n));
  return tolerance;
}

void Oracle::gradient(std::size_t input, RowPlace place, const std::function<double(std::int64_t n)>& weight,
                      reference::Row& row) const {
  const auto find_part = [&](reference::Row& part) {
    part.resize(batch_.inputs[input].width());
    if (status(place.n) != UtteranceStatus::kOk) return static_cast<void>(part.setZero());
    answers_->gradient(input, place, part);
    if (const double factor = weight(place.n); factor != 1) part *= factor;
  };
  find_part(row);
  if (batch_.inputs[input].by_utterance) return;
  reference::Row part;
  for (place.n = 1; place.n < batch_.utterances(); ++place.n) {
    find_part(part);
    row += part;
  }
}

}  // namespace rnntlab::harness
