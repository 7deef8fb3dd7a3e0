#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "api/names.hpp"
#include "harness/cases/lengths.hpp"
#include "harness/cases/random.hpp"
#include "harness/ops/heads.hpp"
#include "reference/joiner.hpp"

// The models whose joiners the harness makes up. They differ in how many cells a kernel can leave out.
//
// - An untrained one is as it is initialised. Every class is about as likely as any other.
// - A trained one knows at which frame each label is spoken, and otherwise expects a blank.
// - With decoys, each label also has decoy frames. On two classes the label looks more certain there than at its true
//   frame, but a third class takes nearly all of the probability.
// - A certain one has a cost near 0. Each label has one rival path, a frame later, whose probability is below any
//   tolerance for 16 bits and whose gradient is as large as the best path's. With an offset, every logit is far from 0,
//   where float32 is coarse.
// - An overflowed one has +inf in a state of utterance 0, and -inf in one of utterance 1. The first raises only a class
//   that is neither the blank nor a label.
namespace rnntlab::harness::joining {

struct ModelSpec {
  ModelKind kind = ModelKind::kUntrained;
  std::int64_t columns = 0;
  std::int64_t hidden_size = 0;
  std::int64_t classes = 0;
  int blank = 0;
  reference::Activation activation = reference::Activation::kRelu;
  std::int64_t seed = 0;
  int durations = 0;  ///< Classes that follow the others. No model has learnt anything about them.
};

/// Makes any row of the joiner's inputs by itself, not yet rounded to an element type.
class Model {
 public:
  explicit Model(const ModelSpec& spec);

  /// A model that is not untrained knows only one transcript, and this is its label u.
  int label(std::int64_t u) const;

  void encoder_row(std::int64_t n, Lengths lengths, std::int64_t t, float* row) const;
  void predictor_row(std::int64_t n, Lengths lengths, std::int64_t u, float* row) const;
  void weight_row(std::int64_t v, float* row) const;
  void bias(float* row) const;

 private:
  /// A class whose logit follows one hidden unit.
  struct Listener {
    std::int64_t unit = 0;
    float weight = 0;
    float bias = 0;
  };

  bool is_certain() const { return spec_.kind == ModelKind::kCertain || spec_.kind == ModelKind::kCertainWithOffset; }
  float find_hesitant_level() const;
  /// For the state in `place`, of the `places` that the encoder or the predictor has.
  void plant_overflow(std::int64_t n, bool in_encoder, std::int64_t place, std::int64_t places, float* row) const;
  void state_row(Random random, float* row) const;
  Listener listener(std::int64_t v) const;

  ModelSpec spec_;
  Random random_;
  std::int64_t units_;  ///< The hidden units that stand for labels. The next one is the decoys'.
  bool has_decoys_;
  float hesitant_level_;  ///< Where the encoder raises a unit this far, its label is as likely as the blank.
};

}  // namespace rnntlab::harness::joining
