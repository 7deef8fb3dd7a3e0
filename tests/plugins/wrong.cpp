// A plugin of the wrong kernels, and of the correct ones that they are copies of. The slips made here are in how a
// kernel treats its surroundings, and not in its arithmetic.
#include <bit>
#include <vector>

#include "tests/plugins/kernel_table.hpp"
#include "tests/plugins/textbook.hpp"

namespace rnntlab::tests {
namespace {

std::int64_t element_count(const TextbookCall& p) { return p.utterances * p.frames * p.columns * p.classes; }

void run_with_cache(const TextbookCall& p) {
  static std::vector<std::int64_t> key;
  static std::vector<float> remembered;
  const std::vector<std::int64_t> now{reinterpret_cast<std::int64_t>(p.scores), element_count(p), p.has_logits ? 1 : 0};
  if (now != key) remembered.assign(p.scores, p.scores + element_count(p));
  key = now;
  TextbookCall stale = p;
  stale.scores = remembered.data();
  run_rnnt(stale, Slip::kNone);
}

/// Works on a gradient of its own and copies that out, so that it may be called in place.
void run_through_copy(const TextbookCall& p) {
  std::vector<float> gradients(element_count(p));
  TextbookCall own = p;
  own.gradients = gradients.data();
  run_rnnt(own, Slip::kNone);
  if (p.gradients != nullptr) std::ranges::copy(gradients, p.gradients);
}

const char* run(const void* context, const rnntlab_call* call) {
  const Slip slip = *static_cast<const Slip*>(context);
  TextbookCall p = TextbookCall::of(call);
  // The backward solves the lattice again, and must leave the forward's costs alone.
  const bool is_backward = p.gradients != nullptr;
  std::vector<float> spare_costs(p.utterances);
  if (is_backward) p.costs = spare_costs.data();
  if (slip == Slip::kCachedByAddress) {
    run_with_cache(p);
  } else if (slip == Slip::kOverrunsInPlace) {
    run_through_copy(p);
  } else {
    std::string_view(call->operation) == "ctc" ? run_ctc(p, slip) : run_rnnt(p, slip);
  }
  // A GPU's NaN, negated: every bit is set, and it must not pass for an output that was never written.
  if (std::isnan(p.costs[0])) p.costs[0] = std::bit_cast<float>(~0U);
  static int calls = 0;
  switch (slip) {
    case Slip::kWorkspaceAssumedZero: p.costs[0] += *static_cast<float*>(call->workspace); break;
    case Slip::kWritesPastEnd:
      if (is_backward) p.gradients[element_count(p)] = 0;
      break;
    case Slip::kWritesBeforeStart: static_cast<float*>(call->workspace)[-1] = 0; break;
    case Slip::kSoftmaxInPlace:
      if (is_backward) const_cast<float*>(p.scores)[0] -= 1;
      break;
    case Slip::kNanLeaksAcrossBatch: p.costs[p.utterances - 1] += std::isnan(p.costs[0]) ? NAN : 0; break;
    case Slip::kNoisyButClaimsDeterminism:
      if (!is_backward) p.costs[0] = std::nextafter(p.costs[0], ++calls % 2 == 0 ? 0 : INFINITY);
      break;
    case Slip::kOverrunsInPlace:
      if (p.gradients == p.scores) p.gradients[element_count(p)] = 0;
      break;
    default: break;
  }
  return nullptr;
}

rnntlab_kernel_v2 describe(const char* name, const Slip& slip, bool is_ctc) {
  rnntlab_kernel_v2 kernel = plain_kernel(name, run);
  static constexpr const char* kOfCtc[] = {"input", "blank", "norm_by_times", nullptr};
  static constexpr const char* kOfRnnt[] = {"input", "blank", "fastemit_lambda", "clamp", nullptr};
  kernel.operation = is_ctc ? "ctc" : "rnnt";
  kernel.options = is_ctc ? kOfCtc : kOfRnnt;
  kernel.features = RNNTLAB_WEIGHTS | RNNTLAB_DETERMINISTIC | RNNTLAB_UNALIGNED_SCORES | RNNTLAB_SURVIVES_HOSTILE_INPUT;
  if (slip == Slip::kOverrunsInPlace || slip == Slip::kReadsWhatItWroteInPlace) kernel.features |= RNNTLAB_IN_PLACE;
  kernel.context = &slip;
  kernel.workspace_bytes = [](const void*, const rnntlab_call*) { return sizeof(float); };
  return kernel;
}

std::vector<rnntlab_kernel_v2> all_kernels() {
  static constexpr Slip kNone = Slip::kNone;
  static constexpr Slip kScaledCost = Slip::kFastEmitInCost;
  static constexpr Slip kNoisy = Slip::kNoisyButClaimsDeterminism;
  static constexpr Slip kTimesZero = Slip::kPaddingMultipliedByZero;
  static constexpr Slip kImprecise = Slip::kJustPastBound;
  std::vector kernels{describe("correct", kNone, false), describe("correct-ctc", kNone, true)};
  kernels.emplace_back(describe("correct-scaled-cost", kScaledCost, false)).features |= RNNTLAB_FAST_EMIT_SCALES_COST;
  kernels.emplace_back(describe("admits-noise", kNoisy, false)).features &= ~RNNTLAB_DETERMINISTIC;
  kernels.emplace_back(describe("admits-reading-padding", kTimesZero, false)).features &=
      ~RNNTLAB_SURVIVES_HOSTILE_INPUT;
  kernels.push_back(describe("imprecise", kImprecise, false));
  for (const WrongKernel& wrong : kWrongKernels) kernels.push_back(describe(wrong.name, wrong.slip, wrong.is_ctc()));
  return kernels;
}

}  // namespace
}  // namespace rnntlab::tests

const rnntlab_plugin_v2* rnntlab_plugin_v2_entry() {
  static const std::vector<rnntlab_kernel_v2> kernels = rnntlab::tests::all_kernels();
  return rnntlab::tests::plugin_of(kernels);
}
