// A whole operation in one file: its description, its kernels, and its class for the harness. Linked with the command's
// main, it shows that nothing else has to know of an operation.
//
// The lattice takes one step for each frame, by the blank or by the next label. The arc of class v at frame t has the
// log-prob gain * (states[n,t] . classes[v]). `states` has a gradient for each utterance, and `classes` has one that is
// summed over the batch.
#include <cmath>
#include <numeric>

#include "api/registry.hpp"
#include "harness/cases/op.hpp"
#include "harness/cases/random.hpp"
#include "reference/arcs.hpp"

namespace rnntlab::toy {
namespace {

using harness::Batch;

const api::OperationInfo& describe() {
  using enum api::Elements;
  static const api::OperationInfo operation(
      "toy", {{"T"}, {"U"}, {"V"}, {"H"}},
      {{"states", kFloats, api::Gradient::kPerUtterance},
       {"classes", kFloats, api::Gradient::kSummedOverBatch},
       {"labels", kIndices},
       {"frame_lengths", kIndices},
       {"label_lengths", kIndices},
       {"frames_visited", kInt32, api::Gradient::kNone, api::Role::kReport}},
      {{"dense",
        {{"states", "N,T,H"},
         {"classes", "V,H"},
         {"labels", "N,U-1"},
         {"frame_lengths", "N"},
         {"label_lengths", "N"},
         {"frames_visited", "1"}}}},
      {{"blank", api::OptionType::kInteger}, {"gain", api::OptionType::kAmount, 1}});
  return operation;
}

enum class Slip { kNone, kStatesIgnoreWeights, kClassesKeepLastUtterance };

/// It works on probabilities, where the reference works on their logarithms.
class ToyKernel final : public api::Kernel {
 public:
  ToyKernel(const char* name, Slip slip)
      : Kernel({name,
                &describe(),
                DeviceKind::kCpu,
                {"dense"},
                {ElementType::kFloat32},
                {"blank", "gain"},
                Grade::kStrict,
                kWeights | kCostsOnly | kDeterministic | kSurvivesHostileInput}),
        slip_(slip) {}

  std::size_t workspace_bytes(const api::Call& /*call*/, api::Pass /*pass*/) const override { return 0; }

  void execute(const api::Call& call, api::Pass pass) const override {
    std::vector<double> by_states(call.size("N") * call.size("T") * call.size("H"));
    std::vector<double> by_classes(call.size("V") * call.size("H"));
    for (std::int64_t n = 0; n < call.size("N"); ++n) {
      if (slip_ == Slip::kClassesKeepLastUtterance) std::ranges::fill(by_classes, 0);
      solve(call, n, by_states, by_classes);
    }
    const auto* frames = static_cast<const int*>(call.tensor("frame_lengths").data);
    *static_cast<int*>(call.tensor("frames_visited").data) = std::accumulate(frames, frames + call.size("N"), 0);
    if (pass == api::Pass::kCosts) return;
    if (void* buffer = call.tensor("states").gradient) std::ranges::copy(by_states, static_cast<float*>(buffer));
    if (void* buffer = call.tensor("classes").gradient) std::ranges::copy(by_classes, static_cast<float*>(buffer));
  }

 private:
  void solve(const api::Call& call, std::int64_t n, std::vector<double>& by_states,
             std::vector<double>& by_classes) const {
    const auto floats = [&](const char* name) { return static_cast<float*>(call.tensor(name).data); };
    const std::int64_t frames = call.tensor("frame_lengths").indices()[n];
    const std::int64_t labels = call.tensor("label_lengths").indices()[n];
    const std::int64_t width = call.size("H");
    const std::int64_t first_state = n * call.size("T") * width;
    const double gain = call.option("gain");
    const double weight = floats("weights") == nullptr ? 1 : floats("weights")[n];
    const float* const states = floats("states");
    const float* const classes = floats("classes");

    // Calls visit(from, to, probability, offset of the state, offset of the class) for each arc of frame t.
    const auto for_arcs = [&](std::int64_t t, const auto& visit) {
      for (std::int64_t u = 0; u <= labels; ++u) {
        for (std::int64_t to = u; to <= std::min(u + 1, labels); ++to) {
          const std::int64_t v = to == u ? std::llround(call.option("blank"))
                                         : call.tensor("labels").indices()[n * (call.size("U") - 1) + u];
          double score = 0;
          for (int h = 0; h < width; ++h) score += double{states[first_state + t * width + h]} * classes[v * width + h];
          visit(u, to, std::exp(gain * score), first_state + t * width, v * width);
        }
      }
    };
    reference::Grid alpha = reference::Grid::Zero(frames + 1, labels + 1);
    reference::Grid beta = alpha;
    alpha(0, 0) = beta(frames, labels) = 1;
    for (std::int64_t t = 0; t < frames; ++t) {
      for_arcs(t, [&](auto u, auto to, double arc, auto, auto) { alpha(t + 1, to) += alpha(t, u) * arc; });
    }
    const double total = alpha(frames, labels);
    floats("costs")[n] = static_cast<float>(-std::log(total));
    for (std::int64_t t = frames - 1; t >= 0 && total > 0; --t) {
      for_arcs(t, [&](auto u, auto to, double arc, auto state, auto row) {
        beta(t, u) += arc * beta(t + 1, to);
        const double flow = -gain * alpha(t, u) * arc * beta(t + 1, to) / total;
        for (int h = 0; h < width; ++h) {
          by_states[state + h] += (slip_ == Slip::kStatesIgnoreWeights ? 1 : weight) * flow * classes[row + h];
          by_classes[row + h] += weight * flow * states[state + h];
        }
      });
    }
  }

  Slip slip_;
};

api::Kernels make_kernels() {
  api::Kernels kernels;
  kernels.push_back(std::make_unique<ToyKernel>("toy-right", Slip::kNone));
  kernels.push_back(std::make_unique<ToyKernel>("toy-wrong-states", Slip::kStatesIgnoreWeights));
  kernels.push_back(std::make_unique<ToyKernel>("toy-wrong-classes", Slip::kClassesKeepLastUtterance));
  return kernels;
}

const api::Registration registration(100, describe, make_kernels);

constexpr std::size_t kStates = 0;
constexpr std::size_t kClasses = 1;

class ToyAnswers final : public harness::Answers {
 public:
  explicit ToyAnswers(const Batch& batch) : batch_(batch), gain_(batch.spec.setting("gain").get<float>()) {
    for (std::int64_t n = 0; n < batch.utterances(); ++n) solve(n);
  }

  double cost(std::int64_t n) const override { return costs_[n]; }

  void gradient(std::size_t input, const harness::RowPlace& place, reference::Row& row) const override {
    const reference::Grid& occupancy = occupancies_[place.n];
    row.setZero();
    for (int v = 0; input == kStates && v < occupancy.cols(); ++v) row -= gain_ * occupancy(place.t, v) * class_row(v);
    for (int t = 0; input == kClasses && t < occupancy.rows(); ++t)
      row -= gain_ * occupancy(t, place.u) * state(place.n, t);
  }

  /// The kernels work in doubles, so only the rounding of their outputs counts.
  harness::Tolerance tolerance(std::int64_t n, Grade /*grade*/) const override {
    return {1e-9 + 0x1p-23 * std::abs(costs_[n]), 1e-9};
  }

  double largest_gradient(std::size_t /*input*/, std::int64_t n) const override {
    constexpr double kLargestElement = 8;
    return gain_ * kLargestElement * batch_.lengths[n].frames;
  }

 private:
  reference::Row read(std::size_t input, std::int64_t n, int t, int u) const {
    Eigen::ArrayXf row(batch_.inputs[input].width());
    batch_.inputs[input].read_row(n, t, u, row.data());
    return row.cast<double>();
  }
  reference::Row state(std::int64_t n, int t) const { return read(kStates, n, t, 0); }
  reference::Row class_row(int v) const { return read(kClasses, 0, 0, v); }

  void solve(std::int64_t n) {
    const int frames = batch_.lengths[n].frames;
    const int columns = batch_.lengths[n].labels + 1;
    std::vector<reference::Arc> arcs;
    std::vector<int> classes;
    const auto add_arc = [&](int t, int u, int to, int v) {
      arcs.push_back({t * columns + u, (t + 1) * columns + to, gain_ * (state(n, t) * class_row(v)).sum()});
      classes.push_back(v);
    };
    for (int t = 0; t < frames; ++t) {
      for (int u = 0; u < columns; ++u) {
        add_arc(t, u, u, batch_.blank);
        if (u + 1 < columns) add_arc(t, u, u + 1, batch_.labels[n][u]);
      }
    }
    const reference::ArcSolution solution = reference::solve_arcs(arcs, (frames + 1) * columns - 1);
    costs_.push_back(solution.cost);
    reference::Grid& occupancy = occupancies_.emplace_back(reference::Grid::Zero(frames, batch_.classes()));
    for (std::size_t i = 0; i < arcs.size(); ++i)
      occupancy(arcs[i].from / columns, classes[i]) += solution.posteriors[i];
  }

  const Batch& batch_;
  double gain_;
  std::vector<double> costs_;
  std::vector<reference::Grid> occupancies_;  ///< For each utterance, by frame and class.
};

class ToyOp final : public harness::Op {
 public:
  ToyOp()
      : Op("toy", "the toy", {{"gain", "What multiplies each score"}},
           {harness::size_axis("H", "The joiner's hidden size", 32)}) {}

  int most_labels(const harness::CaseSpec& /*spec*/, int frames) const override { return frames; }

  harness::RowSource generate(const Batch& batch, std::size_t input) const override {
    return [random = harness::Random(batch.spec.seed).at(input), width = batch.inputs[input].width()](
               std::int64_t n, int t, int u, float* row) { harness::fill_normal(random.at(n, t, u), row, width); };
  }

  std::unique_ptr<harness::Answers> solve(const Batch& batch) const override {
    return std::make_unique<ToyAnswers>(batch);
  }

  double flops(const Batch& batch, const harness::Figures& /*figures*/) const override {
    return 6 * static_cast<double>(batch.live_cells()) * batch.spec.setting("H").get<double>();
  }

  harness::Figures figures(const Batch& /*batch*/, const harness::Reports& reports) const override {
    if (!reports.contains("frames_visited")) return {};
    return {{"frames visited", reports.at("frames_visited").front()}};
  }
};

const harness::OpRegistration op_registration([]() -> std::unique_ptr<harness::Op> {
  return std::make_unique<ToyOp>();
});

}  // namespace
}  // namespace rnntlab::toy
