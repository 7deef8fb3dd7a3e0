#pragma once

#include "api/kernel.hpp"
#include "harness/cases/batch.hpp"

// What some outside kernels need of the harness, beyond a call.
namespace rnntlab::harness {

/// The ways, other than one forward and one backward, in which autograd calls a loss.
enum class AutogradCall {
  kNoGradient,
  kNonContiguous,
  kOverScores,        ///< It may write its gradient over a copy of the scores.
  kSecondBackward,    ///< The first has other weights, and the second's gradient is the output.
  kExpandedUpstream,  ///< The weights are ones, all at one address.
  kWithoutBias,
};

/// A kernel that allocates its own outputs, as a PyTorch function does. Copying them into the call's buffers is the
/// harness's need, so it is kept out of the timed call. Its allocator must not be run inside a bare graph capture.
class AllocatingKernel : public api::Kernel {
 public:
  using Kernel::Kernel;

  virtual Status run_as(AutogradCall way, const api::Call& call) const = 0;

  /// Runs both forwards, and then both backwards. The outputs are the first call's.
  virtual Status run_interleaved(const api::Call& first, const api::Call& second) const = 0;

  /// Moves the last run's outputs into the call's buffers. Returns the type in which the kernel gave its costs.
  virtual ElementType deliver(const api::Call& call) const = 0;

  /// The most memory that one more run takes beyond its inputs.
  virtual double peak_bytes(const api::Call& call) const = 0;
};

/// For an interface that wants something which its callers work out on the host. Fetching the lengths back from the
/// device inside the timed call would charge the kernel for a wait that is the harness's doing.
class UsesHostLengths {
 public:
  virtual ~UsesHostLengths() = default;

  /// Called before the runs of each batch.
  virtual void remember(const Batch& batch) const = 0;
};

}  // namespace rnntlab::harness
