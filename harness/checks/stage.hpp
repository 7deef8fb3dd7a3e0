#pragma once

#include <functional>

#include "harness/checks/judge.hpp"
#include "harness/run/trial.hpp"

namespace rnntlab::harness {

/// What a kernel finds in the memory whose contents should not matter.
struct Conditions {
  Padding padding = Padding::kOrdinary;
  std::uint8_t workspace_byte = kPoisonByte;
};

/// A case in a backend's memory, on which calls are made and judged. The guards and the inputs are checked after each
/// call, and put right if the call has spoiled them, so that the next call is judged by itself.
class Stage {
 public:
  Stage(const api::Kernel& backend, const Oracle& oracle, const RunOptions& options, Conditions conditions = {});

  const Placement& placement() const { return placement_; }
  const api::Call& call() const { return placement_.call(); }

  /// Changes the input. The oracle may differ from the first in its values and labels, but not in its lengths. It
  /// must last until the next `set`.
  void set(const Oracle& oracle, Conditions conditions);

  void ask_for_gradient(std::size_t input, bool is_asked) { placement_.ask_for_gradient(input, is_asked); }

  /// Poisons the outputs and fills the workspace.
  void prepare() const;

  /// Prepares, makes the call under the time limit, and judges what it leaves. Throws what the call throws.
  Judgement run(const std::function<void()>& make_call, Gradients where = Gradients::kInTheirBuffers);

  /// The same for one plain call of the backend.
  Judgement run();

  /// Checks only the guards and the inputs, for a call that was made elsewhere.
  void check_surroundings(Judgement& judgement, Gradients where = Gradients::kInTheirBuffers);

 private:
  const api::Kernel& backend_;
  const RunOptions& options_;
  const Oracle* oracle_;
  Conditions conditions_;
  Placement placement_;
  bool needs_upload_ = false;
};

}  // namespace rnntlab::harness
