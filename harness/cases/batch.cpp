#include "harness/cases/batch.hpp"

#include <algorithm>
#include <array>

#include "harness/cases/case_call.hpp"
#include "harness/cases/case_folder.hpp"
#include "harness/cases/op.hpp"
#include "harness/cases/random.hpp"

namespace rnntlab::harness {
namespace {

std::vector<int> make_labels(const Batch& batch, std::int64_t n) {
  constexpr int kRepeatedRun = 3;
  const Random random = Random(batch.spec.seed).at(Use::kLabel, n);
  std::vector<int> labels(batch.lengths[n].labels);
  for (int u = 0; u < std::ssize(labels); ++u) {
    const int draw = batch.spec.labels == LabelPattern::kRepeated ? u / kRepeatedRun : u;
    labels[u] = batch.vocabulary.label(random.at(draw).below(batch.vocabulary.labels()));
  }
  return labels;
}

}  // namespace

Batch::Batch(const CaseSpec& settings, std::vector<Lengths> all_lengths)
    : spec(settings), vocabulary(settings.vocabulary()), blank(vocabulary.blank), lengths(std::move(all_lengths)) {
  for (InputShape& shape : input_shapes(sized_call(spec))) inputs.push_back({std::move(shape), {}});
}

const Input* Batch::find_input(std::string_view name) const {
  const int index = api::index_named(inputs, name);
  return index < 0 ? nullptr : &inputs[index];
}

std::int64_t Batch::live_cells() const {
  std::int64_t cells = 0;
  for (const Lengths own : lengths) cells += own.frames * (own.labels + std::int64_t{1});
  return cells;
}

std::int64_t Batch::total_labels() const {
  std::int64_t total = 0;
  for (const Lengths own : lengths) total += own.labels;
  return total;
}

std::int64_t Batch::gradient_count() const {
  return std::count_if(inputs.begin(), inputs.end(), [](const Input& input) { return input.has_gradient; });
}

int Batch::repeats(std::int64_t n) const {
  int count = 0;
  for (std::size_t u = 1; u < labels[n].size(); ++u) count += labels[n][u] == labels[n][u - 1] ? 1 : 0;
  return count;
}

float Batch::weight(std::int64_t n) const {
  constexpr std::array kUneven{-1.5F, 0.25F, 3.0F, 1.0F, 0.5F, 0.0F};
  constexpr float kLossScale = 65536;  // Where PyTorch's GradScaler starts.
  const float sign = signs.empty() ? 1 : signs[n];
  if (spec.weights == WeightPattern::kLossScale) return sign * kLossScale;
  return spec.weights == WeightPattern::kOnes ? sign : sign * kUneven[n % kUneven.size()];
}

UtteranceStatus Batch::damage(std::int64_t n) const {
  if (spec.damage == Damage::kLabels && n % 2 == 1 && lengths[n].labels > 0) return UtteranceStatus::kBadLabel;
  // Only at the end: in a packed layout a wrong length moves every utterance after it.
  if (spec.damage == Damage::kLengths && n > utterances() / 2) return UtteranceStatus::kBadLength;
  return UtteranceStatus::kOk;
}

Batch make_batch(const CaseSpec& spec) {
  if (!spec.folder.empty()) return read_case_folder(spec);
  Batch batch(spec, make_lengths(spec));
  for (std::int64_t n = 0; n < spec.utterances; ++n) batch.labels.push_back(make_labels(batch, n));
  spec.op->choose_labels(batch);
  for (std::int64_t n = 0; spec.lengths == "tight" && n < spec.utterances; ++n) {
    batch.lengths[n].frames =
        static_cast<int>(std::clamp<std::int64_t>(spec.op->tight_frames(batch, n), 1, spec.frames));
  }
  for (std::size_t i = 0; i < batch.inputs.size(); ++i) batch.inputs[i].source = spec.op->generate(batch, i);
  std::erase_if(batch.inputs, [](const Input& input) { return input.is_optional && !input.source; });
  return batch;
}

}  // namespace rnntlab::harness
