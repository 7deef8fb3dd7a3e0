#include "harness/run/trial.hpp"

#include <fmt/core.h>

#include <array>
#include <tuple>

#include "harness/text.hpp"

namespace rnntlab::harness {
namespace {

// The reference's posteriors and normalisers, and its scratch while it works.
constexpr double kReferenceBytesPerCell = 64;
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

}  // namespace

std::optional<std::string> reason_to_skip(const Backend& backend, const CaseSpec& spec) {
  const BackendInfo& info = backend.info();
  const Layout layout = info.layouts.front();
  if (const Status status = backend.availability(); !status.ok()) return status.message;

  const auto real = [](std::int64_t extent) { return static_cast<double>(extent); };
  const double row_bytes =
      2 * real(is_gathered(layout) ? 2 : spec.classes) * static_cast<double>(size_of(spec.element_type));
  const double padded_bytes = real(spec.utterances) * real(spec.frames) *
                              (spec.is_ctc() ? row_bytes + real(spec.columns) : row_bytes * real(spec.columns));
  const double batch_bytes =
      real(spec.utterances) * (kBatchBytesPerUtterance + real(spec.columns) * kBatchBytesPerLabel);
  // Past this, sizes would overflow; and no lengths could pack it into any memory.
  constexpr double kBeyondAnyMachine = 1e15;
  if (padded_bytes > kBeyondAnyMachine) return too_big(padded_bytes, device_for(backend));
  if (!is_surely_small(batch_bytes)) {
    if (auto reason = too_big(batch_bytes, host_device())) return reason;
  }

  if (const Status status = backend.supports(describe_problem(spec, layout)); !status.ok()) return status.message;
  for (const auto& [needed, feature, reason] : {
           std::tuple{spec.weights != WeightPattern::kOnes, kWeights, "does not take weights"},
           std::tuple{spec.misalign != Misalignment::kNone, kUnalignedScores, "does not take unaligned scores"},
           std::tuple{spec.damage != Damage::kNone, kChecksInputs, "does not claim to check labels and lengths"},
       }) {
    if (needed && !info.has(feature)) return reason;
  }
  if (spec.damage == Damage::kLabels && is_gathered(layout)) return "takes no labels to check";
  return std::nullopt;
}

std::optional<std::string> reason_to_skip(const Backend& backend, const Batch& batch, bool with_reference) {
  const double placed = Placement::bytes_needed(backend, batch);
  const double reference = (with_reference ? kReferenceBytesPerCell : 0) * static_cast<double>(batch.live_cells());
  if (is_surely_small(placed + reference)) return std::nullopt;
  if (backend.info().device == DeviceKind::kCpu) return too_big(placed + reference, host_device());
  if (auto reason = too_big(placed, device_for(backend))) return reason;
  return too_big(reference, host_device());
}

}  // namespace rnntlab::harness
