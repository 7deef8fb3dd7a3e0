#include "harness/ops/transducers.hpp"

#include "harness/cases/case_call.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

std::vector<int> list_setting(const CaseSpec& spec, const char* key) {
  const auto found = spec.own_settings.find(key);
  return found == spec.own_settings.end() ? std::vector<int>() : found->second.get<std::vector<int>>();
}

bool labels_take_frames(const reference::Variant& variant) {
  return variant.topology != reference::Topology::kRegular ||
         (!variant.durations.empty() && std::ranges::min(variant.durations) > 0);
}

std::map<std::string, std::string> with_lattice_help(std::map<std::string, std::string> help) {
  help.insert({{"topology", "A transducer's lattice"},
               {"delay_penalty", "What a label gains for each frame by which it comes earlier"},
               {"hat", "Whether the blank has a sigmoid of its own, as in HAT"},
               {"big_blank_durations", "Multi-blank: the frames that each class just below the blank takes"},
               {"durations", "TDT: the frames that a token may take, by default 0,1,2,3,4"},
               {"sigma", "What is taken from the log-prob of each arc, for TDT and multi-blank"}});
  return help;
}

PathPlace locate_node(const Batch& batch, const std::vector<int>& frames, const RowPlace& place) {
  const auto [n, t, u, live] = place;
  const bool has_label = u < std::ssize(frames);
  const int label = has_label ? batch.labels[n][u] : batch.blank;
  const bool emits = has_label && t >= frames[u];
  return {emits ? label : batch.blank, emits ? batch.blank : label,
          (u == 0 || t >= frames[u - 1]) && (!has_label || t <= frames[u]),
          !has_label && t + 1 == batch.lengths[n].frames};
}

}  // namespace

reference::Variant variant_of(const CaseSpec& spec) {
  return {reference::topology_named(spec.setting("topology").get<std::string>()),
          list_setting(spec, "durations"),
          list_setting(spec, "big_blank_durations"),
          spec.setting("sigma").get<float>(),
          spec.setting("delay_penalty").get<float>(),
          spec.setting("hat").get<bool>()};
}

TransducerOp::TransducerOp(std::string_view name, std::string title, std::map<std::string, std::string> option_help,
                           const std::vector<Axis>& more_axes)
    : Op(name, std::move(title), with_lattice_help(std::move(option_help)), more_axes) {}

void TransducerOp::check(const CaseSpec& spec) const {
  if (spec.own_settings.empty()) return;  // A sweep may have a great many plain cases.
  // A case that is merely too large is skipped, with its reason, and must not stop the sweep.
  CaseSpec small = spec;
  small.utterances = small.frames = 1;
  if (const Status status = description().check(describe_call(small, {})); !status.ok())
    throw UsageError("{}", status.message);
}

int TransducerOp::duration_columns(const CaseSpec& spec) const {
  return static_cast<int>(list_setting(spec, "durations").size());
}

int TransducerOp::big_blanks(const CaseSpec& spec) const {
  return static_cast<int>(list_setting(spec, "big_blank_durations").size());
}

int TransducerOp::most_labels(const CaseSpec& spec, int frames) const {
  return !spec.own_settings.empty() && labels_take_frames(variant_of(spec)) ? frames / 2 : INT_MAX;
}

std::int64_t TransducerOp::tight_frames(const Batch& batch, std::int64_t n) const {
  const reference::Variant variant = variant_of(batch.spec);
  if (!labels_take_frames(variant)) return 1;
  const std::int64_t labels = batch.lengths[n].labels;
  return (variant.durations.empty() ? labels : (labels + 1) * std::ranges::min(variant.durations)) - n % 2;
}

double TransducerOp::reference_bytes(const Batch& batch) const {
  return Op::reference_bytes(batch) * variant_of(batch.spec).factors() / 2;
}

PathPlanter transducer_planter(const CaseSpec& spec, int most_in_frame) {
  const reference::Variant variant = variant_of(spec);
  const std::size_t most = labels_take_frames(variant) ? 1 : std::max(most_in_frame, 1);
  const auto space_labels = [most, last = variant.durations.empty() || most > 1 ? 1 : 2](
                                const Batch& batch, std::int64_t n, std::vector<int>& frames) {
    for (std::size_t u = most; u < frames.size(); ++u)
      frames[u] = std::max({frames[u], frames[u - 1], frames[u - most] + 1});
    for (std::size_t u = frames.size(); u-- > 0;) {
      frames[u] = std::min(frames[u], u + most < frames.size() ? frames[u + most] - 1 : batch.lengths[n].frames - last);
      frames[u] = std::max(u + 1 < frames.size() ? std::min(frames[u], frames[u + 1]) : frames[u], 0);
    }
  };
  return {space_labels, locate_node};
}

int label_column(const Batch& batch, const RowPlace& place, bool gathered) {
  if (!place.live || place.u >= batch.lengths[place.n].labels) return kNoColumn;
  return gathered ? 1 : batch.labels[place.n][place.u];
}

std::vector<Identity> transducer_identities(const Batch& batch, std::int64_t n,
                                            const std::function<RowTerms(int t, int u)>& terms_at) {
  const auto [frames, labels] = batch.lengths[n];
  const reference::Variant variant = variant_of(batch.spec);
  const double label_scale = 1.0 + batch.spec.fastemit_lambda;
  // A constrained label arc has a blank in it, which is counted already.
  const double labels_leave = variant.topology == reference::Topology::kModified ? 1 / label_scale : 0;
  std::vector<Identity> sums;
  sums.reserve(frames + labels);
  for (int t = 0; t < frames; ++t) {
    sums.push_back({labels_leave > 0 ? "blank and label gradients at t" : "blank gradients at t", t, 0, -1,
                    (labels_leave > 0 ? 2 : 1) * std::int64_t{labels + 1}});
  }
  for (int u = 0; u < labels; ++u) sums.push_back({"label gradients at u", u, 0, -label_scale, frames});
  for (int t = 0; t < frames; ++t) {
    for (int u = 0; u <= labels; ++u) {
      const auto [blank, label] = terms_at(t, u);
      sums[t].sum += blank + labels_leave * label;
      if (u < labels) sums[frames + u].sum += label;
    }
  }
  if (variant.factors() == reference::kFirstExtraFactor) return sums;

  // With long arcs the first term is the frames that a node's arcs take. Only the total over a path is known.
  Identity total{"gradients times their durations, over T", frames, 0, -1,
                 std::int64_t{labels + 1} * variant.factors() * frames};
  for (int t = 0; t < frames; ++t) total.sum += sums[t].sum / frames;
  sums.erase(sums.begin(), sums.begin() + frames);
  sums.push_back(total);
  return sums;
}

}  // namespace rnntlab::harness
