// The joiner and its loss, as the harness knows them.
#include <algorithm>

#include "harness/ops/joiner/answers.hpp"
#include "harness/ops/joiner/models.hpp"
#include "harness/ops/pruning.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness::joining {
namespace {

// The shares of the live cells whose logits a backend computed.
constexpr const char* kForwardShare = "forward share";
constexpr const char* kBackwardShare = "backward share";

ModelSpec model_of(const Batch& batch) {
  const CaseSpec& spec = batch.spec;
  return {model_kind(spec), spec.columns,        spec.setting("H"), batch.vocabulary.tokens,
          batch.blank,      activation_of(spec), spec.seed,         batch.classes() - batch.vocabulary.tokens};
}

class JoinerOp final : public TransducerOp {
 public:
  JoinerOp()
      : TransducerOp(
            "joiner", "the joiner",
            {{"activation", "The joiner's activation"},
             {"dropout", "The probability that a hidden value is dropped"},
             {"tolerance", "How far below the true cost a cost may lie; 0 visits every cell, and -1 follows the type"},
             {"allow_tf32", kTf32Help}},
            head_axes({range_width_axis()})) {}

  bool takes(const Axis& axis) const override { return axis.key != "scores" && Op::takes(axis); }

  void set_sizes_and_types(const CaseSpec& spec, api::Call& call) const override {
    call.set_size("R", range_width_of(spec, false));
    set_parameter_types(spec, call);
  }
  void read_sizes(const api::Call& call, CaseSpec& spec) const override { read_range_width(call, spec); }

  void choose_labels(Batch& batch) const override {
    const ModelSpec spec = model_of(batch);
    if (spec.kind == ModelKind::kUntrained) return;
    const Model model(spec);
    for (std::vector<int>& labels : batch.labels) {
      for (int u = 0; u < std::ssize(labels); ++u) labels[u] = model.label(u);
    }
  }

  RowSource generate(const Batch& batch, std::size_t input) const override {
    const std::string& name = batch.inputs[input].name;
    const Model model(model_of(batch));
    if (name == "encoder") {
      return [model, lengths = batch.lengths](std::int64_t n, int t, int /*u*/, float* row) {
        model.encoder_row(n, lengths[n], t, row);
      };
    }
    if (name == "predictor") {
      return [model, lengths = batch.lengths](std::int64_t n, int /*t*/, int u, float* row) {
        model.predictor_row(n, lengths[n], u, row);
      };
    }
    if (name == "weight") return parameter_rows(batch, input, [model](int v, float* row) { model.weight_row(v, row); });
    if (name == "bias") return parameter_rows(batch, input, [model](int /*v*/, float* row) { model.bias(row); });
    if (const int width = range_width_of(batch.spec, false); name == "ranges")
      return width == 0 ? RowSource() : make_ranges(batch, width);
    if (batch.spec.setting("dropout") == 0) return {};
    // Below 0, so that the high word of the generator's key is not 0.
    const auto seed = static_cast<float>(-1 - Random(batch.spec.seed).at(Use::kMask).below(kLargestExactInteger));
    return [seed](std::int64_t /*n*/, int /*t*/, int /*u*/, float* row) { *row = seed; };
  }

  RowSource crop(const Batch& whole, std::size_t input, const Crop& part) const override {
    return whole.inputs[input].name == "ranges" ? crop_ranges(whole, input, part) : crop_by_axes(whole, input, part);
  }

  void check_folder(const Batch& batch) const override {
    if (range_width_of(batch.spec, false) > 0 && batch.find_input("ranges") == nullptr) {
      throw UsageError("{}: range_width needs ranges.npy", batch.spec.folder);
    }
    check_ranges(batch);
    if (batch.spec.setting("dropout") == 0 || batch.find_input("seed") != nullptr) return;
    throw UsageError("{}: dropout needs seed.npy, which holds one integer", batch.spec.folder);
  }

  std::unique_ptr<Answers> solve(const Batch& batch) const override { return solve_batch(batch); }

  double reference_bytes(const Batch& batch) const override {
    return TransducerOp::reference_bytes(batch) + bytes_of_answers(batch);
  }

  std::int64_t unstored_elements(const Batch& batch) const override {
    return batch.live_cells() * std::max<std::int64_t>(batch.classes(), batch.spec.setting("H"));
  }

  /// A backend that reports its cells computes their logits again in the backward. One that does not is taken to keep
  /// the logits of every cell, which needs three products in all.
  double flops(const Batch& batch, const Figures& figures) const override {
    const bool is_reported = figures.contains(kForwardShare) && figures.contains(kBackwardShare);
    const double products = is_reported ? figures.at(kForwardShare) + 3 * figures.at(kBackwardShare) : 3;
    return products * 2 * batch.spec.setting("H").get<double>() * batch.classes() *
           static_cast<double>(batch.live_cells());
  }

  Figures figures(const Batch& /*batch*/, const Reports& reports) const override {
    const auto counts = reports.find("cell_counts");
    if (counts == reports.end()) return {};
    const double live = counts->second[0];
    const double forward = counts->second[1] / live;
    const double backward = counts->second[2] / live;
    if (!(forward >= 0 && backward >= 0)) return {};
    return {{kForwardShare, forward}, {kBackwardShare, backward}};
  }
};

const OpRegistration joiner_registration([]() -> std::unique_ptr<Op> { return std::make_unique<JoinerOp>(); });

}  // namespace
}  // namespace rnntlab::harness::joining
