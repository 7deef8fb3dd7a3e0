#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "rnntlab/export.h"
#include "rnntlab/problem.hpp"
#include "rnntlab/status.hpp"

namespace rnntlab {

enum class DeviceKind : std::int32_t { kCpu = 0, kCuda = 1 };
enum class Grade : std::int32_t { kFloat32 = 0, kStrict = 1 };

/// What a backend can do or claims. Problems that need a missing feature are refused.
enum Feature : std::uint32_t {
  kFastEmit = 1U << 0U,
  kWeights = 1U << 1U,
  kClamp = 1U << 2U,
  kZeroInfinity = 1U << 3U,
  kCostsOnly = 1U << 4U,
  kForwardBackward = 1U << 5U,
  kInPlace = 1U << 6U,
  kInt64Indices = 1U << 7U,
  kUnalignedScores = 1U << 8U,  ///< Scores and gradients need not start on a 16-byte boundary.
  kChecksInputs = 1U << 9U,     ///< Survives bad lengths, labels and scores, and writes statuses.
  kDeterministic = 1U << 10U,
  kStreamOrdered = 1U << 11U,  ///< All its work goes on the problem's stream.
  kGraphSafe = 1U << 12U,
  kFastEmitScalesCost = 1U << 13U,  ///< Reports (1 + lambda) times the cost, as NeMo does.
  kStrides = 1U << 14U,
  kNormByTimes = 1U << 15U,
  kAligns = 1U << 16U,
  /// Padding may hold anything, and a NaN or +inf score harms only its own utterance. kChecksInputs implies it.
  kSurvivesHostileInput = 1U << 17U,
};

struct BackendInfo {
  std::string name;
  Operation operation = Operation::kRnnt;
  DeviceKind device = DeviceKind::kCpu;
  std::vector<Layout> layouts;  ///< The first is the one it is known by.
  std::vector<InputKind> inputs;
  std::vector<ElementType> element_types;
  Grade grade = Grade::kFloat32;
  std::uint32_t features = 0;

  bool has(Feature feature) const { return (features & feature) != 0; }
};

class Backend;

/// Ties a backward call to its forward. The problem's inputs and workspace must stay as the forward left them.
class Tape {
 public:
  Tape() = default;
  /// For a forward that has already run on this problem, where a framework can keep tensors but not objects.
  Tape(const Backend& backend, const Problem& problem) : backend_(&backend), problem_(problem) {}
  // A copy would not learn that the scores have been overwritten.
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

 private:
  friend class Backend;
  const Backend* backend_ = nullptr;
  Problem problem_;
  bool scores_overwritten_ = false;
};

/// Thrown by a backend that finds out only as it runs that it does not take a problem.
class RNNTLAB_API Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One implementation of a loss. Calls are thread-safe. They allocate no buffers, do not wait for the device, write
/// every element of every output and report failure by their result.
class RNNTLAB_API Backend {
 public:
  explicit Backend(BackendInfo info) : info_(std::move(info)) {}
  virtual ~Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  const BackendInfo& info() const { return info_; }

  /// Whether it can run on this machine, and if not, why.
  virtual Status availability() const;

  /// Whether it takes this shape and these options, and if not, why. The buffers may still be null.
  Status supports(const Problem& problem) const;

  /// For a supported problem. Depends on its shape and kinds only, never on its buffers.
  virtual std::size_t workspace_bytes(const Problem& problem) const = 0;

  /// Costs and, if `problem.gradients` is set, gradients.
  Status run(const Problem& problem) const;

  /// Costs, keeping in the workspace what `backward` needs. Ignores the problem's weights and gradients.
  Status forward(const Problem& problem, Tape& tape) const;

  /// Gradients of the taped problem. May be repeated, unless `gradients` was the scores themselves.
  Status backward(Tape& tape, const float* weights, void* gradients, void* stream) const;

  virtual std::size_t alignment_workspace_bytes(const Problem& problem) const;

  /// Best paths, and statuses if the problem has them. Ignores its weights, costs and gradients.
  Status align(const Problem& problem, const Alignment& alignment) const;

 protected:
  enum class Pass { kCosts, kForward, kBackward, kBoth };

  /// Limits beyond those that BackendInfo states.
  virtual Status check_limits(const Problem& problem) const;

  /// Does the work for a checked problem. A Refusal becomes StatusCode::kUnsupported, and another exception kFailed.
  virtual void execute(const Problem& problem, Pass pass) const = 0;
  virtual void execute_alignment(const Problem& problem, const Alignment& alignment) const;

 private:
  Status check_and_execute(const Problem& problem, Pass pass) const;

  BackendInfo info_;
};

}  // namespace rnntlab
