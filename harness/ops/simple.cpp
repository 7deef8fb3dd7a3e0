// The simple and smoothed losses, as the harness knows them.
#include "reference/simple.hpp"

#include "harness/ops/transducers.hpp"
#include "harness/parallel.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

/// Each arc's normaliser is a float32 sum of products of two rounded exponentials.
constexpr double kProductErrorPerStep = 4e-7;

/// k2's smoothed loss puts 1e-20 in place of an am_only_scale of 0, and so reaches the padding by about that much. This
/// leaves room for a long batch under a loss scale, and is still far too small to move a parameter.
constexpr double kSmoothedPaddingGradient = 1e-12;

float am_only_scale(const CaseSpec& spec) { return spec.setting("am_only_scale").get<float>(); }

[[noreturn]] void refuse_coupling() {
  throw UsageError(
      "am_only_scale: it makes each cost depend on the other utterances and on the padding, so it can be judged only "
      "with N = 1 and full lengths");
}

/// The am favours what the planted path does in a frame, and the lm its column's label. Masks are in the am alone.
RowSource make_simple_pattern(const Batch& batch, bool is_am) {
  return [batch, is_am, paths = plant_paths(batch, transducer_planter(batch.spec)),
          masks = finite_masks(batch.spec.element_type)](std::int64_t n, int t, int u, float* row) {
    const std::vector<int>& labels = batch.labels[n];
    const auto [first, end] = std::equal_range(paths[n].begin(), paths[n].end(), t);
    const std::int64_t column = is_am ? first - paths[n].begin() : u;
    const int label = column < std::ssize(labels) ? labels[column] : batch.blank;
    const Random random = Random(batch.spec.seed).at(Use::kRow, is_am, n, t, u);
    draw_scores(batch.spec.scores, random, is_am && first == end ? batch.blank : label,
                {row, static_cast<std::size_t>(batch.classes())});

    const bool may_mask = is_am && first == end && label != batch.blank && random.at(Use::kMask).uniform() < 0.3;
    const bool is_middle = is_am ? t == batch.lengths[n].frames / 2 : u == batch.lengths[n].labels / 2;
    switch (batch.spec.scores) {
      case ScorePattern::kMasked:
        if (may_mask) row[label] = -INFINITY;
        break;
      case ScorePattern::kMaskedFinite:
        if (may_mask) row[label] = masks[t % masks.size()];
        break;
      case ScorePattern::kAllMasked:
        if (is_am) row[batch.blank] = masks[n % masks.size()];
        break;
      case ScorePattern::kNoPath:
        if (is_am && is_middle && n % 2 == 0) std::fill_n(row, batch.classes(), -INFINITY);
        break;
      case ScorePattern::kNonFinite:
        if (is_middle && n % 4 == (is_am ? 0 : 2)) row[label] = is_am ? NAN : INFINITY;
        break;
      default: break;
    }
  };
}

class SimpleAnswers final : public Answers {
 public:
  explicit SimpleAnswers(const Batch& batch) : batch_(batch), solutions_(batch.utterances()) {
    const reference::Variant variant = variant_of(batch.spec);
    const double lm_only = batch.spec.setting("lm_only_scale").get<float>();
    const double am_only = am_only_scale(batch.spec);
    parallel_for(batch.utterances(), batch.utterances() > 1, [&](std::int64_t n) {
      reference::SimpleUtterance own{read_rows(batch, batch.inputs[0], n),
                                     read_rows(batch, batch.inputs[1], n),
                                     batch.labels[n],
                                     batch.blank,
                                     lm_only,
                                     am_only};
      if (am_only > 0) own.log_unigram = reference::log_unigram_of(own.lm);
      reference::SimpleSolution& solution = solutions_[n] = solve_simple(own, variant);
      if (am_only > 0) solution.lm_gradient += reference::through_log_unigram(own.lm, solution.log_unigram_gradient);
      const double largest_score =
          own.am.rowwise().maxCoeff().abs().maxCoeff() + own.lm.rowwise().maxCoeff().abs().maxCoeff();
      solution.lattice.largest_log = std::max(solution.lattice.largest_log, largest_score);
    });
  }

  double cost(std::int64_t n) const override { return solutions_[n].lattice.cost; }

  void gradient(std::size_t input, const RowPlace& place, reference::Row& row) const override {
    row = (input == 0 ? solutions_[place.n].am_gradient.row(place.t) : solutions_[place.n].lm_gradient.row(place.u))
              .transpose();
  }

  Tolerance tolerance(std::int64_t n, Grade grade) const override {
    const reference::FactorSolution& lattice = solutions_[n].lattice;
    Tolerance tolerance =
        graded_tolerance(lattice.cost, lattice.largest_log, lattice.lowest_arc, batch_.lengths[n], grade);
    tolerance.cost += kProductErrorPerStep * steps(n);
    tolerance.report = tolerance.gradient;
    if (grade == Grade::kFloat32 && batch_.spec.setting("lm_only_scale").get<float>() > 0)
      tolerance.padding = kSmoothedPaddingGradient;
    return tolerance;
  }

  /// A row's gradient sums over a frame or a column, and so does its error.
  bool has_element_bounds() const override { return true; }
  reference::Row element_bounds(std::size_t input, const RowPlace& place, Grade /*grade*/) const override {
    double occupancy = 0;
    for (const reference::Grid& posteriors : solutions_[place.n].lattice.posteriors) {
      occupancy += input == 0 ? posteriors.row(place.t).sum() : posteriors.col(place.u).sum();
    }
    return reference::Row::Constant(batch_.classes(), std::max(occupancy, 1.0));
  }

  double largest_gradient(std::size_t /*input*/, std::int64_t n) const override { return 2 * steps(n); }
  bool has_row_sums(std::size_t /*input*/) const override { return true; }

  reference::Row report(std::string_view name, std::int64_t n) const override {
    const bool of_labels = name == "label_occupancies";
    const reference::FactorSolution& lattice = solutions_[n].lattice;
    const auto kind = std::ranges::find(lattice.kinds, of_labels ? 1 : 0, &reference::ArcKind::labels);
    const reference::Grid& posteriors = lattice.arc_posteriors[kind - lattice.kinds.begin()];
    reference::Grid padded = reference::Grid::Zero(batch_.spec.columns, batch_.spec.frames + (of_labels ? 1 : 0));
    padded.topLeftCorner(posteriors.cols(), posteriors.rows()) = posteriors.transpose();
    return Eigen::Map<const reference::Row>(padded.data(), padded.size() - (of_labels ? padded.cols() : 0));
  }

 private:
  double steps(std::int64_t n) const { return batch_.lengths[n].frames + batch_.lengths[n].labels; }

  const Batch& batch_;
  std::vector<reference::SimpleSolution> solutions_;
};

class SimpleOp final : public TransducerOp {
 public:
  SimpleOp()
      : TransducerOp("simple", "the simple loss",
                     {{"lm_only_scale", "The smoothed loss: the weight of the lm's own log-probs"},
                      {"am_only_scale", "The smoothed loss: the weight of the am's own log-probs"}}) {}

  void check(const CaseSpec& spec) const override {
    TransducerOp::check(spec);
    if (am_only_scale(spec) == 0) return;
    if (spec.utterances > 1 || spec.lengths == "overpadded" || spec.lengths == "tight") refuse_coupling();
    // `solve` would refuse it too, but only once the sweep had begun.
    if (spec.folder.empty() && make_lengths(spec).front().labels + 1 < spec.columns) refuse_coupling();
  }

  RowSource generate(const Batch& batch, std::size_t input) const override {
    return make_simple_pattern(batch, input == 0);
  }

  std::unique_ptr<Answers> solve(const Batch& batch) const override {
    if (am_only_scale(batch.spec) > 0 && batch.lengths.front().labels + 1 < batch.spec.columns) refuse_coupling();
    return std::make_unique<SimpleAnswers>(batch);
  }

  double reference_bytes(const Batch& batch) const override {
    const auto rows = static_cast<double>(batch.utterances() * (batch.spec.frames + batch.spec.columns));
    return TransducerOp::reference_bytes(batch) + 3 * sizeof(double) * rows * batch.classes();
  }

  std::int64_t unstored_elements(const Batch& batch) const override { return batch.live_cells() * batch.classes(); }
};

const OpRegistration simple_registration([]() -> std::unique_ptr<Op> { return std::make_unique<SimpleOp>(); });

}  // namespace
}  // namespace rnntlab::harness
