#include "harness/run/trial.hpp"

#include <fmt/format.h>

#include <array>
#include <tuple>

#include "harness/cases/case_call.hpp"
#include "harness/cases/op.hpp"
#include "harness/run/outside_kernels.hpp"
#include "harness/text.hpp"

namespace rnntlab::harness {
namespace {

constexpr double kBatchBytesPerUtterance = 512;
constexpr double kBatchBytesPerLabel = 32;

std::optional<std::string> too_big(double needed, const Device& device) {
  const double free = device.free_bytes();
  if (needed <= free) return std::nullopt;
  return fmt::format("too big: needs {} on {}, which has {} free", readable_bytes(needed), device.name(),
                     readable_bytes(free));
}

/// Small cases always fit, and asking a device is slow.
bool is_surely_small(double bytes) { return bytes < 1e8; }

bool has_wider_parameters(const api::Call& call) {
  for (std::size_t i = 0; i < call.operation().tensors.size(); ++i) {
    const bool is_parameter = call.operation().tensors[i].elements == api::Elements::kParameters;
    if (is_parameter && call.tensor_at(i).type != static_cast<api::DataType>(call.element_type())) return true;
  }
  return false;
}

bool has_damaged_utterance(const Batch& batch) {
  for (std::int64_t n = 0; n < batch.utterances(); ++n) {
    if (batch.damage(n) != UtteranceStatus::kOk) return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> reason_to_skip(const api::Kernel& backend, const CaseSpec& spec) {
  const api::KernelInfo& info = backend.info();
  if (const Status status = backend.availability(); !status.ok()) return status.message;
  if (info.operation != &spec.op->description()) return fmt::format("does not take {} problems", spec.op->name());

  const auto real = [](std::int64_t extent) { return static_cast<double>(extent); };
  const api::Call call = describe_call(spec, info.layouts.front());
  double input_bytes = 0;
  for (const InputShape& input : input_shapes(call)) {
    input_bytes += 2 * input.padded_elements(spec.utterances) * static_cast<double>(size_of(input.type));
  }
  const double padded_bytes = std::max(input_bytes, real(spec.utterances) * real(spec.frames) * real(spec.columns));
  const double batch_bytes =
      real(spec.utterances) * (kBatchBytesPerUtterance + real(spec.columns) * kBatchBytesPerLabel);
  // Past this, sizes would overflow; and no lengths could pack it into any memory.
  constexpr double kBeyondAnyMachine = 1e15;
  if (padded_bytes > kBeyondAnyMachine) return too_big(padded_bytes, device_for(backend));
  if (!is_surely_small(batch_bytes)) {
    if (auto reason = too_big(batch_bytes, host_device())) return reason;
  }

  if (const Status status = backend.supports(call); !status.ok()) return status.message;
  for (const auto& [needed, feature, reason] : {
           std::tuple{spec.weights != WeightPattern::kOnes, kWeights, "does not take weights"},
           std::tuple{spec.misalign != Misalignment::kNone, kUnalignedScores, "does not take unaligned scores"},
           std::tuple{spec.damage != Damage::kNone, kChecksInputs, "does not claim to check labels and lengths"},
       }) {
    if (needed && !info.has(feature)) return reason;
  }
  if (has_wider_parameters(call) && !info.has(kFloat32Parameters)) {
    return "does not claim to take float32 parameters beside 16-bit states";
  }
  if (spec.damage == Damage::kLabels && !call.layout().shapes.contains("labels")) return "takes no labels to check";
  return std::nullopt;
}

std::optional<std::string> reason_to_skip(const api::Kernel& backend, const Batch& batch, bool with_reference) {
  if (batch.spec.damage != Damage::kNone && !has_damaged_utterance(batch))
    return "too few utterances or labels to damage";
  const double placed = Placement::bytes_needed(backend, batch);
  const double reference = with_reference ? batch.op().reference_bytes(batch) : 0;
  if (is_surely_small(placed + reference)) return std::nullopt;
  if (backend.info().device == DeviceKind::kCpu) return too_big(placed + reference, host_device());
  if (auto reason = too_big(placed, device_for(backend))) return reason;
  return too_big(reference, host_device());
}

}  // namespace rnntlab::harness
