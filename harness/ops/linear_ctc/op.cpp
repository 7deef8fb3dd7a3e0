// The CTC head and its loss, as the harness knows them.
#include "harness/cases/random.hpp"
#include "harness/ops/any_ctc_op.hpp"
#include "harness/ops/heads.hpp"
#include "harness/ops/lattice_op.hpp"
#include "harness/ops/linear_ctc/bounds.hpp"
#include "harness/parallel.hpp"

namespace rnntlab::harness::ctc_head {
namespace {

/// Makes any row of the inputs by itself. A model that has learnt something adds to a frame's noise some of the
/// weight's row for the class that it hears. With decoys it hears a wrong class in some frames. A certain one has a
/// cost near 0 if H is large enough to tell the classes apart, and an offset moves its logits to where float32 is
/// coarse. An overflowed one has +inf in a state of utterance 0, and -inf in one of utterance 1.
class Model {
 public:
  explicit Model(const Batch& batch)
      : kind_(model_kind(batch.spec)),
        random_(Random(batch.spec.seed).at(Use::kRow)),
        hidden_size_(batch.spec.setting("H")),
        classes_(batch.classes()),
        blank_(batch.blank) {}

  void weight_row(int v, float* row) const { draw_weight_row(random_.at(Draw::kWeight, v), hidden_size_, row); }

  void bias(float* row) const {
    fill_normal(random_.at(Draw::kBias), row, classes_);
    for (int v = 0; v < classes_; ++v)
      row[v] = kBiasDeviation * row[v] + (kind_ == ModelKind::kCertainWithOffset ? kLogitOffset : 0);
  }

  void hidden_row(std::int64_t n, int frames, const std::vector<int>& labels, int t, float* row) const {
    const Random random = random_.at(Draw::kHidden, n, t);
    fill_normal(random, row, hidden_size_);
    if (kind_ == ModelKind::kUntrained) return;
    const bool is_decoy = kind_ == ModelKind::kDecoys && random.at(Draw::kDecoy).uniform() < kDecoyShare;
    Eigen::ArrayXf heard(hidden_size_);
    weight_row(is_decoy ? static_cast<int>(random.at(Draw::kClass).below(classes_)) : spoken(frames, labels, t),
               heard.data());
    const bool is_certain = kind_ == ModelKind::kCertain || kind_ == ModelKind::kCertainWithOffset;
    const float logit =
        std::log(static_cast<float>(classes_)) + (is_certain || is_decoy ? kCertainMargin : kTrainedMargin);
    Eigen::ArrayXf::Map(row, hidden_size_) += heard * (logit / heard.square().sum());
    if (kind_ == ModelKind::kOverflowed && n < 2 && t == frames / 2)
      row[hidden_size_ - 1] = n == 0 ? INFINITY : -INFINITY;
  }

 private:
  /// Stored commands repeat their cases only while these keep their values.
  enum class Draw { kHidden = 1, kWeight = 2, kBias = 3, kDecoy = 4, kClass = 5 };

  static constexpr float kBiasDeviation = 0.5F;
  static constexpr float kLogitOffset = 64;
  static constexpr double kDecoyShare = 0.2;
  // By how much the logit of the class that is heard exceeds the log of the number of classes.
  static constexpr float kTrainedMargin = 3;
  static constexpr float kCertainMargin = 18;

  /// The labels are spread evenly over the frames.
  int spoken(int frames, const std::vector<int>& labels, int t) const {
    const std::int64_t u = std::ssize(labels) * t / frames;
    return u < std::ssize(labels) * (t + 1) / frames ? labels[u] : blank_;
  }

  ModelKind kind_;
  Random random_;
  int hidden_size_;
  int classes_;
  int blank_;
};

class HeadAnswers final : public BoundedAnswers<BoundedSolution> {
 public:
  explicit HeadAnswers(const Batch& batch)
      : batch_(batch),
        weight_(read_rows(batch, *batch.find_input("weight"), 0)),
        bias_(read_bias(batch)),
        costs_(batch.utterances()) {
    for_each_utterance([&](std::int64_t n) {
      costs_[n] =
          reference::LinearCtc(read_rows(batch, batch.inputs.front(), n), weight_, bias_, batch.labels[n], batch.blank)
              .lattice()
              .cost();
    });
  }

  double cost(std::int64_t n) const override { return costs_[n]; }
  Tolerance tolerance(std::int64_t n, Grade grade) const override { return solution(n, grade).tolerance; }

 private:
  void for_each_utterance(const std::function<void(std::int64_t)>& work) const {
    constexpr std::int64_t kManyProducts = 1 << 20;
    parallel_for(batch_.utterances(), batch_.utterances() > 1 && batch_.live_cells() > kManyProducts / weight_.size(),
                 work);
  }

  std::vector<BoundedSolution> solve(Grade grade) const override {
    std::vector<BoundedSolution> solutions(batch_.utterances());
    for_each_utterance([&](std::int64_t n) {
      if (std::isfinite(costs_[n])) solutions[n] = solve_with_bounds(batch_, n, weight_, bias_, grade);
    });
    return solutions;
  }

  GridView gradient_of(const Gradients& gradients, std::size_t input) const override {
    const std::string& name = batch_.inputs[input].name;
    const reference::Grid& rows = name == "hidden"   ? gradients.hidden
                                  : name == "weight" ? gradients.weight
                                                     : gradients.bias;
    return {rows.data(), rows.rows(), rows.cols()};
  }

  const Batch& batch_;
  reference::Grid weight_;
  reference::Row bias_;
  std::vector<double> costs_;
};

class LinearCtcOp final : public AnyCtcOp {
 public:
  LinearCtcOp()
      : AnyCtcOp("linear-ctc", "the CTC head",
                 {{"allow_tf32", kTf32Help},
                  {"logits_mib", "The CTC head: the memory for logits, in MiB; 0 leaves it to the backend"}},
                 head_axes({batch_major_axis()})) {}

  bool takes(const Axis& axis) const override { return axis.key != "scores" && Op::takes(axis); }
  void set_sizes_and_types(const CaseSpec& spec, api::Call& call) const override { set_parameter_types(spec, call); }

  RowSource generate(const Batch& batch, std::size_t input) const override {
    const std::string& name = batch.inputs[input].name;
    const Model model(batch);
    if (name == "weight") return parameter_rows(batch, input, [model](int v, float* row) { model.weight_row(v, row); });
    if (name == "bias") return parameter_rows(batch, input, [model](int /*v*/, float* row) { model.bias(row); });
    return [model, lengths = batch.lengths, labels = batch.labels](std::int64_t n, int t, int /*u*/, float* row) {
      model.hidden_row(n, lengths[n].frames, labels[n], t, row);
    };
  }

  std::unique_ptr<Answers> solve(const Batch& batch) const override { return std::make_unique<HeadAnswers>(batch); }

  /// Each utterance has its gradients and their bounds, and its logits while it is solved.
  double reference_bytes(const Batch& batch) const override {
    const auto frames = static_cast<double>(batch.spec.frames);
    const double each =
        2 * (frames + batch.classes()) * batch.spec.setting("H").get<double>() + frames * batch.classes();
    return Op::reference_bytes(batch) + sizeof(double) * static_cast<double>(batch.utterances()) * each;
  }

  std::int64_t unstored_elements(const Batch& batch) const override {
    return std::max(batch.live_cells(), logits_of(batch));
  }

  /// The three products that any backend must make.
  double flops(const Batch& batch, const Figures& /*figures*/) const override {
    return 3 * 2 * batch.spec.setting("H").get<double>() * static_cast<double>(logits_of(batch));
  }

 private:
  static std::int64_t logits_of(const Batch& batch) {
    return batch.inputs.front().live_rows(batch.lengths) * batch.classes();
  }
};

const OpRegistration registration([]() -> std::unique_ptr<Op> { return std::make_unique<LinearCtcOp>(); });

}  // namespace

}  // namespace rnntlab::harness::ctc_head
