#pragma once

#include <cstdint>

#include "rnntlab/plugin_v2.h"

namespace rnntlab {

enum class Grade : std::int32_t { kFloat32 = RNNTLAB_GRADE_FLOAT32, kStrict = RNNTLAB_GRADE_STRICT };

/// What a kernel can do or claims. plugin_v2.h explains those that a plugin declares.
enum Feature : std::uint32_t {
  kWeights = RNNTLAB_WEIGHTS,
  kCostsOnly = RNNTLAB_COSTS_ONLY,
  kInPlace = RNNTLAB_IN_PLACE,
  kInt64Indices = RNNTLAB_INT64_INDICES,
  kUnalignedScores = RNNTLAB_UNALIGNED_SCORES,
  kChecksInputs = RNNTLAB_CHECKS_INPUTS,
  kDeterministic = RNNTLAB_DETERMINISTIC,
  kStreamOrdered = RNNTLAB_STREAM_ORDERED,
  kGraphSafe = RNNTLAB_GRAPH_SAFE,
  kFastEmitScalesCost = RNNTLAB_FAST_EMIT_SCALES_COST,
  kStrides = RNNTLAB_STRIDES,
  kSurvivesHostileInput = RNNTLAB_SURVIVES_HOSTILE_INPUT,
  kFloat32Parameters = RNNTLAB_FLOAT32_PARAMETERS,
  // A plugin does not declare these.
  kForwardBackward = 1U << 5U,  ///< The forward and the backward can be called apart.
  kAligns = 1U << 16U,          ///< It has Pass::kAlign.
  kOptionalBias = 1U << 19U,    ///< The bias may be left out.
};

}  // namespace rnntlab
