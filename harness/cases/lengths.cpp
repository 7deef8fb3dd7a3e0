#include "harness/cases/lengths.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <tuple>

#include <fmt/ranges.h>
#include "harness/cases/op.hpp"
#include "harness/cases/random.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

constexpr int kDefaultFrames = 50;
constexpr int kDefaultColumns = 12;

std::vector<Lengths> first_rows(const CaseSpec& spec) {
  // A sweep asks once for each of its cases.
  static std::map<std::tuple<std::string, std::filesystem::file_time_type, int>, std::vector<Lengths>> files;
  std::error_code missing;
  const int fewest_frames = spec.op->description().fewest_frames;
  const auto key = std::tuple(spec.lengths, std::filesystem::last_write_time(spec.lengths, missing), fewest_frames);
  if (missing) {
    throw UsageError("lengths: '{}' is not {}, or a file that exists", spec.lengths, fmt::join(kLengthModels, ", "));
  }
  if (!files.contains(key)) files[key] = read_lengths_file(spec.lengths, fewest_frames);
  const std::vector<Lengths>& rows = files[key];
  if (std::ssize(rows) < spec.utterances) {
    throw UsageError("{}: has {} utterances, and N is {}", spec.lengths, rows.size(), spec.utterances);
  }
  return {rows.begin(), rows.begin() + spec.utterances};
}

/// Encoder frames at a percentile of LibriSpeech train-clean-100.
double speech_frames(double percentile) {
  constexpr std::array<std::pair<double, double>, 7> kFrames{
      {{1, 62}, {10, 160}, {25, 284}, {50, 343}, {75, 382}, {90, 416}, {99, 452}}};
  if (percentile <= kFrames.front().first) return kFrames.front().second;
  for (std::size_t i = 1; i < kFrames.size(); ++i) {
    const auto [low, low_frames] = kFrames[i - 1];
    const auto [high, high_frames] = kFrames[i];
    if (percentile <= high) return std::lerp(low_frames, high_frames, (percentile - low) / (high - low));
  }
  return kFrames.back().second;
}

/// LibriSpeech's spread of lengths, stretched so that the batch just fills T and U.
std::vector<Lengths> speech_lengths(const CaseSpec& spec, Random random) {
  constexpr double kLabelsPerFrame = 0.215;
  constexpr double kLabelsPerFrameDeviation = 0.040;
  std::vector<double> frames;
  std::vector<double> labels;
  for (std::int64_t n = 0; n < spec.utterances; ++n) {
    const double rate = kLabelsPerFrame + kLabelsPerFrameDeviation * random.at(Use::kLabelCount, n).normal();
    frames.push_back(speech_frames(100 * random.at(Use::kFrames, n).uniform()));
    labels.push_back(frames.back() * std::max(rate, 0.01));
  }
  const double frame_scale = static_cast<double>(spec.frames) / *std::max_element(frames.begin(), frames.end());
  const double label_scale = static_cast<double>(spec.columns - 1) / *std::max_element(labels.begin(), labels.end());
  std::vector<Lengths> lengths;
  lengths.reserve(frames.size());
  for (std::size_t n = 0; n < frames.size(); ++n) {
    lengths.push_back({std::max(static_cast<int>(std::lround(frames[n] * frame_scale)), 1),
                       static_cast<int>(std::lround(labels[n] * label_scale))});
  }
  return lengths;
}

}  // namespace

bool is_length_model(const std::string& name) { return std::ranges::count(kLengthModels, name) > 0; }

void complete_shape(CaseSpec& spec) {
  Lengths longest{kDefaultFrames, kDefaultColumns - 1};
  if (!is_length_model(spec.lengths)) {
    longest = {1, 0};
    for (const Lengths row : first_rows(spec)) {
      longest = {std::max(longest.frames, row.frames), std::max(longest.labels, row.labels)};
    }
    if ((spec.frames != 0 && spec.frames < longest.frames) || (spec.columns != 0 && spec.columns <= longest.labels)) {
      throw UsageError("{}: its first {} utterances need T >= {} and U >= {}", spec.lengths, spec.utterances,
                       longest.frames, longest.labels + 1);
    }
  }
  if (spec.frames == 0) spec.frames = longest.frames;
  if (spec.columns == 0) spec.columns = longest.labels + 1;
}

std::vector<Lengths> make_lengths(const CaseSpec& spec) {
  const Random random(spec.seed);
  if (!is_length_model(spec.lengths)) return first_rows(spec);
  if (spec.lengths == "speech") return speech_lengths(spec, random);

  Lengths longest{static_cast<int>(spec.frames), static_cast<int>(spec.columns - 1)};
  if (spec.lengths == "overpadded") longest = {std::max(longest.frames * 3 / 4, 1), longest.labels * 3 / 4};
  std::vector<Lengths> lengths(spec.utterances, longest);
  if (spec.lengths == "full" || spec.lengths == "tight") return lengths;
  // The longest stands in the middle, so that short utterances come both before and after it.
  for (std::int64_t n = 0; n < spec.utterances; ++n) {
    if (n == spec.utterances / 2) continue;
    lengths[n] = {1 + static_cast<int>(random.at(Use::kFrames, n).below(longest.frames)),
                  static_cast<int>(random.at(Use::kLabelCount, n).below(longest.labels + 1))};
    lengths[n].labels = std::min(lengths[n].labels, spec.op->most_labels(spec, lengths[n].frames));
  }
  return lengths;
}

}  // namespace rnntlab::harness
