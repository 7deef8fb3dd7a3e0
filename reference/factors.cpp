#include "reference/factors.hpp"

#include <stdexcept>
#include <string>

#include "reference/log_math.hpp"

namespace rnntlab::reference {
namespace {

std::vector<ArcKind> arc_kinds(const Variant& variant) {
  std::vector<ArcKind> kinds;
  for (int i = 0; i < std::ssize(variant.durations); ++i) {
    const int duration = variant.durations[i];
    if (duration > 0) kinds.push_back({duration, 0, true, {{kBlankFactor}, {kFirstExtraFactor + i}}});
    kinds.push_back({duration, 1, false, {{kLabelFactor}, {kFirstExtraFactor + i}}});
  }
  if (!kinds.empty()) return kinds;

  kinds.push_back({1, 0, true, {{kBlankFactor}}});
  for (int i = 0; i < std::ssize(variant.big_blank_durations); ++i) {
    kinds.push_back({variant.big_blank_durations[i], 0, true, {{kFirstExtraFactor + i}}});
  }
  switch (variant.topology) {
    case Topology::kRegular: kinds.push_back({0, 1, false, {{kLabelFactor}}}); break;
    case Topology::kModified: kinds.push_back({1, 1, true, {{kLabelFactor}}}); break;
    case Topology::kConstrained: kinds.push_back({1, 1, true, {{kLabelFactor}, {kBlankFactor, 1}}}); break;
  }
  return kinds;
}

/// The grids of alpha and beta have one more row, in which only the end of every path, (T, L), is used.
class JumpLattice {
 public:
  JumpLattice(const Variant& variant, const std::vector<Grid>& log_probs)
      : variant_(variant),
        log_probs_(log_probs),
        kinds_(arc_kinds(variant)),
        frames_(static_cast<int>(log_probs.front().rows())),
        labels_(static_cast<int>(log_probs.front().cols()) - 1) {}

  FactorSolution solve() const {
    const Grid zeros = Grid::Zero(frames_, labels_ + 1);
    FactorSolution solution{0, 0, 0, kinds_, std::vector(kinds_.size(), zeros), std::vector(log_probs_.size(), zeros)};
    bool has_nan = false;
    Grid beta = unreached();
    beta(frames_, labels_) = 0;
    for (int t = frames_ - 1; t >= 0; --t) {
      for (int u = labels_; u >= 0; --u) {
        for_each_arc_from(t, u, [&](std::size_t k, double arc) {
          has_nan |= std::isnan(arc);
          beta(t, u) = log_add(beta(t, u), arc + beta(t + kinds_[k].frames, u + kinds_[k].labels));
        });
      }
    }
    solution.cost = has_nan ? kNan : -beta(0, 0);
    if (solution.cost < kInfinity) find_posteriors(alphas(log_add, nullptr, nullptr), beta, solution);
    return solution;
  }

  Grid alphas(Combine combine, const int* label_frames, const int* label_durations) const {
    Grid alpha = unreached();
    alpha(0, 0) = 0;
    for (int t = 0; t < frames_; ++t) {
      for (int u = 0; u <= labels_; ++u) {
        for_each_arc_from(t, u, [&](std::size_t k, double arc) {
          const ArcKind& kind = kinds_[k];
          if (kind.labels == 1 && label_frames != nullptr && label_frames[u] != t) return;
          if (kind.labels == 1 && label_durations != nullptr && label_durations[u] != kind.frames) return;
          double& target = alpha(t + kind.frames, u + kind.labels);
          target = combine(target, alpha(t, u) + arc);
        });
      }
    }
    return alpha;
  }

 private:
  Grid unreached() const { return Grid::Constant(frames_ + 1, labels_ + 1, -kInfinity); }

  /// Calls `visit(kind, log_prob)` for each arc that lands on a node, or that ends a path.
  template <class Visit>
  void for_each_arc_from(int t, int u, const Visit& visit) const {
    for (std::size_t k = 0; k < kinds_.size(); ++k) {
      const ArcKind& kind = kinds_[k];
      const bool lands = t + kind.frames < frames_ && u + kind.labels <= labels_;
      const bool ends = t + kind.frames == frames_ && u + kind.labels == labels_ && kind.may_end_paths;
      if (!lands && !ends) continue;
      double arc = -variant_.sigma + kind.labels * variant_.delay_penalty * ((frames_ - 1) / 2.0 - t);
      for (const auto [index, ahead] : kind.factors)
        arc += variant_.keeps(t, u + ahead) ? log_probs_[index](t, u + ahead) : -kInfinity;
      visit(k, arc);
    }
  }

  void find_posteriors(const Grid& alpha, const Grid& beta, FactorSolution& solution) const {
    for (int t = 0; t < frames_; ++t) {
      for (int u = 0; u <= labels_; ++u) {
        for_each_arc_from(t, u, [&](std::size_t k, double arc) {
          const double posterior =
              std::exp(alpha(t, u) + arc + beta(t + kinds_[k].frames, u + kinds_[k].labels) + solution.cost);
          solution.arc_posteriors[k](t, u) = posterior;
          for (const auto [index, ahead] : kinds_[k].factors) solution.posteriors[index](t, u + ahead) += posterior;
          if (posterior <= kLikely) return;
          solution.lowest_arc = std::min(solution.lowest_arc, arc);
          solution.largest_log = std::max({solution.largest_log, std::abs(alpha(t, u)), std::abs(beta(t, u))});
        });
      }
    }
  }

  const Variant& variant_;
  const std::vector<Grid>& log_probs_;
  std::vector<ArcKind> kinds_;
  int frames_;
  int labels_;
};

}  // namespace

Topology topology_named(std::string_view name) {
  if (name == "regular") return Topology::kRegular;
  if (name == "modified") return Topology::kModified;
  if (name == "constrained") return Topology::kConstrained;
  throw std::invalid_argument("the reference has no topology called " + std::string(name));
}

int Variant::factors() const {
  return kFirstExtraFactor + static_cast<int>(durations.size() + big_blank_durations.size());
}

FactorSolution solve_factors(const Variant& variant, const std::vector<Grid>& log_probs) {
  return JumpLattice(variant, log_probs).solve();
}

double best_path_of_factors(const Variant& variant, const std::vector<Grid>& log_probs, const int* label_frames,
                            const int* label_durations) {
  return JumpLattice(variant, log_probs)
      .alphas(log_max, label_frames, label_durations)
      .bottomRightCorner<1, 1>()
      .value();
}

}  // namespace rnntlab::reference
