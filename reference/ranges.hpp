#pragma once

#include "reference/factors.hpp"

// The choice of pruning ranges, from Kuang et al. (2022).
namespace rnntlab::reference {

/// Where each of `padded_frames` ranges starts. The occupancies are (frames, labels + 1) and (frames, labels).
std::vector<int> choose_range_starts(const Grid& blanks, const Grid& labels, int padded_frames, int padded_columns,
                                     int width, Topology topology);

}  // namespace rnntlab::reference
