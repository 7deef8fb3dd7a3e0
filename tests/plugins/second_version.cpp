// A plugin of version 2 whose kernels pass each call on to one of the library's. The variable FLAW spoils its table.
#include <cstdlib>
#include <string_view>
#include <vector>

#include "rnntlab/plugin_v2.h"

namespace {

const char* backend_of(const void* context) { return static_cast<const char*>(context); }

template <int kPass>
const char* pass_on(const void* context, const rnntlab_call* call) {
  return rnntlab_call_run(backend_of(context), call, kPass) == RNNTLAB_OK ? nullptr : rnntlab_last_error();
}

size_t workspace_bytes(const void* context, const rnntlab_call* call) {
  size_t bytes = 0;
  rnntlab_call_workspace_bytes(backend_of(context), call, RNNTLAB_PASS_FORWARD, &bytes);
  return bytes;
}

const char* refuse_seven_frames(const void* /*context*/, const rnntlab_call* call) {
  return rnntlab_find_option(call, "T")->number == 7 ? "dislikes seven frames" : nullptr;
}

void* last_workspace = nullptr;

const char* forward_and_remember(const void* context, const rnntlab_call* call) {
  last_workspace = call->workspace;
  return pass_on<RNNTLAB_PASS_FORWARD>(context, call);
}

const char* backward_of_last_forward(const void* context, const rnntlab_call* call) {
  rnntlab_call stale = *call;
  stale.workspace = last_workspace;
  return pass_on<RNNTLAB_PASS_BACKWARD>(context, &stale);
}

/// As a later release's header would have it.
struct LargerKernel {
  rnntlab_kernel_v2 known;
  size_t added;
};

LargerKernel describe(const char* name, const char* operation, const char* layout, const char* backend) {
  static constexpr const char* kOptions[] = {"input", "blank", "clamp", nullptr};
  return {{sizeof(LargerKernel), name, operation, layout, RNNTLAB_CPU, RNNTLAB_GRADE_STRICT, 1U << RNNTLAB_TYPE_F32,
           RNNTLAB_WEIGHTS | RNNTLAB_STRIDES | RNNTLAB_CHECKS_INPUTS, kOptions, backend, refuse_seven_frames,
           workspace_bytes, pass_on<RNNTLAB_PASS_FORWARD>, pass_on<RNNTLAB_PASS_BACKWARD>},
          0};
}

void spoil(LargerKernel& kernel, std::string_view flaw) {
  static constexpr const char* kUnknownOption[] = {"input=words", nullptr};
  if (flaw == "size") kernel.known.struct_size = 8;
  if (flaw == "new-field") kernel.added = 1;
  if (flaw == "operation") kernel.known.operation = "sum";
  if (flaw == "layout") kernel.known.layout = "sparse";
  if (flaw == "backward") kernel.known.backward = nullptr;
  if (flaw == "options") kernel.known.options = kUnknownOption;
  if (flaw == "features") kernel.known.features = 1U << 2U;
}

}  // namespace

const rnntlab_plugin_v2* rnntlab_plugin_v2_entry() {
  static std::vector kernels{
      describe("dense", "rnnt", nullptr, "cpu-dense"), describe("compact", "rnnt", "compact", "cpu-compact"),
      describe("ctc", "ctc", nullptr, "cpu-ctc"), describe("stale", "rnnt", nullptr, "cpu-dense")};
  kernels.back().known.forward = forward_and_remember;
  kernels.back().known.backward = backward_of_last_forward;
  if (const char* flaw = std::getenv("FLAW")) spoil(kernels[1], flaw);
  static const rnntlab_plugin_v2 plugin{sizeof(plugin), kernels.size(), &kernels.front().known};
  return &plugin;
}
