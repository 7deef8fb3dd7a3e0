// A textbook joiner as a version 2 plugin, and the same with one mistake at a time. It stores its logits, keeps its
// lattice in float32 logarithms, and rounds every step to the element type, as an unfused joiner in a framework does.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "api/elements.hpp"
#include "reference/joiner.hpp"
#include "rnntlab/plugin_v2.h"
#include "tests/plugins/kernel_table.hpp"
#include "tests/plugins/textbook.hpp"

namespace {

using rnntlab::ElementType;
namespace reference = rnntlab::reference;

enum Slip {
  kNone,
  kLastClassLeftOut,
  kLogitsSummedInTheType,
  kBoundTrustedAfterOneRound,
  kCostAboveTheTrueOne,
  kEncoderOnePercentOff,
  kEncoderWithoutDropoutScale,
  kPredictorOnePercentOff,
  kPredictorWithoutLastFrame,
  kWeightOnePercentOff,
  kWeightSummedInTheType,
  kBiasOnePercentOff,
  kBiasWithoutWeights,
  kBandTooNarrow,
  kBandAtTheTolerance,
  kMaximumInTheNormaliser,
  kOverflowTakenForNoPath,
};

constexpr std::array kSlipNames{"right",
                                "last-class-left-out",
                                "logits-summed-in-the-type",
                                "bound-trusted",
                                "cost-above",
                                "encoder-off",
                                "encoder-without-dropout-scale",
                                "predictor-off",
                                "predictor-without-last-frame",
                                "weight-off",
                                "weight-summed-in-the-type",
                                "bias-off",
                                "bias-without-weights",
                                "band-too-narrow",
                                "band-at-the-tolerance",
                                "maximum-in-the-normaliser",
                                "overflow-taken-for-no-path"};

using Floats = std::vector<float>;

using rnntlab::tests::log_add;

class Joiner {
 public:
  Joiner(const void* context, const rnntlab_call* call)
      : slip_(static_cast<Slip>(static_cast<const char* const*>(context) - kSlipNames.data())),
        call_(call),
        type_(static_cast<ElementType>(tensor("encoder")->type)),
        encoder_(read("encoder")),
        predictor_(read("predictor")),
        weight_(read("weight")),
        bias_(tensor("bias") == nullptr ? Floats(classes_) : read("bias")) {
    settings_.activation = static_cast<reference::Activation>(size("activation"));
    settings_.dropout = option("dropout");
    if (tensor("seed") != nullptr) settings_.seed = *static_cast<const std::uint64_t*>(tensor("seed")->data);
  }

  void write_costs() {
    for (int n = 0; n < size("N"); ++n) {
      solve(n);
      const float offset = slip_ == kCostAboveTheTrueOne ? static_cast<float>(option("tolerance") / 2) : 0;
      static_cast<float*>(tensor("costs")->data)[n] = offset - cells_.front().beta;
    }
  }

  void write_gradients() {
    Gradients sums{Floats(encoder_.size()), Floats(predictor_.size()), Floats(weight_.size()), Floats(classes_)};
    for (int n = 0; n < size("N"); ++n) {
      solve(n);
      const float weight = tensor("weights") == nullptr ? 1 : static_cast<const float*>(tensor("weights")->data)[n];
      if (slip_ == kOverflowTakenForNoPath && std::isnan(cells_.front().beta)) continue;
      for (const Cell& cell : cells_) add_gradients(n, cell, weight, sums);
    }
    write("encoder", sums.encoder, kEncoderOnePercentOff);
    write("predictor", sums.predictor, kPredictorOnePercentOff);
    write("weight", sums.weight, kWeightOnePercentOff);
    write("bias", sums.bias, kBiasOnePercentOff);
  }

 private:
  struct Cell {
    int t;
    int u;
    int label;  ///< The blank, in the last column.
    Floats hidden = {};
    Floats slopes = {};
    Floats log_probs = {};
    float blank_arc = 0;
    float label_arc = 0;
    float alpha = 0;
    float beta = 0;
    float blank_posterior = 0;
    float label_posterior = 0;
  };

  struct Gradients {
    Floats encoder;
    Floats predictor;
    Floats weight;
    Floats bias;
  };

  const rnntlab_tensor* tensor(const char* name) const { return rnntlab_find_tensor(call_, name); }
  double option(const char* name) const { return rnntlab_find_option(call_, name)->number; }
  int size(const char* name) const { return static_cast<int>(option(name)); }
  int index(const char* name, int at) const { return static_cast<const int*>(tensor(name)->data)[at]; }

  float rounded(double value) const {
    return rnntlab::cpu::with_element(
        type_, [&]<class Element>(Element) { return static_cast<float>(Element(static_cast<float>(value))); });
  }

  Floats read(const char* name) const {
    std::int64_t count = 1;
    for (int axis = 0; axis < tensor(name)->rank; ++axis) count *= tensor(name)->shape[axis];
    return rnntlab::cpu::with_element(type_, [&]<class Element>(Element) {
      const auto* first = static_cast<const Element*>(tensor(name)->data);
      return Floats(first, first + count);
    });
  }

  void write(const char* name, const Floats& values, Slip one_percent_off) const {
    if (tensor(name) == nullptr || tensor(name)->gradient == nullptr) return;
    rnntlab::cpu::with_element(type_, [&]<class Element>(Element) {
      std::transform(values.begin(), values.end(), static_cast<Element*>(tensor(name)->gradient),
                     [&](float value) { return Element(slip_ == one_percent_off ? 1.01F * value : value); });
    });
  }

  Cell join(int n, int t, int u) const {
    Cell cell{t, u, u < labels_ ? index("labels", n * (columns_ - 1) + u) : blank_};
    for (int k = 0; k < width_; ++k) {
      const float sum =
          rounded(encoder_[(n * padded_frames_ + t) * width_ + k] + predictor_[(n * columns_ + u) * width_ + k]);
      const auto [value, slope] = activate(settings_.activation, sum);
      const double kept = dropout_factor(settings_, n, t, u, k);
      cell.hidden.push_back(rounded(rounded(value) * kept));
      cell.slopes.push_back(static_cast<float>(rounded(slope) * kept));
    }
    for (int v = 0; v < classes_; ++v) {
      float logit = 0;
      for (int k = 0; k < width_; ++k) {
        logit += weight_[v * width_ + k] * cell.hidden[k];
        if (slip_ == kLogitsSummedInTheType) logit = rounded(logit);
      }
      cell.log_probs.push_back(rounded(logit + bias_[v]));
    }
    const float maximum = std::ranges::max(cell.log_probs);
    float sum = 0;
    for (int v = 0; v < classes_ - (slip_ == kLastClassLeftOut ? 1 : 0); ++v)
      sum += std::exp(cell.log_probs[v] - maximum);
    for (float& logit : cell.log_probs)
      logit = slip_ == kMaximumInTheNormaliser ? logit - (maximum + std::log(sum)) : logit - maximum - std::log(sum);
    cell.blank_arc = cell.log_probs[blank_];
    cell.label_arc = u < labels_ ? cell.log_probs[cell.label] : -INFINITY;
    return cell;
  }

  void run_lattice() {
    const auto at = [&](int t, int u) -> const Cell& { return cells_[t * (labels_ + 1) + u]; };
    for (Cell& cell : cells_) {
      const auto t = cell.t, u = cell.u;
      const float by_blank = t > 0 ? at(t - 1, u).alpha + at(t - 1, u).blank_arc : u == 0 ? 0 : -INFINITY;
      cell.alpha = log_add(by_blank, u > 0 ? at(t, u - 1).alpha + at(t, u - 1).label_arc : -INFINITY);
    }
    const float total = cells_.back().alpha + cells_.back().blank_arc;
    for (auto cell = cells_.rbegin(); cell != cells_.rend(); ++cell) {
      const auto t = cell->t, u = cell->u;
      const float by_blank = cell->blank_arc + (t + 1 < frames_ ? at(t + 1, u).beta : u == labels_ ? 0 : -INFINITY);
      const float by_label = u < labels_ ? cell->label_arc + at(t, u + 1).beta : -INFINITY;
      cell->beta = log_add(by_blank, by_label);
      cell->blank_posterior = std::exp(cell->alpha + by_blank - total);
      cell->label_posterior = std::exp(cell->alpha + by_label - total);
    }
  }

  /// Keeps the true arcs of the cells that look likely on two classes, and never checks what the others then carry.
  void trust_the_bound() {
    const std::vector<Cell> exact = cells_;
    for (Cell& cell : cells_) {
      const float normaliser = log_add(cell.blank_arc, cell.label_arc);
      cell.blank_arc -= normaliser;
      cell.label_arc -= normaliser;
    }
    run_lattice();
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      if (cells_[i].blank_posterior + cells_[i].label_posterior > 1e-7F) cells_[i] = exact[i];
    }
  }

  void solve(int n) {
    frames_ = index("frame_lengths", n);
    labels_ = index("label_lengths", n);
    cells_.clear();
    for (int t = 0; t < frames_; ++t) {
      for (int u = 0; u <= labels_; ++u) cells_.push_back(join(n, t, u));
    }
    if (slip_ == kBoundTrustedAfterOneRound) trust_the_bound();
    run_lattice();
  }

  void add_gradients(int n, const Cell& cell, float weight, Gradients& sums) const {
    const float occupancy = cell.blank_posterior + cell.label_posterior;
    if (slip_ == kBandTooNarrow && occupancy < 1e-3F) return;
    if (slip_ == kBandAtTheTolerance && occupancy < (type_ == ElementType::kFloat16 ? 0x1p-18F : 0x1p-15F) &&
        type_ != ElementType::kFloat32)
      return;
    Floats by_hidden(width_);
    for (int v = 0; v < classes_; ++v) {
      const float unweighted = occupancy * std::exp(cell.log_probs[v]) - (v == blank_ ? cell.blank_posterior : 0) -
                               (v == cell.label ? cell.label_posterior : 0);
      const float by_logit = rounded(weight * unweighted);
      sums.bias[v] += slip_ == kBiasWithoutWeights ? unweighted : by_logit;
      for (int k = 0; k < width_; ++k) {
        float& sum = sums.weight[v * width_ + k];
        sum += by_logit * cell.hidden[k];
        if (slip_ == kWeightSummedInTheType) sum = rounded(sum);
        by_hidden[k] += by_logit * weight_[v * width_ + k];
      }
    }
    const auto encoder_scale = static_cast<float>(slip_ == kEncoderWithoutDropoutScale ? 1 - settings_.dropout : 1);
    for (int k = 0; k < width_; ++k) {
      const float by_sum = rounded(rounded(by_hidden[k]) * cell.slopes[k]);
      sums.encoder[(n * padded_frames_ + cell.t) * width_ + k] += by_sum * encoder_scale;
      if (slip_ == kPredictorWithoutLastFrame && cell.t + 1 == frames_) continue;
      sums.predictor[(n * columns_ + cell.u) * width_ + k] += by_sum;
    }
  }

  Slip slip_;
  const rnntlab_call* call_;
  int padded_frames_ = size("T");
  int columns_ = size("U");
  int width_ = size("H");
  int classes_ = size("V");
  int blank_ = size("blank");
  ElementType type_;
  Floats encoder_;
  Floats predictor_;
  Floats weight_;
  Floats bias_;
  reference::Joiner settings_;
  // Of the utterance in hand.
  int frames_ = 0;
  int labels_ = 0;
  std::vector<Cell> cells_;
};

template <void (Joiner::*kHalf)()>
const char* run_half(const void* context, const rnntlab_call* call) {
  Joiner joiner(context, call);
  (joiner.*kHalf)();
  return nullptr;
}

}  // namespace

const rnntlab_plugin_v2* rnntlab_plugin_v2_entry() {
  static constexpr std::array<const char*, 5> kOptions{"blank", "activation", "dropout", "tolerance", nullptr};
  static const auto kernels = [] {
    std::array<rnntlab_kernel_v2, kSlipNames.size()> all{};
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i].struct_size = sizeof(rnntlab_kernel_v2);
      all[i].name = kSlipNames[i];
      all[i].operation = "joiner";
      all[i].element_types = 1U << RNNTLAB_TYPE_F32 | 1U << RNNTLAB_TYPE_F16 | 1U << RNNTLAB_TYPE_BF16;
      all[i].features = RNNTLAB_WEIGHTS;
      all[i].options = kOptions.data();
      all[i].context = static_cast<const void*>(&kSlipNames[i]);
      all[i].forward = run_half<&Joiner::write_costs>;
      all[i].backward = run_half<&Joiner::write_gradients>;
    }
    return all;
  }();
  return rnntlab::tests::plugin_of(kernels);
}
