#include "harness/checks/varied_batch.hpp"

#include <algorithm>
#include <random>

#include "harness/cases/changes.hpp"

namespace rnntlab::harness {
namespace {

/// Each takes a copy to the device before every call.
constexpr std::int64_t kMostChangedUtterances = 64;
/// Each row of a shared gradient is a sum over the whole batch.
constexpr std::int64_t kSharedRowsInExcerpt = 4;

enum class Draw { kStart, kFrame, kCall, kSign, kJudged, kRows };

bool shares_a_gradient(const Batch& batch) {
  return std::ranges::any_of(batch.inputs, [](const Input& own) { return own.has_gradient && !own.by_utterance; });
}

Batch with_room_for_signs(Batch batch, bool has_signs) {
  batch.signs.assign(has_signs ? batch.utterances() : 0, 1);
  return batch;
}

/// One utterance's answers come from another solution. It has only what an excerpt is judged by. Given the same
/// solution twice, that utterance's answers are not known, and its outputs need only be finite.
class SplicedAnswers final : public Answers {
 public:
  SplicedAnswers(const Answers& most, const Answers& own, std::int64_t n) : most_(most), own_(own), n_(n) {}

  double cost(std::int64_t n) const override { return of(n).cost(n); }
  void gradient(std::size_t input, const RowPlace& place, reference::Row& row) const override {
    of(place.n).gradient(input, place, row);
  }
  Tolerance tolerance(std::int64_t n, Grade grade) const override {
    constexpr double kUnbounded = 1e30;
    Tolerance tolerance = of(n).tolerance(n, grade);
    if (is_unknown(n)) tolerance.cost = tolerance.gradient = kUnbounded;
    return tolerance;
  }
  bool has_element_bounds() const override { return most_.has_element_bounds(); }
  reference::Row element_bounds(std::size_t input, const RowPlace& place, Grade grade) const override {
    const reference::Row bounds = of(place.n).element_bounds(input, place, grade);
    return is_unknown(place.n) ? reference::Row::Ones(bounds.size()).eval() : bounds;
  }
  double largest_gradient(std::size_t input, std::int64_t n) const override { return of(n).largest_gradient(input, n); }
  bool has_row_sums(std::size_t input) const override { return most_.has_row_sums(input); }

 private:
  bool is_unknown(std::int64_t n) const { return n == n_ && &own_ == &most_; }
  const Answers& of(std::int64_t n) const { return n == n_ ? own_ : most_; }

  const Answers& most_;
  const Answers& own_;
  std::int64_t n_;
};

/// The others shrink to one cell. A batch of one would not do, since dropout's mask depends on an utterance's place.
Batch with_only(Batch batch, std::int64_t kept) {
  for (std::int64_t n = 0; n < batch.utterances(); ++n) {
    if (n == kept) continue;
    batch.lengths[n] = {std::min(batch.lengths[n].frames, 1), 0};
    batch.labels[n].clear();
  }
  return batch;
}

}  // namespace

VariedBatch::VariedBatch(const Oracle& solved, const api::KernelInfo& backend, Gradients where)
    : backend_(backend),
      where_(where),
      has_signs_(where != Gradients::kNotAsked && backend.has(kWeights) && shares_a_gradient(solved.batch())),
      plain_(solved, with_room_for_signs(solved.batch(), has_signs_)),
      secret_(std::random_device{}()) {
  const Batch& batch = plain_.batch();
  while (!(batch.inputs.at(input_).holds_floats() && batch.inputs[input_].by_frame)) ++input_;
  const std::int64_t utterances = batch.utterances();
  const std::int64_t wanted =
      shares_a_gradient(batch) ? 1 : std::clamp<std::int64_t>(utterances - 1, 1, kMostChangedUtterances);
  const std::int64_t start = secret_.at(Draw::kStart).below(utterances);
  for (std::int64_t i = 0; i < utterances; ++i) {
    const std::int64_t n = (start + i) % utterances;
    const int frames = batch.lengths[n].frames;
    if (plain_.status(n) != UtteranceStatus::kOk || frames == 0) continue;
    if (std::ssize(frames_) == wanted) {
      unchanged_ = n;
      break;
    }
    // Not the first frame or the last, whose values are the likeliest to serve as a batch's fingerprint.
    const int margin = frames > 2 ? 1 : 0;
    frames_[n] = margin + static_cast<int>(secret_.at(Draw::kFrame, n).below(frames - 2 * margin));
  }
}

Batch VariedBatch::batch_of(const Random& random) const {
  Batch batch = with_lower_values(plain_.batch(), random, [this](const InputShape& input, std::int64_t n, int t) {
    return input.tensor == plain_.batch().inputs[input_].tensor && frames_.contains(n) && frames_.at(n) == t;
  });
  for (std::size_t n = 0; n < batch.signs.size(); ++n)
    batch.signs[n] = random.at(Draw::kSign, n).below(2) == 0 ? 1 : -1;
  return batch;
}

void VariedBatch::upload(const Batch& batch, Placement& placement, Padding padding) const {
  const RowOrder& order = placement.inputs()[input_].order;
  for (const auto& [n, t] : frames_) placement.upload_rows(batch, input_, padding, order.rows_of_frame(n, t));
  placement.upload_weights(batch);
}

VariedBatch::Sample VariedBatch::vary(Placement& placement, Padding padding) {
  Sample sample{secret_.at(Draw::kCall, calls_++), 0, {}};
  upload(batch_of(sample.random), placement, padding);
  return sample;
}

void VariedBatch::restore(Placement& placement, Padding padding) const { upload(plain_.batch(), placement, padding); }

void VariedBatch::take_excerpt(const Placement& placement, Sample& sample) const {
  const Random random = sample.random.at(Draw::kRows);
  sample.excerpt.costs = placement.read_costs();
  if (frames_.empty()) return;
  const auto [changed, changed_frame] =
      *std::next(frames_.begin(), random.at(Draw::kJudged).below(std::ssize(frames_)));
  sample.changed = changed;
  for (std::size_t input = 0; where_ != Gradients::kNotAsked && input < placement.inputs().size(); ++input) {
    const RowOrder& order = placement.inputs()[input].order;
    if (!order.shape().has_gradient) continue;
    const auto keep = [&](RowSpan rows) { sample.excerpt.parts.push_back(placement.read_gradient_rows(input, rows)); };
    if (!order.shape().by_utterance) {
      const std::int64_t count = std::min(order.rows(), kSharedRowsInExcerpt);
      keep({random.at(input).below(order.rows() - count + 1), count});
      continue;
    }
    const auto any_frame = [&](std::int64_t n) { return static_cast<int>(random.at(input, n).below(order.frames(n))); };
    keep(order.rows_of_frame(changed, order.shape().by_frame ? changed_frame : 0));
    if (order.shape().by_frame) keep(order.rows_of_frame(changed, any_frame(changed)));
    if (unchanged_) keep(order.rows_of_frame(*unchanged_, any_frame(*unchanged_)));
  }
}

std::optional<Failure> VariedBatch::fault_in(const Sample& sample, const Placement& placement, bool solves) const {
  const Batch batch = batch_of(sample.random);
  if (frames_.empty()) return std::nullopt;
  std::vector<std::int64_t> judged{sample.changed};
  if (unchanged_) judged.push_back(*unchanged_);
  std::optional<Oracle> own;
  if (solves) own.emplace(with_only(batch, sample.changed));
  const Answers& answers = own ? own->answers() : plain_.answers();
  const Oracle spliced(plain_, batch, std::make_shared<SplicedAnswers>(plain_.answers(), answers, sample.changed));
  return fault_in_excerpt(spliced, backend_, placement, sample.excerpt, judged, solves);
}

}  // namespace rnntlab::harness
