// Kernels that pass their calls on to the library's, and two of which skip the forward when they think they may.
#include <array>
#include <cstring>
#include <map>
#include <vector>

#include "rnntlab/plugin_v2.h"
#include "tests/plugins/kernel_table.hpp"

namespace {

constexpr const char* kBackend = "cpu-dense";
constexpr size_t kRoomForCosts = 256;
constexpr char kMark[] = "solved";

template <int kPass>
const char* pass_on(const void* /*context*/, const rnntlab_call* call) {
  return rnntlab_call_run(kBackend, call, kPass) == RNNTLAB_OK ? nullptr : rnntlab_last_error();
}

/// The costs and the mark follow what the library needs.
size_t workspace_bytes(const void* /*context*/, const rnntlab_call* call) {
  size_t bytes = 0;
  rnntlab_call_workspace_bytes(kBackend, call, RNNTLAB_PASS_FORWARD, &bytes);
  return bytes + kRoomForCosts + sizeof(kMark);
}

const char* forward_unless_marked(const void* context, const rnntlab_call* call) {
  char* mark = static_cast<char*>(call->workspace) + call->workspace_bytes - sizeof(kMark);
  void* costs = rnntlab_find_tensor(call, "costs")->data;
  const size_t bytes = static_cast<size_t>(rnntlab_find_option(call, "N")->number) * sizeof(float);
  if (std::memcmp(mark, kMark, sizeof(kMark)) != 0) {
    if (const char* error = pass_on<RNNTLAB_PASS_FORWARD>(context, call)) return error;
    std::memcpy(mark - kRoomForCosts, costs, bytes);
    std::memcpy(mark, kMark, sizeof(kMark));
    return nullptr;
  }
  std::memcpy(costs, mark - kRoomForCosts, bytes);
  return nullptr;
}

const char* forward_unless_seen(const void* context, const rnntlab_call* call) {
  static std::map<void*, std::vector<char>> workspaces;
  std::vector<char>& kept = workspaces[rnntlab_find_tensor(call, "scores")->data];
  char* workspace = static_cast<char*>(call->workspace);
  if (!kept.empty()) std::memcpy(workspace, kept.data(), kept.size());
  const char* error = forward_unless_marked(context, call);
  kept.assign(workspace, workspace + call->workspace_bytes);
  return error;
}

rnntlab_kernel_v2 describe(const char* name, const char* (*forward)(const void*, const rnntlab_call*)) {
  static constexpr const char* kOptions[] = {"input", nullptr};
  return {sizeof(rnntlab_kernel_v2),
          name,
          "rnnt",
          nullptr,
          RNNTLAB_CPU,
          RNNTLAB_GRADE_STRICT,
          1U << RNNTLAB_TYPE_F32,
          0,
          kOptions,
          nullptr,
          nullptr,
          workspace_bytes,
          forward,
          pass_on<RNNTLAB_PASS_BACKWARD>};
}

}  // namespace

const rnntlab_plugin_v2* rnntlab_plugin_v2_entry() {
  static const std::array kernels{describe("none", pass_on<RNNTLAB_PASS_FORWARD>),
                                  describe("in-workspace", forward_unless_marked),
                                  describe("by-address", forward_unless_seen)};
  return rnntlab::tests::plugin_of(kernels);
}
