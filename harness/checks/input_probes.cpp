// The probes that change what a kernel finds in memory. examination.hpp says how a probe is judged.
#include <cmath>

#include "harness/cases/changes.hpp"
#include "harness/checks/causes.hpp"
#include "harness/checks/examination.hpp"
#include "harness/results/check_names.hpp"
#include "harness/run/outside_kernels.hpp"

namespace rnntlab::harness {
namespace {

/// As floats, about 12: a number that no max or comparison discards, as they may a NaN.
constexpr std::uint8_t kFiniteByte = 0x41;

void probe_padding(Examination& exam, const Probe& probe, Padding padding) {
  if (!exam.stage.placement().has_padding()) return;
  exam.require_right(probe, [&] {
    exam.stage.set(exam.oracle, {padding, exam.conditions().workspace_byte});
    return exam.stage.run();
  });
}

/// Leaves the stage on the examination's own scores again, since `other` will not last.
std::optional<Failure> fault_on_scores_of(Examination& exam, const Probe& probe, const Oracle& other) {
  std::optional<Failure> fault = exam.fault_in(probe, [&] {
    exam.stage.set(other, exam.conditions());
    return exam.stage.run();
  });
  exam.stage.set(exam.oracle, exam.conditions());
  return fault;
}

void probe_address_cache(Examination& exam) {
  const Oracle other(with_other_values(exam.oracle.batch()));
  const std::string change = "with other labels, and every value lower by up to 1";
  const std::string condition = change + ", at the same address";
  std::optional<Failure> fault = fault_on_scores_of(exam, {check::kAddressCache, condition.c_str()}, other);
  if (!fault) return exam.record(check::kAddressCache, std::nullopt);
  // The new scores may be wrong wherever they lie.
  const Judgement elsewhere = Stage(exam.backend, other, exam.options, exam.conditions()).run();
  const auto own_fault =
      std::find_if(elsewhere.failures.begin(), elsewhere.failures.end(),
                   [&](const Failure& failure) { return !failure.imprecise && failure.triggers == fault->triggers; });
  if (own_fault != elsewhere.failures.end()) {
    fault = *own_fault;
    fault->message.insert(0, change + ": ");
  }
  exam.record(fault->check.c_str(), fault);
}

void probe_streams(Examination& exam) {
  Stage& stage = exam.stage;
  Device& device = stage.placement().device();
  const StreamWork work = [&](void* stream) {
    api::Call call = stage.call();
    call.stream = stream;
    require(exam.backend.run(call));
  };
  const auto run_with_late = [&](const Buffer& input) {
    const Memory late = device.allocate(input.bytes());
    return stage.run([&] {
      device.copy(late.get(), input.data(), input.bytes());
      input.fill(kFiniteByte);
      device.run_behind_copy(input.data(), late.get(), input.bytes(), work);
    });
  };
  exam.measure({check::kStream, "with its scores still on their way in its stream", true}, kStreamOrdered, [&] {
    Judgement judgement;
    for (const PlacedInput& input : stage.placement().inputs()) {
      if (input.shape().holds_floats() && judgement.passed()) judgement = run_with_late(*input.data);
    }
    return judgement;
  });
  if (dynamic_cast<const AllocatingKernel*>(&exam.backend) != nullptr) return;
  exam.measure({check::kGraph, "in a CUDA graph", true}, kGraphSafe, [&] {
    return stage.run([&] {
      if (!device.run_as_graph(work, [&] { stage.prepare(); }))
        require({StatusCode::kFailed, "it could not be captured"});
    });
  });
}

}  // namespace

void probe_conditions(Examination& exam) {
  if (exam.stage.placement().workspace().bytes() > 0) {
    exam.require_right({check::kWorkspace, "with other bytes in the workspace", true}, [&] {
      exam.stage.set(exam.oracle, {exam.conditions().padding, kFiniteByte});
      return exam.stage.run();
    });
  }
  if (exam.backend.info().device == DeviceKind::kCuda) probe_streams(exam);
  probe_padding(exam, {check::kPaddingRead, "with zeros in the padding", true}, Padding::kZero);
  probe_address_cache(exam);
}

void probe_hostile_padding(Examination& exam, bool thoroughly) {
  const auto probe = [&](Trait trait, Padding padding) {
    if (!thoroughly && (traits_of_padding(exam.oracle.batch().spec) & trait) == 0) return;
    probe_padding(exam, {check::kPaddingRead, "with other values in the padding", true, trait}, padding);
  };
  probe(kNanPadding, Padding::kNanScores);
  probe(kWildLabelPadding, Padding::kWildLabels);
}

void probe_isolation(Examination& exam) {
  if (exam.oracle.batch().utterances() == 1) return;
  const Oracle other(
      with_changed_rows(exam.oracle.batch(), [](const InputShape& shape, const RowPlace& place, std::span<float> row) {
        if (shape.by_utterance && place.n == 0) std::fill(row.begin(), row.end(), NAN);
      }));
  exam.record(
      check::kIsolation,
      fault_on_scores_of(exam, {check::kIsolation, "with NaN scores in utterance 0", false, kNonFiniteScores}, other));
}

}  // namespace rnntlab::harness
