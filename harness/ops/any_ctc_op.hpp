#pragma once

#include <algorithm>

#include "harness/cases/op.hpp"

namespace rnntlab::harness {

inline Axis batch_major_axis() {
  return option_axis({"batch_major", api::OptionType::kFlag}, "CTC: whether a backend is given N before T");
}

/// What the operations on CTC's lattice have in common. Their first input has the axes T and N, and one more.
class AnyCtcOp : public Op {
 public:
  void set_strides(const CaseSpec& spec, api::Call& call) const override {
    const auto first =
        std::ranges::find(description().tensors, api::Gradient::kPerUtterance, &api::TensorInfo::gradient) -
        description().tensors.begin();
    const std::int64_t width = call.shape(first)[2];
    if (spec.setting("batch_major").get<bool>()) call.tensor_at(first).strides = {width, spec.frames * width, 1};
  }

  /// With more, most short utterances would have no path, and test little.
  int most_labels(const CaseSpec& /*spec*/, int frames) const override { return (frames + 1) / 2; }

  /// The fewest frames that a path needs and, in every other utterance, one fewer.
  std::int64_t tight_frames(const Batch& batch, std::int64_t n) const override {
    return batch.lengths[n].labels + batch.repeats(n) - n % 2;
  }

  Work work(const Batch& batch, const api::Call& call) const override {
    Work work = Op::work(batch, call);
    work.steps = std::max(std::ranges::max(batch.lengths, {}, &Lengths::frames).frames, 1);
    return work;
  }

 protected:
  using Op::Op;
};

}  // namespace rnntlab::harness
