#pragma once

#include <tuple>

namespace rnntlab::transducer {

/// A lattice with more columns than this has no ring, and its threads take several nodes of each diagonal.
constexpr int kMaxRecursionThreads = 512;

/// How many steps ahead the arcs are fetched. A step with fewer arcs is quicker, so it must look further.
constexpr int kFewArcStages = 10;
constexpr int kSeveralArcStages = 5;

/// The links of a band that a block works out together, one in each thread.
constexpr int kBandLinksAtOnce = 256;

template <int kNearTerms, int kFarTerms>
struct BandSums {
  static constexpr int kNear = kNearTerms;
  static constexpr int kFar = kFarTerms;
};

/// What the narrow band's kernel is compiled for, quickest first. Each takes widths up to the product of its two
/// numbers, and at most 32. A frame's time grows with their sum. icefall's width is 5.
using NarrowBandSums = std::tuple<BandSums<5, 1>, BandSums<8, 1>, BandSums<4, 4>, BandSums<6, 6>>;

}  // namespace rnntlab::transducer
