#include "reference/ranges.hpp"

#include <algorithm>
#include <cmath>

namespace rnntlab::reference {

std::vector<int> choose_range_starts(const Grid& blanks, const Grid& labels, int padded_frames, int padded_columns,
                                     int width, Topology topology) {
  std::vector<int> starts(padded_frames, std::max(static_cast<int>(blanks.cols()) - width, 0));
  for (int t = 0; t + 1 < blanks.rows(); ++t) {
    float best = -INFINITY;
    for (int start = 0; start + width <= padded_columns; ++start) {
      double score = 0;
      for (int u = start; u < start + width && u < blanks.cols(); ++u) score += blanks(t, u);
      if (start > 0 && start <= labels.cols()) score -= labels(t, start - 1);
      if (static_cast<float>(score) <= best) continue;
      best = static_cast<float>(score);
      starts[t] = start;
    }
  }
  const int slope = topology == Topology::kRegular ? width - 1 : 1;
  for (int t = padded_frames - 2; t >= 0; --t) starts[t] = std::min(starts[t], starts[t + 1]);
  for (int t = padded_frames - 2; t >= 0; --t) starts[t] = std::max(starts[t], starts[t + 1] - slope);
  for (int t = 0; t < padded_frames; ++t)
    starts[t] = static_cast<int>(std::min<std::int64_t>(starts[t], std::int64_t{slope} * t));
  return starts;
}

}  // namespace rnntlab::reference
