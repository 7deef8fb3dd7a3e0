#include "harness/ops/joiner/answers.hpp"

#include <algorithm>
#include <cmath>

#include "harness/cases/rounding.hpp"
#include "harness/ops/heads.hpp"
#include "harness/ops/joiner/bounds.hpp"
#include "harness/ops/pruning.hpp"
#include "harness/parallel.hpp"

namespace rnntlab::harness::joining {
namespace {

/// The defaults are stated here again, so that a kernel cannot loosen its own check.
double tolerance_of(const CaseSpec& spec) {
  if (const double given = spec.setting("tolerance"); given >= 0) return given;
  if (spec.element_type == ElementType::kFloat32) return 0x1p-24;
  return spec.element_type == ElementType::kFloat16 ? 0x1p-18 : 0x1p-15;
}

/// The share of an utterance's gradient that may be left out, over the tolerance.
double share_per_tolerance(ElementType type) { return type == ElementType::kFloat32 ? 0x1p4 : 0x1p7; }

reference::Joiner joiner_of(const Batch& batch) {
  const Input* seed = batch.find_input("seed");
  return {read_rows(batch, *batch.find_input("weight"), 0),
          read_bias(batch),
          batch.blank,
          activation_of(batch.spec),
          batch.spec.setting("dropout").get<float>(),
          seed == nullptr ? 0 : static_cast<std::uint64_t>(std::llround(read_rows(batch, *seed, 0)(0, 0))),
          batch.spec.fastemit_lambda,
          batch.spec.clamp,
          batch.classes() - batch.vocabulary.tokens};
}

class JoinerAnswers final : public BoundedAnswers<BoundedSolution> {
 public:
  explicit JoinerAnswers(const Batch& batch)
      : batch_(batch),
        joiner_(joiner_of(batch)),
        variant_(variant_of(batch.spec)),
        tolerance_(tolerance_of(batch.spec)),
        lattices_(batch.utterances()) {
    for_each_utterance(
        [&](std::int64_t n) { lattices_[n] = solve_lattice(joiner_, utterance(n), kNegligibleOccupancy); });
  }

  double cost(std::int64_t n) const override { return lattices_[n].cost; }

  Tolerance tolerance(std::int64_t n, Grade grade) const override {
    const BoundedSolution& own = solution(n, grade);
    Tolerance result{.cost = own.bounds.cost,
                     .gradient = 1,
                     .cost_shortfall = tolerance_,
                     .largest_intermediate = grade == Grade::kFloat32 ? own.largest_intermediate : 0};
    result.judge_width((own.largest_logit_bound + tolerance_) / (1 + joiner_.fastemit_lambda));
    return result;
  }

 private:
  /// The reference spreads a large utterance's cells over the threads by itself.
  void for_each_utterance(const std::function<void(std::int64_t)>& work) const {
    constexpr std::int64_t kFewCells = 1024;
    constexpr std::int64_t kManyProducts = 1 << 20;
    const std::int64_t cells = batch_.live_cells();
    parallel_for(batch_.utterances(),
                 cells < kFewCells * batch_.utterances() && cells > kManyProducts / joiner_.weight.size(), work);
  }

  reference::JoinerUtterance utterance(std::int64_t n) const {
    return {static_cast<int>(n), read_rows(batch_, *batch_.find_input("encoder"), n),
            read_rows(batch_, *batch_.find_input("predictor"), n), batch_.labels[n], with_ranges(variant_, batch_, n)};
  }

  Allowance allowance(Grade grade) const {
    const Rounding rounding = rounding_of(batch_.spec.element_type);
    Allowance allowance{.roundoff = operand_roundoff(batch_.spec),
                        .underflow = rounding.absolute,
                        .gradient_underflow = rounding.absolute / kSmallestWeight,
                        .step_roundoff = grade == Grade::kFloat32 ? rounding.relative : 0,
                        .tolerance = tolerance_,
                        .left_out_share = tolerance_ * share_per_tolerance(batch_.spec.element_type)};
    for (const reference::JoinerLattice& lattice : lattices_) {
      allowance.summed_cells += std::ssize(lattice.occupied_cells);
    }
    return allowance;
  }

  std::vector<BoundedSolution> solve(Grade grade) const override {
    std::vector<BoundedSolution> solutions(batch_.utterances());
    const Allowance of_batch = allowance(grade);
    for_each_utterance([&](std::int64_t n) {
      const Tolerance of_lattice =
          lattice_tolerance(lattices_[n].cost, lattices_[n].largest_log, batch_.lengths[n], grade);
      Allowance own = of_batch;
      const auto [frames, labels] = batch_.lengths[n];
      const double offsets = variant_.sigma * (frames + labels) + variant_.delay_penalty * frames * labels / 2;
      own.likely_logs = grade == Grade::kFloat32 ? 2 * std::min(offsets, lattices_[n].largest_log) : 0;
      own.lattice_cost = of_lattice.cost;
      own.lattice_posterior = of_lattice.gradient;
      solutions[n] = solve_with_bounds(joiner_, utterance(n), lattices_[n], own);
    });
    return solutions;
  }

  GridView gradient_of(const Gradients& solution, std::size_t input) const override {
    const std::string& name = batch_.inputs[input].name;
    if (name == "bias") return {solution.bias_gradient.data(), 1, solution.bias_gradient.size()};
    const reference::Grid& rows = name == "encoder"     ? solution.encoder_gradient
                                  : name == "predictor" ? solution.predictor_gradient
                                                        : solution.weight_gradient;
    return {rows.data(), rows.rows(), rows.cols()};
  }

  const Batch& batch_;
  reference::Joiner joiner_;
  reference::Variant variant_;
  double tolerance_;
  std::vector<reference::JoinerLattice> lattices_;
};

}  // namespace

reference::Activation activation_of(const CaseSpec& spec) {
  constexpr std::array<std::string_view, 7> kInOrder{"relu", "tanh",       "sigmoid", "gelu",
                                                     "silu", "leaky_relu", "identity"};
  return static_cast<reference::Activation>(std::ranges::find(kInOrder, spec.setting("activation").get<std::string>()) -
                                            kInOrder.begin());
}

std::unique_ptr<Answers> solve_batch(const Batch& batch) { return std::make_unique<JoinerAnswers>(batch); }

double bytes_of_answers(const Batch& batch) {
  const double rows = static_cast<double>(batch.spec.frames + batch.spec.columns + batch.spec.classes);
  return 2 * sizeof(double) * static_cast<double>(batch.utterances()) * rows * batch.spec.setting("H").get<double>();
}

}  // namespace rnntlab::harness::joining
