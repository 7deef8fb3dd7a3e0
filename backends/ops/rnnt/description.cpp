#include "ops/rnnt/description.hpp"

#include "api/refusals.hpp"
#include "api/registry.hpp"
#include "batch/description.hpp"
#include "batch/kernel.hpp"
#include "ops/rnnt/workspace.hpp"

namespace rnntlab::core {
namespace {

Layout layout_of(const api::Call& call) { return *value_named<Layout>(call.layout().name); }

/// No packed tensor shows T or U, nor do gathered scores show how many labels there are. Unless the caller gives them,
/// they are the most that they could be.
void complete(api::Call& call) {
  if (!is_packed(layout_of(call)) || !call.has_size("packed_cells")) return;
  const std::int64_t cells = call.size("packed_cells");
  if (!call.has_size("packed_labels") && is_gathered(layout_of(call))) call.set_size("packed_labels", cells);
  if (!call.has_size("T")) call.set_size("T", std::min(cells, kMaxExtent));
  if (!call.has_size("U")) call.set_size("U", std::min(call.size("packed_labels"), kMaxExtent - 1) + 1);
}

Status check(const api::Call& call) {
  if (is_gathered(layout_of(call))) return {};
  return check_variant(transducer::Variant::of(call), call.size("V"), static_cast<std::int64_t>(call.option("blank")),
                       static_cast<InputKind>(call.option("input")));
}

const api::OperationInfo& describe() {
  static const api::OperationInfo operation = [] {
    api::OperationInfo info = describe_lattice_loss(
        "rnnt", {{"packed_cells", 1, kMaxElements}, {"packed_labels", 0, kMaxElements}},
        {{"dense", {{"scores", "N,T,U,V"}, {"labels", "N,U-1"}, {"frames", "N,U-1"}}},
         {"gather", {{"scores", "N,T,U,2"}, {"frames", "N,U-1"}}},
         {"compact", {{"scores", "packed_cells,V"}, {"labels", "packed_labels"}, {"frames", "packed_labels"}}},
         {"packed-gather", {{"scores", "packed_cells,2"}, {"frames", "packed_labels"}}}},
        {{"fastemit_lambda", api::OptionType::kAmount},
         transducer::topology_option(),
         {"delay_penalty", api::OptionType::kAmount},
         {"hat", api::OptionType::kFlag},
         {"big_blank_durations", api::OptionType::kList},
         {"sigma", api::OptionType::kAmount}});
    info.complete = complete;
    info.check = check;
    return info;
  }();
  return operation;
}

/// The plain lattice's kernels add a delay penalty as they read rows of V scores for a loss.
bool has_own_kernels(const transducer::Problem& problem, api::Pass pass) {
  const bool takes_penalty = !is_gathered(problem.layout) && pass != api::Pass::kAlign;
  return problem.variant.is_plain() && problem.range_width == 0 && (problem.delay_penalty == 0 || takes_penalty);
}

api::Kernels make_kernels() {
  api::Kernels kernels;
  for (const DeviceKind device : {DeviceKind::kCuda, DeviceKind::kCpu}) {
    for (const char* layout : {"dense", "gather", "compact"}) {
      api::KernelInfo info =
          describe_tuned_kernel(fmt::format("{}-{}", name_of(device), layout), describe(), device, {layout},
                                {"input", "blank", "clamp", "zero_infinity", "fastemit_lambda", "topology",
                                 "delay_penalty", "hat", "big_blank_durations", "sigma"});
      if (info.layouts.front() == "gather") {
        info.layouts.emplace_back("packed-gather");
        *std::find(info.options.begin(), info.options.end(), "input") = "input=log-probs";
        // These need more of a row than its blank and its label.
        for (const char* option : {"hat", "big_blank_durations"}) std::erase(info.options, option);
      }
      kernels.push_back(core::make_kernel<decode_rnnt_call, rnnt_workspace, run_rnnt>(std::move(info)));
    }
  }
  api::KernelInfo baseline = describe_tuned_kernel("cuda-baseline", describe(), DeviceKind::kCuda, {"dense"},
                                                   {"input", "blank", "clamp", "zero_infinity", "fastemit_lambda"});
  baseline.element_types = {ElementType::kFloat32};
  baseline.grade = Grade::kFloat32;
  baseline.features &= ~(kInPlace | kAligns);
  kernels.push_back(RNNTLAB_IF_CUDA(make_cuda_baseline)(std::move(baseline)));
  return kernels;
}

const api::Registration registration(1, describe, make_kernels);

}  // namespace

transducer::Problem decode_rnnt_call(const api::Call& call, api::Pass pass) {
  transducer::Problem problem{decode_lattice_call(call, pass), transducer::Variant::of(call)};
  problem.layout = layout_of(call);
  problem.packed_cells = call.size("packed_cells");
  problem.packed_labels = call.size("packed_labels");
  return problem;
}

Count rnnt_workspace(DeviceKind device, const transducer::Problem& problem, api::Pass pass) {
  if (!has_own_kernels(problem, pass)) return transducer::workspace_size(device, problem, pass);
  return Workspace::size(problem, WorkspaceNeeds::of(problem, pass, device));
}

void run_rnnt(DeviceKind device, const transducer::Problem& problem, api::Pass pass) {
  if (!has_own_kernels(problem, pass)) return transducer::run_on(device, problem, pass);
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) return run_rnnt_on_gpu(problem, pass);
#endif
  run_rnnt_on_cpu(problem, pass);
}

}  // namespace rnntlab::core
