#pragma once

namespace rnntlab::transducer {

/// A lattice with more columns than this has no ring, and its threads take several nodes of each diagonal.
constexpr int kMaxRecursionThreads = 512;

/// How many steps ahead the arcs are fetched. A step with fewer arcs is quicker, so it must look further.
constexpr int kFewArcStages = 10;
constexpr int kSeveralArcStages = 5;

/// The links of a band that a block works out together, one in each thread.
constexpr int kBandLinksAtOnce = 256;

/// The widths that the narrow band's kernel is compiled for. icefall uses 5. Its work grows as the square of the width.
constexpr int kUsualBandWidth = 5;
constexpr int kMaxNarrowBandWidth = 8;

}  // namespace rnntlab::transducer
