// The CTC head as an operation: its description, and its two kernels. docs/linear-ctc.md defines it.
#include "api/refusals.hpp"
#include "api/registry.hpp"
#include "batch/kernel.hpp"
#include "ops/linear_ctc/problem.hpp"

namespace rnntlab::linear_ctc {
namespace {

/// The products count rows in 32 bits.
constexpr std::int64_t kMaxFrames = std::int64_t{1} << 30;
constexpr double kMebibyte = 1 << 20;

Problem decode(const api::Call& call, api::Pass /*pass*/) {
  Problem problem{{core::decode_batch(call)}};
  problem.decode_layer(call);
  problem.rows = core::ctc_rows_of(call, "hidden");
  if (const double given = call.option("logits_mib"); given > 0)
    problem.logit_bytes = static_cast<std::int64_t>(std::min<double>(given * kMebibyte, core::kMaxElements));
  problem.hidden = call.tensor("hidden").data;
  problem.hidden_gradient = call.tensor("hidden").gradient;
  return problem;
}

Status check(const api::Call& call) {
  return core::first_failure({core::check_parameters(call), core::check_whole_lattices(call), core::check_blank(call),
                              core::check_range("N * T", call.size("N") * call.size("T"), 1, kMaxFrames),
                              core::check_ctc_strides(call, "hidden", "H")});
}

const api::OperationInfo& describe() {
  using enum api::Elements;
  using enum api::Gradient;
  using enum api::OptionType;
  static const api::OperationInfo operation = [] {
    api::OperationInfo info(
        "linear-ctc", {{"T"}, {"U"}, {"H"}, {"V"}},
        {{"hidden", kFloats, kPerUtterance},
         {"weight", kParameters, kSummedOverBatch},
         {"bias", kParameters, kSummedOverBatch, api::Role::kOptionalInput},
         {"labels", kIndices},
         {"frame_lengths", kIndices},
         {"label_lengths", kIndices}},
        {{"dense",
          {{"hidden", "T,N,H"},
           {"weight", "V,H"},
           {"bias", "V"},
           {"labels", "N,U-1"},
           {"frame_lengths", "N"},
           {"label_lengths", "N"}}}},
        {{"blank", kInteger}, {"zero_infinity", kFlag}, {"allow_tf32", kFlag}, {"logits_mib", kAmount}});
    info.fewest_frames = core::kFewestCtcFrames;
    info.check = check;
    return info;
  }();
  return operation;
}

core::Count workspace_size([[maybe_unused]] DeviceKind device, const Problem& problem, api::Pass /*pass*/) {
  core::Arena arena(nullptr);
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) cuda::place(problem, arena);
#endif
  if (device == DeviceKind::kCpu) cpu::place(problem, arena);
  return arena.size();
}

void run_on([[maybe_unused]] DeviceKind device, const Problem& problem, api::Pass pass) {
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) return cuda::run(problem, pass);
#endif
  cpu::run(problem, pass);
}

const api::Registration registration(8, describe, [] {
  return core::make_kernels_of<decode, workspace_size, run_on>(describe(),
                                                               {"blank", "zero_infinity", "allow_tf32", "logits_mib"},
                                                               kStrides | kFloat32Parameters, kInPlace | kAligns);
});

}  // namespace

}  // namespace rnntlab::linear_ctc
