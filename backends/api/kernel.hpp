#pragma once

#include <memory>
#include <optional>

#include "api/call.hpp"
#include "api/count.hpp"

namespace rnntlab::api {

/// What a build without CUDA says to any call that needs it.
constexpr const char* kNoCuda =
    "this build has no CUDA. For one that has, run RNNTLAB_CUDA=pip pip install '.[torch]' in a clone of rnntlab";

enum class Pass {
  kCosts,     ///< Costs alone. It leaves nothing for a backward.
  kForward,   ///< Costs, and in the workspace whatever a backward needs.
  kBackward,  ///< Gradients, from the workspace of a forward on the same inputs and options.
  kBoth,
  kAlign
};

struct KernelInfo {
  std::string name;
  const OperationInfo* operation = nullptr;
  DeviceKind device = DeviceKind::kCpu;
  std::vector<std::string> layouts;  ///< The first is the one it is known by.
  std::vector<ElementType> element_types;
  /// The options that it takes, as "clamp", or single values of a choice, as "input=logits". Any other option must be
  /// left at its default.
  std::vector<std::string> options;
  Grade grade = Grade::kFloat32;
  std::uint32_t features = 0;  ///< Of Feature.

  /// A kernel that works in chunks may let its workspace grow to this many bytes, however small its lattices are.
  std::size_t workspace_budget = 0;

  bool has(Feature feature) const { return (features & feature) != 0; }
  RNNTLAB_API bool takes(const OptionInfo& option, double value) const;
};

/// One implementation of an operation, which users know as a backend. Calls are thread-safe. They allocate no buffers,
/// do not wait for the device, write every element of every output, and report failure by their result.
class RNNTLAB_API Kernel {
 public:
  explicit Kernel(KernelInfo info) : info_(std::move(info)) {}
  virtual ~Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  const KernelInfo& info() const { return info_; }

  /// Whether it can run on this machine, and if not, why.
  virtual Status availability() const { return {}; }

  /// Whether it takes these sizes, types and options, and if not, why. The buffers may still be null.
  Status supports(const Call& call) const;

  /// For a supported call. It reads no buffer, and is the same for every pass but kAlign.
  virtual std::size_t workspace_bytes(const Call& call, Pass pass) const = 0;

  /// With the call's types, options and other sizes, a forward of any N, T and U needs no more bytes than the larger of
  /// this formula and the kernel's `workspace_budget`. Only our tuned kernels have one.
  virtual std::optional<core::Count> workspace_formula(const Call& /*call*/) const { return std::nullopt; }

  /// Checks the call and executes it.
  Status run(const Call& call, Pass pass) const;

  /// The same with kBoth if any tensor has a buffer for its gradient, and otherwise with kCosts.
  Status run(const Call& call) const { return run(call, call.wants_gradients() ? Pass::kBoth : Pass::kCosts); }

  /// Does the work of a call that has been checked. It reports failure by throwing.
  virtual void execute(const Call& call, Pass pass) const = 0;

 protected:
  /// Limits beyond those that KernelInfo states.
  virtual Status check_limits(const Call& /*call*/) const { return {}; }

 private:
  KernelInfo info_;
};

using Kernels = std::vector<std::unique_ptr<Kernel>>;

}  // namespace rnntlab::api
