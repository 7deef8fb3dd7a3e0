#pragma once

#include <string_view>
#include <vector>

#include "reference/solution.hpp"

// The transducer lattices. Each arc's log-prob is a sum of *factors*, which are log-probs that a node's scores give:
// the blank's, the label's, and those of any durations or big blanks.
namespace rnntlab::reference {

enum class Topology { kRegular, kModified, kConstrained };

/// Throws std::invalid_argument for a name that it does not know.
Topology topology_named(std::string_view name);

struct Variant {
  Topology topology = Topology::kRegular;
  std::vector<int> durations = {};
  std::vector<int> big_blank_durations = {};
  double sigma = 0;
  double delay_penalty = 0;
  bool hat = false;
  /// With a width, frame t keeps only that many nodes, from column range_starts[t] on.
  int range_width = 0;
  std::vector<int> range_starts = {};

  bool keeps(int t, int u) const {
    return range_width == 0 || (u >= range_starts[t] && u < range_starts[t] + range_width);
  }
  int factors() const;

  bool operator==(const Variant&) const = default;
};

constexpr int kBlankFactor = 0;
constexpr int kLabelFactor = 1;
/// The durations, or the big blanks, follow in their order.
constexpr int kFirstExtraFactor = 2;

struct Factor {
  int index;
  int columns_ahead = 0;  ///< 1 if it is the next column's.
};

struct ArcKind {
  int frames;
  int labels;
  bool may_end_paths;
  std::vector<Factor> factors;
};

/// Each grid is (frames, labels + 1).
struct FactorSolution {
  double cost = 0;  ///< These three are as in Solution.
  double largest_log = 0;
  double lowest_arc = 0;
  std::vector<ArcKind> kinds;
  std::vector<Grid>
      arc_posteriors;            ///< For each kind, at the node that the arc leaves. Zeros unless the cost is finite.
  std::vector<Grid> posteriors;  ///< For each factor, summed over the arcs that have it.
};

/// `log_probs` has a grid for each factor.
FactorSolution solve_factors(const Variant& variant, const std::vector<Grid>& log_probs);

/// The best path's log-probability. Given a frame or a duration for each label, only paths that agree with it count.
double best_path_of_factors(const Variant& variant, const std::vector<Grid>& log_probs, const int* label_frames,
                            const int* label_durations);

}  // namespace rnntlab::reference
