// The probes that call a loss in the ways that training does. examination.hpp says how a probe is judged.
#include "harness/cases/changes.hpp"
#include "harness/checks/examination.hpp"
#include "harness/results/check_names.hpp"
#include "harness/run/outside_kernels.hpp"

namespace rnntlab::harness {
namespace {

/// Makes a call with the case's scores and other weights. Those need a stage of their own, with room for them.
Judgement run_with_weights(const Examination& exam, WeightPattern weights,
                           const std::function<Status(const api::Call&)>& make_call) {
  Batch batch = exam.oracle.batch();
  batch.spec.weights = weights;
  const Oracle weighted(exam.oracle, std::move(batch));
  Stage stage(exam.backend, weighted, exam.options, exam.conditions());
  return stage.run([&] { require(make_call(stage.call())); });
}

void probe_loss_scale(Examination& exam) {
  // Costs in f16 take their upstream gradient in f16, which cannot hold the scale.
  if (exam.first().cost_type == ElementType::kFloat16) return;
  exam.require_right({check::kLossScale, "with every weight at 65,536"}, [&] {
    return run_with_weights(exam, WeightPattern::kLossScale,
                            [&](const api::Call& call) { return exam.backend.run(call); });
  });
}

/// `interleave` runs both forwards and then both backwards. The first batch is the one that state left by the second
/// would spoil, so it is the one whose values are judged.
void probe_two_forwards(Examination& exam, const std::function<void(const api::Call&, const api::Call&)>& interleave) {
  exam.require_right({check::kTwoForwards, "with another batch's forward before its backward"}, [&] {
    const Batch batch = with_everything_changed(exam.oracle.batch());
    Placement other(exam.backend, batch, exam.options.for_sanitizer ? Room::kExact : Room::kGuarded);
    other.upload(batch, exam.conditions().padding);
    other.workspace().fill(exam.conditions().workspace_byte);
    Judgement judgement = exam.stage.run([&] { interleave(exam.stage.call(), other.call()); });
    judge_surroundings(exam.oracle, other, Gradients::kInTheirBuffers, judgement);
    return judgement;
  });
}

api::Call without_weights(api::Call call) {
  call.tensor("weights").data = nullptr;
  return call;
}

/// As in training, where a forward comes before there are any weights or any buffers for gradients.
void run_forward(const api::Kernel& backend, const api::Call& whole) {
  api::Call call = without_weights(whole);
  for (std::size_t i = 0; i < call.operation().tensors.size(); ++i) call.tensor_at(i).gradient = nullptr;
  require(backend.run(call, api::Pass::kForward));
}

void probe_passes_apart(Examination& exam) {
  const api::Kernel& backend = exam.backend;
  const api::Call& call = exam.stage.call();
  exam.require_right({check::kForwardBackward, "as a forward and two backwards"}, [&] {
    return exam.stage.run([&] {
      run_forward(backend, call);
      require(backend.run(without_weights(call), api::Pass::kBackward));
      exam.stage.placement().poison_gradients();
      require(backend.run(call, api::Pass::kBackward));
    });
  });
  probe_two_forwards(exam, [&](const api::Call& first, const api::Call& second) {
    run_forward(backend, first);
    run_forward(backend, second);
    require(backend.run(first, api::Pass::kBackward));
    require(backend.run(second, api::Pass::kBackward));
  });
}

void probe_buffers(Examination& exam) {
  const auto probe = [&](const Probe& named, Gradients where) {
    const api::Call call = exam.stage.placement().call_with(where);
    exam.require_right(named, [&] { return exam.stage.run([&] { require(exam.backend.run(call)); }, where); });
  };
  if (exam.backend.info().has(kCostsOnly))
    probe({check::kCostsOnly, "without a gradient buffer"}, Gradients::kNotAsked);
  if (exam.backend.info().has(kInPlace)) {
    probe({check::kInPlace, "with the gradient written over the scores"}, Gradients::kOverTheInputs);
  }
}

void probe_autograd(Examination& exam, const AllocatingKernel& loss) {
  using enum AutogradCall;
  const auto probe = [&](const Probe& named, AutogradCall way) {
    const auto call = [&] { require(loss.run_as(way, exam.stage.call())); };
    return exam.require_right(named, [&] {
      return exam.stage.run(call, way == kNoGradient ? Gradients::kNotAsked : Gradients::kInTheirBuffers);
    });
  };
  probe({check::kNoGradient, "when no gradient is needed"}, kNoGradient);
  probe({check::kNonContiguous, "with scores that are not contiguous"}, kNonContiguous);
  if (loss.info().has(kInPlace)) probe({check::kInPlace, "with inplace=True"}, kOverScores);
  // A loss may refuse this, as autograd does by itself when a backward has changed a saved tensor.
  exam.set_property(check::kSecondBackward, probe({check::kSecondBackward, "in a second backward"}, kSecondBackward));
  exam.require_right({check::kExpandedUpstream, "with an upstream gradient of stride 0, as costs.sum() gives"}, [&] {
    return run_with_weights(exam, WeightPattern::kOnes,
                            [&](const api::Call& call) { return loss.run_as(kExpandedUpstream, call); });
  });
  probe_two_forwards(
      exam, [&](const api::Call& first, const api::Call& second) { require(loss.run_interleaved(first, second)); });
}

/// Each input is frozen by itself, and then is the only one that is not.
void probe_frozen_inputs(Examination& exam) {
  const std::vector<Input>& inputs = exam.oracle.batch().inputs;
  const std::int64_t gradients = exam.oracle.batch().gradient_count();
  for (std::size_t chosen = 0; gradients > 1 && chosen < inputs.size(); ++chosen) {
    for (const bool is_only : {false, true}) {
      if (!inputs[chosen].has_gradient || (is_only && gradients == 2)) continue;
      const std::string condition = (is_only ? "with all frozen but " : "with a frozen ") + inputs[chosen].name;
      exam.require_right({check::kFrozenInput, condition.c_str()}, [&] {
        Stage stage(exam.backend, exam.oracle, exam.options, exam.conditions());
        for (std::size_t input = 0; input < inputs.size(); ++input)
          stage.ask_for_gradient(input, (input == chosen) == is_only);
        return stage.run();
      });
    }
  }
}

/// The answers are those for a bias of zeros.
void probe_without_bias(Examination& exam, const AllocatingKernel& loss) {
  exam.require_right({check::kWithoutBias, "with bias=None"}, [&] {
    const Oracle unbiased(
        with_changed_rows(exam.oracle.batch(), [](const InputShape& input, const RowPlace&, std::span<float> row) {
          if (input.name == "bias") std::ranges::fill(row, 0);
        }));
    Stage stage(exam.backend, unbiased, exam.options, exam.conditions());
    stage.ask_for_gradient(api::index_named(unbiased.batch().inputs, "bias"), false);
    return stage.run([&] { require(loss.run_as(AutogradCall::kWithoutBias, stage.call())); });
  });
}

}  // namespace

void probe_calls(Examination& exam) {
  if (const auto* loss = dynamic_cast<const AllocatingKernel*>(&exam.backend)) {
    probe_autograd(exam, *loss);
    if (loss->info().has(kOptionalBias)) probe_without_bias(exam, *loss);
  } else {
    probe_buffers(exam);
  }
  probe_frozen_inputs(exam);
  if (exam.backend.info().has(kForwardBackward)) probe_passes_apart(exam);
  if (exam.backend.info().has(kWeights)) probe_loss_scale(exam);
}

}  // namespace rnntlab::harness
