// The CTC loss, as the harness knows it. It has one row of scores for each frame.
#include "reference/ctc.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "harness/ops/any_ctc_op.hpp"
#include "harness/ops/ctc_stream.hpp"
#include "harness/ops/lattice_op.hpp"
#include "harness/ops/score_patterns.hpp"
#include "harness/run/aligning.hpp"
#include "harness/text.hpp"
#include "reference/log_math.hpp"

namespace rnntlab::harness {
namespace {

/// A path gives each label a frame of its own, with a blank between two that are the same.
void space_out(const Batch& batch, std::int64_t n, std::vector<int>& frames) {
  const std::vector<int>& labels = batch.labels[n];
  const auto gap = [&](std::size_t u) { return labels[u] == labels[u - 1] ? 2 : 1; };
  for (std::size_t u = 1; u < frames.size(); ++u) frames[u] = std::max(frames[u], frames[u - 1] + gap(u));
  for (std::size_t u = frames.size(); u > 0; --u) {
    frames[u - 1] = std::min(frames[u - 1], u == frames.size() ? batch.lengths[n].frames - 1 : frames[u] - gap(u));
  }
}

PathPlace locate_frame(const Batch& batch, const std::vector<int>& frames, const RowPlace& place) {
  const auto next = std::lower_bound(frames.begin(), frames.end(), place.t);
  const int label =
      frames.empty() ? batch.blank : batch.labels[place.n][std::min(next, frames.end() - 1) - frames.begin()];
  const bool emits = next != frames.end() && *next == place.t;
  return {emits ? label : batch.blank, emits ? batch.blank : label, true, place.t + 1 == batch.lengths[place.n].frames};
}

class CtcAnswers final : public LatticeAnswers {
 public:
  explicit CtcAnswers(const Batch& solved)
      : LatticeAnswers(
            solved,
            [](std::int64_t /*n*/, reference::Utterance utterance) {
              return reference::solve_ctc(std::move(utterance));
            },
            solved.spec.setting("norm_by_times").get<bool>()) {}

  double closed_form_cost(std::int64_t n) const override {
    const auto [frames, labels] = batch.lengths[n];
    return reference::flat_ctc_cost(frames, labels, batch.repeats(n), frames == 0 ? 0 : flat_log_prob(n));
  }

  RowTerms terms_of(std::size_t /*input*/, const RowPlace& /*place*/, std::span<const float> row,
                    bool /*gathered*/) const override {
    return {static_cast<float>(std::accumulate(row.begin(), row.end(), 0.0))};
  }

  /// Every path leaves each frame by one class.
  std::vector<Identity> identities(std::size_t /*input*/, std::int64_t n,
                                   const std::function<RowTerms(int t, int u)>& terms_at) const override {
    std::vector<Identity> sums;
    sums.reserve(batch.lengths[n].frames);
    for (int t = 0; t < batch.lengths[n].frames; ++t) {
      sums.push_back({"gradients at t", t, terms_at(t, 0)[0], -scale(n), batch.lengths[n].labels + 1});
    }
    return sums;
  }

  /// The spans give a path frame by frame. It must be a best one, and the other details must follow from it.
  std::optional<std::string> fault_in_details(std::int64_t n, const std::vector<int>& starts,
                                              const PathDetails& details) const override {
    constexpr double kConfidenceBound = 1e-6;
    const auto [frames, labels] = batch.lengths[n];
    const std::vector<float>& ends = details.at("ends");
    std::vector<int> path(frames, batch.blank);
    for (int u = 0; u < labels; ++u) {
      const bool needs_blank = u + 1 < labels && batch.labels[n][u] == batch.labels[n][u + 1];
      const int latest = u + 1 < labels ? starts[u + 1] - (needs_blank ? 1 : 0) : frames;
      if (!is_whole_within(ends[u], starts[u] + 1, latest))
        return fmt::format("label {} starts at {}, and cannot end at {}", u, starts[u], ends[u]);
      std::fill(path.begin() + starts[u], path.begin() + static_cast<int>(ends[u]), batch.labels[n][u]);
    }
    reference::Row scores(frames);
    for (int t = 0; t < frames; ++t) {
      scores[t] = log_prob(n, t, path[t]);
      const double got = details.at("frame_scores")[t];
      if (static_cast<int>(details.at("path")[t]) != path[t])
        return fmt::format("the path at t={} disagrees with the spans", t);
      if (!(std::abs(got - scores[t]) <= kConfidenceBound * (1 + std::abs(scores[t])))) {
        return fmt::format("frame {} has the score {:.7g}, wanted {:.7g}", t, got, scores[t]);
      }
    }
    const double best = best_path(n, nullptr);
    if (std::abs(scores.sum() - best) > path_bound(n, best))
      return fmt::format("its ends score {:.9g}, and the best {:.9g}", scores.sum(), best);
    for (int u = 0; u < labels; ++u) {
      const double wanted = scores.segment(starts[u], static_cast<int>(ends[u]) - starts[u]).exp().mean();
      const double got = details.at("confidences")[u];
      if (got != static_cast<float>(wanted) && !(std::abs(got - wanted) <= kConfidenceBound * std::max(wanted, 1.0))) {
        return fmt::format("label {} has the confidence {:.7g}, wanted {:.7g}", u, got, wanted);
      }
    }
    for (const auto& [name, values] : details) {
      const bool is_by_frame = name == "path" || name == "frame_scores";
      if (!is_all_padding(std::span(values).subspan(is_by_frame ? frames : labels)))
        return "the padding of " + name + " is not -1 or NaN";
    }
    return std::nullopt;
  }

 private:
  double log_prob(std::int64_t n, int t, int v) const {
    Eigen::ArrayXf row(batch.classes());
    batch.inputs.front().read_row(n, t, 0, row.data());
    const bool is_logit = batch.spec.input == InputKind::kLogits;
    return (is_logit ? reference::Normaliser::of(row.cast<double>()) : reference::Normaliser()).log_prob(row[v]);
  }
};

class CtcOp final : public AnyCtcOp, public StreamingOp {
 public:
  CtcOp()
      : AnyCtcOp("ctc", "CTC", {{"norm_by_times", "CTC: whether gradients are divided by T"}}, {batch_major_axis()}) {}

  RowSource generate(const Batch& batch, std::size_t /*input*/) const override {
    return make_score_pattern(batch, {space_out, locate_frame});
  }

  std::unique_ptr<Answers> solve(const Batch& batch) const override { return std::make_unique<CtcAnswers>(batch); }

  Work work(const Batch& batch, const api::Call& call) const override {
    const std::int64_t scores = batch.inputs.front().live_rows(batch.lengths) * batch.classes();
    return count_lattice_work(AnyCtcOp::work(batch, call), batch,
                              static_cast<double>(std::min(batch.live_cells(), scores)));
  }

  Paths align_streamed(const api::Kernel& backend, const Batch& batch, std::int64_t chunk_frames) const override {
    return align_through_stream(backend, batch, chunk_frames);
  }
};

const OpRegistration ctc_registration([]() -> std::unique_ptr<Op> { return std::make_unique<CtcOp>(); });

}  // namespace
}  // namespace rnntlab::harness
